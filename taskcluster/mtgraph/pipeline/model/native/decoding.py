"""Translating in the kernels: their copy of a model, its steps, and their beam search."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mtgraph.pipeline.folders import layout
from mtgraph.pipeline.folders.shortlist import Ids
from mtgraph.pipeline.model.native.library import Argument, Kernels, Owned
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Transformer

# In the order of `Kind` in decoder.hpp.
_KINDS = "encoder", "self", "context", "rnn", "relu", "swish", "gelu"
# How long a search runs before its caller can stop it.
_SECONDS = 0.05

Vectors = tuple[Tensor | None, Tensor | None]
_NOTHING = None, None


def compile_model(model: Transformer, kernels: Kernels, int8: bool) -> Owned:
    """The model with its matrices copied into the order in which the kernels read them."""
    encoder = _compile_side(model, kernels, int8, "encoder", None, None, None, None, 0)
    output = model.output_weight, model.output_bias, len(model.output_weight)
    return _compile_side(model, kernels, int8, "decoder", encoder, model.first_input(), *output)


def _compile_side(
    model: Transformer, kernels: Kernels, int8: bool, side: str, *rest: Argument
) -> Owned:
    shape, parameters, is_encoder = model.architecture, model.parameters, side == "encoder"

    def norm(steps: str, prefix: str, suffix: str = "") -> Vectors:
        if "n" not in steps:
            return _NOTHING
        return parameters[f"{prefix}_ln_scale{suffix}"], parameters[f"{prefix}_ln_bias{suffix}"]

    def linear(block: str, letters: str) -> tuple[Tensor, Tensor]:
        return model.joined(block, "W", letters), model.joined(block, "b", letters)

    def add(kind: str, inner: int, linears: Sequence[Vectors], first: str, last: str) -> None:
        before = norm(shape.transformer_preprocess, first, "_pre")
        tensors = itertools.chain(*linears, before, norm(shape.transformer_postprocess, last))
        kernels.run("add_block", compiled, _KINDS.index(kind), inner, *tensors)

    compiled = kernels.new(
        "model",
        *(shape.dim_emb, model.heads, shape.norm_epsilon, int8),
        parameters[layout.embedding_name(shape, side)],
        *norm(shape.transformer_postprocess_emb, f"{side}_emb", "_pre"),
        *norm(shape.transformer_postprocess_top, f"{side}_top"),
        *rest,
    )
    for layer in range(1, (shape.enc_depth if is_encoder else shape.dec_depth) + 1):
        for kind in ["self"] if is_encoder else ["rnn" if shape.has_ssru else "self", "context"]:
            block = f"{side}_l{layer}_{kind}"
            if kind == "rnn":
                weight, bias = linear(block, "f")
                weight = torch.cat([weight, parameters[f"{block}_W"]], dim=1)
                terms = weight, torch.cat([bias, torch.zeros_like(bias)])
                add(kind, 0, [terms, _NOTHING, _NOTHING], block, f"{block}_ffn")
            else:
                linears, prefix = [linear(block, n) for n in ("kv", "q", "o")], f"{block}_Wo"
                add(side if is_encoder else kind, shape.dim_emb, linears, prefix, prefix)
        block = f"{side}_l{layer}_ffn"
        first, last, prefix = linear(block, "1"), linear(block, "2"), f"{block}_ffn"
        add(shape.transformer_ffn_activation, len(last[0]), [_NOTHING, first, last], prefix, prefix)
    return compiled


def _known(tokens: Tensor, size: int) -> Tensor:
    """The kernels would read past their tables."""
    if (highest := tokens.numpy().max(initial=0)) >= size:
        raise IndexError(f"The model has no token {highest}")
    return tokens.contiguous()


class NativeDecoder:
    """Takes either steps, as `IncrementalDecoder` does, or one whole search."""

    def __init__(self, model: Transformer, compiled: Owned, source: Packed) -> None:
        self._model, self._kernels = model, compiled.kernels
        table = model.parameters[layout.embedding_name(model.architecture, "encoder")]
        given = source.starts, _known(source.tokens, len(table)), model.positions(source.longest)
        self._decoder = self._kernels.new("decoder", compiled, source.sentences, *given)
        self._size, self._steps, self._computed = len(model.output_weight), 0, 0
        # The entry that each row extends.
        self._entries = torch.arange(source.sentences)

    def step(self, tokens: Tensor | None) -> Tensor:
        rows, first = len(self._entries), self._computed
        if (tokens is None) != (first == 0) or (tokens is not None and len(tokens) != rows):
            raise ValueError(f"{rows} rows were kept, and these tokens are given: {tokens}")
        self._steps, self._computed = self._steps + 1, first + rows
        positions = self._model.positions(self._steps)
        logits = positions.new_empty(rows, self._size)
        given = self._entries, None if tokens is None else _known(tokens, self._size), positions
        self._kernels.run("decode_step", self._decoder, rows, *given, logits)
        self._entries = torch.arange(first, first + rows)
        return logits.log_softmax(dim=1)

    def keep(self, rows: Tensor, sentences: Tensor | None) -> None:
        self._entries = self._entries.index_select(0, rows)

    def search(
        self,
        beam_size: int,
        eos_id: int,
        last_steps: Sequence[int],
        suppressed_ids: Sequence[int],
        starts: Sequence[Sequence[int]],
        allowed: Sequence[Ids],
        between: Callable[[], None],
    ) -> Iterator[tuple[int, list[int], float]]:
        """Each finished hypothesis's sentence, tokens and log-probability. `between` may raise."""
        count, longest = len(last_steps), max(last_steps) + 1
        is_suppressed = np.zeros(self._size, dtype=bool)
        is_suppressed[list(suppressed_ids)] = True
        rules = torch.tensor(last_steps), torch.from_numpy(is_suppressed)
        begun = self._joined(starts or [()] * count)
        listed = self._joined(allowed) if allowed else _NOTHING
        tokens = torch.empty(count * beam_size, longest, dtype=torch.long)
        lengths = tokens.new_zeros(len(tokens))
        totals = torch.zeros_like(lengths, dtype=torch.float32)
        given: list[Argument] = [count, beam_size, eos_id, *rules, *begun, *listed, longest]
        search = self._kernels.new("search", self._decoder, *given, tokens, lengths, totals)
        positions, goes_on = self._model.positions(longest), True
        while goes_on:
            between()
            goes_on = bool(self._kernels.run("search_on", search, positions, _SECONDS))
        rows = zip(tokens.numpy(), lengths.tolist(), totals.tolist(), strict=True)
        for place, (row, length, total) in enumerate(rows):
            if length:
                yield place // beam_size, row[:length].tolist(), total

    def _joined(self, lists: Sequence[Sequence[int] | Ids]) -> tuple[Tensor, Tensor]:
        """Their tokens end to end, and where each list begins."""
        tokens = np.concatenate([np.asarray(each, dtype=np.int64) for each in lists])
        places = torch.tensor([0, *itertools.accumulate(map(len, lists))])
        return _known(torch.from_numpy(tokens), self._size), places
