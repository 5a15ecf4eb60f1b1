"""Marian's `output-sampling`. With Gumbel noise added, the best token is a drawn one."""

import math
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor


class Sampler:
    def __init__(
        self, method: tuple[str, ...], sources: Sequence[Sequence[int]], device: torch.device
    ) -> None:
        self._count = int(method[1]) if method[0] == "topk" else None
        self._temperature = float(method[-1])
        # Seeded by the batch, so that a resumed task draws what an undisturbed one does.
        self._generator = torch.Generator(device).manual_seed(zlib.crc32(repr(sources).encode()))

    def perturb(self, scores: Tensor) -> Tensor:
        if self._count is None:
            return self._with_noise(scores)
        best, tokens = scores.topk(min(self._count, scores.shape[1]), dim=1)
        return torch.full_like(scores, -math.inf).scatter_(1, tokens, self._with_noise(best))

    def _with_noise(self, scores: Tensor) -> Tensor:
        draws = torch.empty_like(scores).exponential_(generator=self._generator)
        return (scores / self._temperature).log_softmax(dim=1) - draws.clamp_(min=1e-30).log_()
