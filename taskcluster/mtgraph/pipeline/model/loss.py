"""Label-smoothed cross-entropy, fused with the output layer.

The logits are a step's largest tensor by far. They are made a chunk at a time and turned into
gradients on the spot, so they never exist whole.
"""

from typing import Any

import torch
from torch import Tensor

from mtgraph.pipeline.model.native.library import Kernels, per_thread
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Transformer

# Logits per chunk: what a CPU's cache holds, and what keeps a GPU busy.
_CPU_CHUNK = 1 << 22
_GPU_CHUNK = 1 << 27
_LEAST_ATTENTION = 1e-6


def cross_entropy(
    model: Transformer,
    source: Packed,
    target: Packed,
    smoothing: float = 0.0,
    sentence_weights: Tensor | None = None,
) -> Tensor:
    """The loss of translating `source` as `target`, summed over the target tokens."""
    states = model.decode(target, model.encode(source), source)
    return _of_states(model, states, target, smoothing, sentence_weights)


def guided_losses(
    model: Transformer,
    source: Packed,
    target: Packed,
    links: Tensor,
    smoothing: float = 0.0,
    sentence_weights: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """That loss, and the cross-entropy of the model's alignment against `links`, whose rows are
    their sentences, source places and target places. A target token's links weigh 1 together."""
    memory = model.encode(source)
    states, asking = model.decode_and_ask(target, memory, source)
    attention = model.alignment((asking, target), (memory, source))
    wanted = torch.zeros_like(attention)
    wanted[links[0], links[2], links[1]] = 1
    wanted /= wanted.sum(dim=2, keepdim=True).clamp(min=1)
    if sentence_weights is not None:
        wanted *= sentence_weights[:, None, None]
    astray = -(wanted * (attention + _LEAST_ATTENTION).log()).sum()
    return _of_states(model, states, target, smoothing, sentence_weights), astray


def _of_states(
    model: Transformer,
    states: Tensor,
    target: Packed,
    smoothing: float,
    sentence_weights: Tensor | None,
) -> Tensor:
    # Filler rows count for nothing.
    factors = torch.zeros_like(target.tokens, dtype=torch.float32)
    real = factors[: target.count].fill_(1)
    if sentence_weights is not None:
        real *= sentence_weights[target.slot_of_row[: target.count] // target.longest]
    weight, bias = model.output_weight, model.output_bias
    if bias is None:
        bias = weight.new_zeros(1, len(weight))
    return _FusedLoss.apply(states, weight, bias, target.tokens, factors, smoothing, model.kernels)


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor,
        tokens: Tensor,
        factors: Tensor,
        smoothing: float,
        kernels: Kernels | None,
    ) -> Tensor:
        most = _GPU_CHUNK if states.is_cuda else _CPU_CHUNK
        chunk = max(64, most // len(weight) // 64 * 64)
        training = ctx.needs_input_grad[0]
        gradients = [torch.zeros_like(tensor) for tensor in (states, weight, bias) if training]
        loss, weight = weight.new_zeros(()), weight.to(states.dtype)
        product = kernels.product if kernels else torch.mm
        for start in range(0, len(states), chunk):
            span = slice(start, start + chunk)
            rows, wanted = states[span], (tokens[span], factors[span], float(smoothing))
            losses, errors, of_bias = (
                _in_kernel(kernels, product(rows, weight.T), bias, *wanted)
                if kernels
                else _in_torch(torch.addmm(bias.to(rows.dtype), rows, weight.T), *wanted, training)
            )
            loss += losses.sum()
            if training:
                gradients[2] += of_bias.sum(dim=0)
                errors = errors.to(states.dtype)
                gradients[0][span] = product(errors, weight)
                if errors.dtype != gradients[1].dtype:
                    gradients[1] += errors.T @ rows
                elif kernels:
                    kernels.product(errors.T, rows, gradients[1])
                else:
                    gradients[1].addmm_(errors.T, rows)
        ctx.gradients = gradients
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient.mul_(scale) for gradient in ctx.gradients), None, None, None, None


# Both give each row's loss, the logits' gradient, and rows whose sum is the bias's gradient.
def _in_torch(
    logits: Tensor, tokens: Tensor, factors: Tensor, smoothing: float, training: bool
) -> tuple[Tensor, Tensor, Tensor]:
    scores = logits.log_softmax(dim=1, dtype=torch.float32)
    tokens, factors, share = tokens[:, None], factors[:, None], smoothing / logits.shape[1]
    gains = (1 - smoothing) * scores.gather(1, tokens)
    if smoothing:
        gains += share * scores.sum(dim=1, keepdim=True)
    if training:
        # factors * (probabilities - share), in one pass.
        torch.addcmul(-share * factors, scores.exp_(), factors, out=scores)
        scores.scatter_add_(1, tokens, (smoothing - 1) * factors)
    return -gains * factors, scores, scores


def _in_kernel(
    kernels: Kernels,
    logits: Tensor,
    bias: Tensor,
    tokens: Tensor,
    factors: Tensor,
    smoothing: float,
) -> tuple[Tensor, Tensor, Tensor]:
    size = logits.shape[1]
    losses, sums, scratch = factors.new_empty(len(logits)), per_thread(size), per_thread(size)
    wanted = tokens, factors, smoothing
    kernels.run("cross_entropy", *logits.shape, logits, bias, *wanted, losses, sums, scratch)
    return losses, logits, sums
