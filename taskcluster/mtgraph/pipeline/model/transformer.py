"""Marian's Transformer, computed on packed tokens. Parameters keep Marian's names."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mtgraph.pipeline.folders import layout
from mtgraph.pipeline.model.dropout import NO_DROPOUT, Dropout
from mtgraph.pipeline.model.native.library import Kernels, Owned
from mtgraph.pipeline.model.packing import Packed
from mtgraph.settings.architecture import Architecture

# Takes a block's name and its input rows; gives the attended rows, before the output projection.
# An SSRU takes the place of the decoder's self-attention, under the name "rnn".
Attention = Callable[[str, Tensor], Tensor]
# A row for each token, and how they are packed.
Sentences = tuple[Tensor, Packed]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "swish": functional.silu,
    "gelu": functional.gelu,
}


@functools.lru_cache(maxsize=16)
# The table may first be made while decoding, and training needs an ordinary tensor.
@torch.inference_mode(False)
def _position_table(length: int, width: int, marian: bool, device: torch.device) -> Tensor:
    half = width // 2
    frequencies = torch.exp(
        torch.arange(half) * -(math.log(10000) / (half - 1 if marian else half))
    )
    angles = torch.arange(length)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1).to(device)


class Transformer:
    """The computation, over float32 parameters that someone else owns. It is cheap to make."""

    def __init__(
        self,
        architecture: Architecture,
        parameters: Mapping[str, Tensor],
        dtype: torch.dtype = torch.float32,
        dropout: Dropout = NO_DROPOUT,
    ) -> None:
        self.architecture = architecture
        self.parameters = parameters
        self.dtype = dtype
        self.dropout = dropout
        self.heads = architecture.transformer_heads
        self.output_weight = parameters[layout.output_name(architecture)]
        self.device = self.output_weight.device
        self.output_bias = parameters.get(layout.OUTPUT_BIAS)

    @property
    def kernels(self) -> Kernels | None:
        return None

    @property
    def compiled(self) -> Owned | None:
        """The kernels' own copy, with the parameters as they were when it was first asked for."""
        return None

    def encode(self, source: Packed) -> Tensor:
        def attend(block: str, rows: Tensor) -> Tensor:
            return self._attend(block, (rows, source), (rows, source), causal=False)

        embedded = (
            self.embed("encoder", source.tokens) + self.positions(source.longest)[source.positions]
        )
        return self.stack("encoder", embedded, {"self": attend})

    def decode(self, target: Packed, memory: Tensor, source: Packed) -> Tensor:
        """The states from which each of `target`'s tokens is predicted, given those before it."""
        return self.decode_and_ask(target, memory, source)[0]

    def decode_and_ask(
        self, target: Packed, memory: Tensor, source: Packed
    ) -> tuple[Tensor, Tensor]:
        """Those states, and the rows with which the last layer attends to the source."""
        asking: list[Tensor] = []

        def attend_to_prefix(block: str, rows: Tensor) -> Tensor:
            return self._attend(block, (rows, target), (rows, target), causal=True)

        def attend_to_source(block: str, rows: Tensor) -> Tensor:
            asking[:] = [rows]
            return self._attend(block, (rows, target), (memory, source), causal=False)

        def recur(block: str, rows: Tensor) -> Tensor:
            return scan(*self.ssru_terms(block, rows), target).relu().to(self.dtype)

        previous = self.embed("decoder", target.tokens.roll(1))
        previous = torch.where((target.positions > 0)[:, None], previous, self.first_input())
        embedded = previous + self.positions(target.longest)[target.positions]
        history = {"rnn": recur} if self.architecture.has_ssru else {"self": attend_to_prefix}
        return self.stack("decoder", embedded, {**history, "context": attend_to_source}), asking[0]

    def alignment(self, asking: Sentences, asked: Sentences) -> Tensor:
        """The attention of that layer's first head, by which Firefox places HTML tags, as
        (sentences, target places, source places). The kernels never write attention out."""
        block = f"decoder_l{self.architecture.dec_depth}_context"
        width = self.architecture.dim_emb // self.heads

        def head(letter: str, rows: Tensor, packed: Packed) -> Tensor:
            weight, bias = (self.parameters[f"{block}_{kind}{letter}"][:, :width] for kind in "Wb")
            return packed.to_grid(torch.addmm(bias, rows.float(), weight), 1)

        scores = head("q", *asking) @ head("k", *asked).mT / math.sqrt(width)
        return scores.masked_fill(~asked[1].key_mask, -math.inf).softmax(dim=-1)[:, 0]

    def logits(self, states: Tensor) -> Tensor:
        bias = None if self.output_bias is None else self.output_bias[0]
        return functional.linear(states, self.output_weight, bias)

    def embed(self, side: str, tokens: Tensor) -> Tensor:
        table = self.parameters[layout.embedding_name(self.architecture, side)]
        return functional.embedding(tokens, table) * math.sqrt(self.architecture.dim_emb)

    def first_input(self) -> Tensor:
        """What the decoder reads in place of an embedded start token, as one row."""
        width = self.architecture.dim_emb
        if self.architecture.follows_marian:
            return self.output_weight.new_zeros(1, width)
        return self.parameters[layout.DECODER_START] * math.sqrt(width)

    def positions(self, length: int) -> Tensor:
        """At least `length` position vectors."""
        rounded = max(256, 1 << length.bit_length())
        shape = self.architecture
        return _position_table(rounded, shape.dim_emb, shape.follows_marian, self.device)

    def project(self, block: str, letter: str, rows: Tensor) -> Tensor:
        return self._linear(rows, *(self._cast(f"{block}_{kind}{letter}") for kind in "Wb"))

    def ssru_terms(self, block: str, rows: Tensor) -> tuple[Tensor, Tensor]:
        """How much of the previous cell each row keeps, and what it adds. Cells are float32."""
        gates = self.project(block, "f", rows).float().sigmoid()
        return gates, (1 - gates) * (rows @ self._cast(f"{block}_W")).float()

    def stack(self, side: str, embedded: Tensor, attentions: Mapping[str, Attention]) -> Tensor:
        """Run one side's layers. Training and step-wise decoding differ only in `attentions`."""
        shape = self.architecture
        rows = self._process(
            shape.transformer_postprocess_emb, f"{side}_emb", embedded.to(self.dtype), "_pre"
        )
        for layer in range(1, (shape.enc_depth if side == "encoder" else shape.dec_depth) + 1):
            for kind, attend in attentions.items():
                block = f"{side}_l{layer}_{kind}"
                if kind == "rnn":
                    rows = self._recurrent(block, attend, rows)
                else:
                    rows = self._residual(block, "Wo", attend, "o", rows)
            rows = self._residual(f"{side}_l{layer}_ffn", "ffn", self._expand, "2", rows)
        return self._process(shape.transformer_postprocess_top, f"{side}_top", rows)

    def _linear(self, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, rows, weight)

    def _cast(self, name: str) -> Tensor:
        return self.parameters[name].to(self.dtype)

    def joined(self, block: str, kind: str, letters: str) -> Tensor:
        """Several projections' weights or biases side by side, for one product."""
        return torch.cat([self.parameters[f"{block}_{kind}{n}"] for n in letters], dim=1)

    def _residual(self, block: str, norm: str, body: Attention, last: str, rows: Tensor) -> Tensor:
        shape, prefix = self.architecture, f"{block}_{norm}"
        inner = body(block, self._process(shape.transformer_preprocess, prefix, rows, "_pre"))
        branch = self.project(block, last, inner)
        return self._process(shape.transformer_postprocess, prefix, branch, skipped=rows)

    def _recurrent(self, block: str, body: Attention, rows: Tensor) -> Tensor:
        shape = self.architecture
        branch = body(block, self._process(shape.transformer_preprocess, block, rows, "_pre"))
        return self._process(shape.transformer_postprocess, f"{block}_ffn", branch, skipped=rows)

    def _process(
        self, steps: str, prefix: str, rows: Tensor, suffix: str = "", skipped: Tensor | float = 0
    ) -> Tensor:
        """Marian's notation: d drops out, a adds the skipped input, n normalizes."""
        for step in steps:
            if step == "d":
                rows = self.dropout(rows, self.dropout.residual)
            elif step == "a":
                rows = rows + skipped
            else:
                scale = self._cast(f"{prefix}_ln_scale{suffix}").view(-1)
                bias = self._cast(f"{prefix}_ln_bias{suffix}").view(-1)
                epsilon = self.architecture.norm_epsilon
                rows = functional.layer_norm(rows, scale.shape, scale, bias, epsilon)
        return rows

    def _expand(self, block: str, rows: Tensor) -> Tensor:
        activation = _ACTIVATIONS[self.architecture.transformer_ffn_activation]
        return self.dropout(activation(self.project(block, "1", rows)), self.dropout.ffn)

    def _attend(self, block: str, asking: Sentences, asked: Sentences, causal: bool) -> Tensor:
        """If `causal`, each token attends to itself and the tokens before it."""
        (rows, packed), (memory, memory_packed) = asking, asked
        key_mask = None if causal else memory_packed.key_mask
        queries = packed.to_grid(self.project(block, "q", rows), self.heads)
        keys = memory_packed.to_grid(self.project(block, "k", memory), self.heads)
        values = memory_packed.to_grid(self.project(block, "v", memory), self.heads)
        if not rows.is_cuda:
            # On CPU the backward pass of bfloat16 attention is five times slower than float32's.
            queries, keys, values = queries.float(), keys.float(), values.float()
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, key_mask, self.dropout.attention, is_causal=causal
        )
        return packed.to_rows(attended.to(self.dtype))


# The SSRU's recurrence: cell = gate * previous cell + (1 - gate) * input (Kim et al. 2019). Gates
# and inputs depend on no earlier cell, so they come from whole-batch matrix products, and only one
# multiply-add per position is left to run in order.


def scan(gates: Tensor, additions: Tensor, packed: Packed) -> Tensor:
    """Each row's cell: its addition, plus its gate times the cell before it in its sentence."""
    return packed.to_rows(_Scan.apply(packed.to_grid(gates, 1), packed.to_grid(additions, 1)))


class _Scan(torch.autograd.Function):
    """On a grid. Empty slots come after a sentence's tokens, so they reach none of them."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, additions: Tensor) -> Tensor:
        cells = additions.clone()
        columns = cells.unbind(2)
        for cell, gate, previous in zip(columns[1:], gates.unbind(2)[1:], columns, strict=False):
            cell.addcmul_(gate, previous)
        ctx.save_for_backward(gates, cells)
        return cells

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        gates, cells = ctx.saved_tensors
        totals = gradient.clone()
        columns, later_gates = totals.unbind(2)[::-1], gates.unbind(2)[::-1]
        for total, gate, later in zip(columns[1:], later_gates, columns, strict=False):
            total.addcmul_(gate, later)
        of_gates = torch.zeros_like(totals)
        torch.mul(totals[:, :, 1:], cells[:, :, :-1], out=of_gates[:, :, 1:])
        return of_gates, totals
