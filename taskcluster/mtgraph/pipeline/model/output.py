"""The output layer of a batch whose sentences may each give only some of the tokens."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mtgraph.pipeline.folders.shortlist import Ids
from mtgraph.pipeline.model.packing import kept
from mtgraph.pipeline.model.transformer import Transformer


class NarrowOutput:
    """Computes the columns that any sentence needs, and bars each from those of the others, so
    that its translation does not depend on the batch."""

    def __init__(self, model: Transformer, allowed: Sequence[Ids]) -> None:
        mask = torch.zeros(len(allowed), len(model.output_weight), dtype=torch.bool)
        for row, tokens in zip(mask, allowed, strict=True):
            row[torch.as_tensor(tokens)] = True
        mask = mask.to(model.device)
        self.tokens = mask.any(dim=0).nonzero()[:, 0]
        self._weight = model.output_weight[self.tokens]
        bias = self._weight.new_zeros(1) if model.output_bias is None else model.output_bias
        self._bias = torch.where(mask, bias, -math.inf)[:, None, self.tokens]

    def logits(self, states: Tensor) -> Tensor:
        by_sentence = (states @ self._weight.T).view(len(self._bias), -1, len(self.tokens))
        return by_sentence.add_(self._bias).flatten(0, 1)

    def keep(self, sentences: Tensor) -> None:
        (self._bias,) = kept([self._bias], sentences)
