"""The Transformer with the kernels in place of torch's operations, wherever its shape allows."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mtgraph.pipeline.model.dropout import NO_DROPOUT, Draws, Dropout
from mtgraph.pipeline.model.native.decoding import compile_model
from mtgraph.pipeline.model.native.library import (
    Kernels,
    Owned,
    kernels_for,
    per_thread,
    switched_off,
)
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Attention, Sentences, Transformer
from mtgraph.pipeline.model.unpadded import UnpaddedTransformer, flash_attention_works
from mtgraph.settings.architecture import Architecture

_FUSED = "", "dan"
# The kernel holds all of a head's scores at once. Beyond this, torch's tiled attention is faster.
_LONGEST_SENTENCE = 1000


def fastest_transformer(
    architecture: Architecture,
    parameters: Mapping[str, Tensor],
    dtype: torch.dtype = torch.float32,
    dropout: Dropout = NO_DROPOUT,
    *,
    int8: bool = False,
) -> Transformer:
    """All kinds give the same results but for rounding, with the same dropout masks.

    With `int8`, the CPU kernels translate with 8-bit products.
    """
    device = next(iter(parameters.values())).device
    if device.type == "cuda" and dtype != torch.float32 and not switched_off():
        head_width = architecture.dim_emb // architecture.transformer_heads
        if flash_attention_works(device, dtype, head_width):
            return UnpaddedTransformer(architecture, parameters, dtype, dropout)
    suits = all(p.dtype == torch.float32 and p.is_contiguous() for p in parameters.values())
    kernels = kernels_for(device, dtype) if suits else None
    if not kernels:
        return Transformer(architecture, parameters, dtype, dropout)
    model = _NativeTransformer(architecture, parameters, dtype, dropout)
    model.loaded, model.int8 = kernels, int8
    return model


class _NativeTransformer(Transformer):
    loaded: Kernels
    int8: bool

    @property
    def kernels(self) -> Kernels | None:
        # A caller's autocast changes the types that the matrix products give.
        return None if torch.is_autocast_enabled("cpu") else self.loaded

    @property
    def compiled(self) -> Owned | None:
        return self._compiled if self.kernels and self.dtype == torch.float32 else None

    @functools.cached_property
    @torch.no_grad()
    def _compiled(self) -> Owned:
        return compile_model(self, self.loaded, self.int8)

    def logits(self, states: Tensor) -> Tensor:
        if self.output_bias is None or self.dtype != torch.float32 or states.dim() != 2:
            return super().logits(states)
        return self._linear(states, self.output_weight.T, self.output_bias)

    def _linear(self, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not self.kernels or self.dtype != torch.float32:
            return super()._linear(rows, weight, bias)
        return Product.apply(rows, weight, self.kernels).add_(bias)

    def _residual(self, block: str, norm: str, body: Attention, last: str, rows: Tensor) -> Tensor:
        shape, kernels = self.architecture, self.kernels
        if not kernels or (shape.transformer_preprocess, shape.transformer_postprocess) != _FUSED:
            return super()._residual(block, norm, body, last, rows)
        inner, weight = body(block, rows), self._cast(f"{block}_W{last}")
        names = f"{block}_b{last}", f"{block}_{norm}_ln_scale", f"{block}_{norm}_ln_bias"
        vectors = (self.parameters[name] for name in names)
        draws = self.dropout.draw(rows.numel(), self.dropout.residual)
        return Residual.apply(inner, weight, rows, *vectors, draws, shape.norm_epsilon, kernels)

    def _expand(self, block: str, rows: Tensor) -> Tensor:
        if not self.kernels or self.architecture.transformer_ffn_activation != "relu":
            return super()._expand(block, rows)
        weight, bias = self._cast(f"{block}_W1"), self.parameters[f"{block}_b1"]
        return self.dropout(Rectified.apply(rows, weight, bias, self.kernels), self.dropout.ffn)

    def _attend(self, block: str, asking: Sentences, asked: Sentences, causal: bool) -> Tensor:
        (rows, packed), (memory, memory_packed) = asking, asked
        longest = max(packed.longest, memory_packed.longest)
        if not self.kernels or self.dropout.attention or longest > _LONGEST_SENTENCE:
            return super()._attend(block, asking, asked, causal)
        inputs = {"qkv": rows} if memory is rows else {"q": rows, "kv": memory}
        projected = (
            Product.apply(each, self.joined(block, "W", letters).to(self.dtype), self.kernels)
            for letters, each in inputs.items()
        )
        plan = AttentionPlan(packed, memory_packed, self.heads, causal, self.kernels)
        return Attended.apply(plan, self.joined(block, "b", "qkv"), *projected)


# The kernels as autograd functions. Biases and layer norms stay in float32 throughout.


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, kernels: Kernels) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.kernels = kernels
        return kernels.product(rows, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        return *_of_factors(ctx.kernels, rows, weight, gradient), None


def _of_factors(
    kernels: Kernels, rows: Tensor, weight: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor]:
    return kernels.product(gradient, weight.T), kernels.product(rows.T, gradient)


class Residual(torch.autograd.Function):
    """layer_norm(skipped + dropout(inner @ weight + bias))"""

    @staticmethod
    def forward(
        ctx: Any,
        inner: Tensor,
        weight: Tensor,
        skipped: Tensor,
        bias: Tensor,
        scale: Tensor,
        shift: Tensor,
        draws: Draws,
        epsilon: float,
        kernels: Kernels,
    ) -> Tensor:
        branch = kernels.product(inner, weight)
        output, inverses = torch.empty_like(branch), bias.new_empty(len(branch))
        terms = branch, bias, *draws, skipped.contiguous()
        kernels.run("residual", *branch.shape, *terms, scale, shift, epsilon, output, inverses)
        ctx.save_for_backward(inner, weight, branch, inverses, scale)
        ctx.draws, ctx.kernels = draws, kernels
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inner, weight, standardized, inverses, scale = ctx.saved_tensors
        of_branch, of_skipped = torch.empty_like(standardized), torch.empty_like(standardized)
        sums = per_thread(3, 1, gradient.shape[1])
        given = gradient.contiguous(), standardized, inverses, *ctx.draws, scale
        ctx.kernels.run("residual_backward", *gradient.shape, *given, of_branch, of_skipped, sums)
        of_factors = _of_factors(ctx.kernels, inner, weight, of_branch)
        return *of_factors, of_skipped, *sums.sum(dim=0), None, None, None


class Rectified(torch.autograd.Function):
    """relu(rows @ weight + bias)"""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor, kernels: Kernels) -> Tensor:
        output = kernels.product(rows, weight)
        kernels.run("rectify", *output.shape, output, bias)
        ctx.save_for_backward(rows, weight, output)
        ctx.kernels = kernels
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, output = ctx.saved_tensors
        passed, sums = torch.empty_like(output), per_thread(1, output.shape[1])
        given = gradient.contiguous(), output
        ctx.kernels.run("rectify_backward", *output.shape, *given, passed, sums)
        return *_of_factors(ctx.kernels, rows, weight, passed), sums.sum(dim=0), None


@dataclass(frozen=True)
class AttentionPlan:
    asking: Packed
    asked: Packed
    heads: int
    causal: bool
    kernels: Kernels

    def run(
        self,
        biases: Tensor,
        projected: Sequence[Tensor],
        output: Tensor,
        gradients: Sequence[Tensor | None],
    ) -> None:
        width, longest = output.shape[1], max(self.asking.longest, self.asked.longest)
        room = self.kernels.run("attention_room", longest, width // self.heads)
        shape = self.asking.sentences, self.heads, width, self.causal
        places = self.asking.starts, self.asked.starts, *_parts(projected, width)
        steps = projected[0].shape[1], projected[-1].shape[1]
        memory = per_thread(room), room
        self.kernels.run("attention", *shape, *places, *steps, biases, *memory, output, *gradients)


def _parts(tensors: Sequence[Tensor], width: int) -> list[Tensor]:
    return [part for tensor in tensors for part in tensor.split(width, dim=1)]


def _room_for(rows: Tensor, width: int, packed: Packed) -> Tensor:
    """The kernel leaves filler rows alone."""
    room = rows.new_empty(len(rows), width)
    room[packed.count :] = 0
    return room


class Attended(torch.autograd.Function):
    """`projected` holds queries, keys and values side by side, without their biases: in one
    tensor, or with the queries in one of their own."""

    @staticmethod
    def forward(ctx: Any, plan: AttentionPlan, biases: Tensor, *projected: Tensor) -> Tensor:
        output = _room_for(projected[0], biases.shape[1] // 3, plan.asking)
        plan.run(biases, projected, output, [None] * 4)
        ctx.save_for_backward(biases, *projected)
        ctx.plan = plan
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (biases, *projected), plan = ctx.saved_tensors, ctx.plan
        sides = zip(projected, (plan.asking, plan.asked), strict=False)
        gradients = [_room_for(rows, rows.shape[1], packed) for rows, packed in sides]
        sums = per_thread(*biases.shape)
        parts = _parts(gradients, gradient.shape[1])
        plan.run(biases, projected, gradient.contiguous(), [*parts, sums])
        return None, sums.sum(dim=0), *gradients
