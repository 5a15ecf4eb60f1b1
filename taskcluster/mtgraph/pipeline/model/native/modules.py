"""The kernels' matrix products for a model that is made of torch's own modules."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mtgraph.pipeline.model.native.library import Kernels, kernels_for

_Model = TypeVar("_Model", bound=nn.Module)


def with_fast_products(model: _Model) -> _Model:
    """In place. Its parameters and their names stay."""
    for module in model.modules():
        if type(module) is nn.Linear and module.bias is not None:
            module.__class__ = _Linear
    return model


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        kernels = kernels_for(input.device, input.dtype)
        if not kernels or not kernels.multiplies or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        rows = _Affine.apply(input.reshape(-1, self.in_features), self.weight, self.bias, kernels)
        return rows.view(*input.shape[:-1], self.out_features)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor, kernels: Kernels) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.kernels = kernels
        return kernels.product(rows, weight.T).add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), product = ctx.saved_tensors, ctx.kernels.product
        of_rows = product(gradient, weight) if ctx.needs_input_grad[0] else None
        return of_rows, product(gradient.T, rows), gradient.sum(dim=0), None
