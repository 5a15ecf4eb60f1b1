"""Muon: momentum for weight matrices, made orthogonal so that every direction learns alike."""

from collections import defaultdict

import torch
from torch import Tensor

from mtgraph.pipeline.model.parameters import ParameterLayout
from mtgraph.pipeline.store.layout import UNTIED_OUTPUT

_MOMENTUM = 0.95
# A polynomial that drives singular values towards 1 (Jordan et al., 2024).
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The size of Adam's steps, so that one learning rate serves both (Liu et al., 2025).
_STEP_RMS = 0.2


class Muon:
    """Takes the layers' matrices. Embeddings, biases and norms stay with Adam."""

    def __init__(self, layout: ParameterLayout) -> None:
        self._layout = layout
        self._groups = defaultdict[tuple[int, int], list[str]](list)
        for name, shape in layout.shapes.items():
            if shape[0] > 1 and not name.endswith("Wemb") and name != UNTIED_OUTPUT:
                self._groups[min(shape), max(shape)].append(name)

    def others(self, row: Tensor) -> list[Tensor]:
        taken = {name for names in self._groups.values() for name in names}
        return [view for name, view in self._layout.views(row).items() if name not in taken]

    def step(
        self, parameters: Tensor, gradient: Tensor, momentum: Tensor, rate: float, decay: float
    ) -> None:
        rows = [self._layout.views(row) for row in (parameters, gradient, momentum)]
        for (_, longer), names in self._groups.items():
            weights, gradients, momenta = ([_wide(views[n]) for n in names] for views in rows)
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM)
            steps = _orthogonalized(ahead).unbind()
            torch._foreach_mul_(weights, 1 - rate * decay)
            torch._foreach_add_(weights, steps, alpha=-rate * _STEP_RMS * longer**0.5)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalized(matrices: Tensor) -> Tensor:
    a, b, c = _COEFFICIENTS
    result = matrices.div_(matrices.norm(dim=(1, 2), keepdim=True).clamp_(min=1e-12))
    if result.is_cuda:
        result = result.bfloat16()
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = result.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), result, beta=a)
    return result.float()
