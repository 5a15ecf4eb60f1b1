"""Label-smoothed cross-entropy, fused with the output layer.

The logits are a step's largest tensor by far. They are made a chunk at a time and turned into
gradients on the spot, so they never exist whole.
"""

from typing import Any

import torch
from torch import Tensor

from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Transformer

# Logits per chunk: what a CPU's cache holds, and what keeps a GPU busy.
_CPU_CHUNK = 1 << 20
_GPU_CHUNK = 1 << 27


def cross_entropy(
    model: Transformer,
    source: Packed,
    target: Packed,
    smoothing: float = 0.0,
    sentence_weights: Tensor | None = None,
) -> Tensor:
    """The loss of translating `source` as `target`, summed over the target tokens."""
    factors = None
    if sentence_weights is not None:
        factors = sentence_weights[target.slot_of_row // target.longest, None]
    states = model.decode(target, model.encode(source), source)
    bias = model.output_bias
    if bias is None:
        bias = model.output_weight.new_zeros(1, len(model.output_weight))
    return _FusedLoss.apply(states, model.output_weight, bias, target, smoothing, factors)


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor,
        target: Packed,
        smoothing: float,
        factors: Tensor | None,
    ) -> Tensor:
        size = len(weight)
        chunk = max(64, (_GPU_CHUNK if states.is_cuda else _CPU_CHUNK) // size // 64 * 64)
        training = ctx.needs_input_grad[0]
        gradients = [torch.zeros_like(tensor) for tensor in (states, weight, bias) if training]
        loss = weight.new_zeros(())
        weight, bias = weight.to(states.dtype), bias.to(states.dtype)
        for start in range(0, target.count, chunk):
            rows, tokens = states[start : start + chunk], target.tokens[start : start + chunk, None]
            real = target.count - start
            scores = torch.addmm(bias, rows, weight.T).log_softmax(dim=1, dtype=torch.float32)
            gains = (1 - smoothing) * scores.gather(1, tokens)
            if smoothing:
                gains += smoothing / size * scores.sum(dim=1, keepdim=True)
            if factors is not None:
                gains *= factors[start : start + chunk]
            loss -= gains[:real].sum()
            if training:
                errors = scores.exp_().sub_(smoothing / size)
                errors.scatter_add_(1, tokens, errors.new_full(tokens.shape, smoothing - 1))
                errors[real:] = 0
                if factors is not None:
                    errors *= factors[start : start + chunk]
                gradients[2] += errors.sum(dim=0)
                errors = errors.to(states.dtype)
                torch.mm(errors, weight, out=gradients[0][start : start + chunk])
                gradients[1] += errors.T @ rows
        ctx.gradients = gradients
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient.mul_(scale) for gradient in ctx.gradients), None, None, None
