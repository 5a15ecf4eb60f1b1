"""The decoder and the beam search of the kernels."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mtgraph.pipeline.folders import layout
from mtgraph.pipeline.model.native.library import Kernels, Owned
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Transformer

# In the order of `Kind` in decoder.hpp.
_KINDS = "self", "context", "rnn", "relu", "swish", "gelu"
# How long a search runs before its caller can stop it.
_SECONDS = 0.05

Vectors = tuple[Tensor | None, Tensor | None]
_NOTHING = None, None


def compile_decoder(model: Transformer, kernels: Kernels) -> Owned:
    """The decoder with its matrices copied into the order in which the kernels read them."""
    shape, parameters = model.architecture, model.parameters

    def norm(steps: str, prefix: str, suffix: str = "") -> Vectors:
        if "n" not in steps:
            return _NOTHING
        return parameters[f"{prefix}_ln_scale{suffix}"], parameters[f"{prefix}_ln_bias{suffix}"]

    def linear(block: str, letters: str) -> tuple[Tensor, Tensor]:
        return model.joined(block, "W", letters), model.joined(block, "b", letters)

    def add(kind: str, inner: int, linears: Sequence[Vectors], before: str, after: str) -> None:
        norms = (
            norm(shape.transformer_preprocess, before, "_pre"),
            norm(shape.transformer_postprocess, after),
        )
        tensors = itertools.chain(*linears, *norms)
        kernels.run("add_block", compiled, _KINDS.index(kind), inner, *tensors)

    compiled = kernels.new(
        "model",
        *(shape.dim_emb, model.heads, shape.norm_epsilon, len(model.output_weight)),
        *(parameters[layout.embedding_name(shape, "decoder")], model.first_input()),
        *(model.output_weight, model.output_bias),
        *norm(shape.transformer_postprocess_emb, "decoder_emb", "_pre"),
        *norm(shape.transformer_postprocess_top, "decoder_top"),
    )
    for layer in range(1, shape.dec_depth + 1):
        for kind in ("rnn" if shape.has_ssru else "self", "context"):
            block = f"decoder_l{layer}_{kind}"
            if kind == "rnn":
                weight, bias = linear(block, "f")
                terms = (
                    torch.cat([weight, parameters[f"{block}_W"]], dim=1),
                    torch.cat([bias, torch.zeros_like(bias)]),
                )
                add(kind, 0, [terms, _NOTHING, _NOTHING], block, f"{block}_ffn")
            else:
                linears = [linear(block, letters) for letters in ("kv", "q", "o")]
                add(kind, shape.dim_emb, linears, f"{block}_Wo", f"{block}_Wo")
        block = f"decoder_l{layer}_ffn"
        first, last, prefix = linear(block, "1"), linear(block, "2"), f"{block}_ffn"
        add(shape.transformer_ffn_activation, len(last[0]), [_NOTHING, first, last], prefix, prefix)
    return compiled


class NativeDecoder:
    """Takes either steps, as `IncrementalDecoder` does, or one whole search."""

    def __init__(self, model: Transformer, compiled: Owned, source: Packed) -> None:
        self._model, self._kernels = model, compiled.kernels
        memory = source.sentences, source.starts, model.encode(source)
        self._decoder = self._kernels.new("decoder", compiled, *memory)
        self._size, self._position, self._computed = len(model.output_weight), 0, 0
        # The entry that each row extends.
        self._entries = torch.arange(source.sentences)

    def step(self, tokens: Tensor | None) -> Tensor:
        rows, first = len(self._entries), self._computed
        if tokens is not None and (len(tokens) != rows or tokens.max() >= self._size):
            raise ValueError(f"{rows} rows were kept, and these tokens are given: {tokens}")
        position = self._model.positions(self._position + 1)[self._position]
        logits = position.new_empty(rows, self._size)
        given = self._entries, None if tokens is None else tokens.contiguous(), position
        self._kernels.run("decode_step", self._decoder, rows, *given, logits)
        self._position, self._computed = self._position + 1, first + rows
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
        allowed: Sequence[Collection[int]],
        between: Callable[[], None],
    ) -> Iterator[tuple[int, list[int], float]]:
        """Each finished hypothesis's sentence, tokens and log-probability. `between` may raise."""
        count, longest = len(last_steps), max(last_steps) + 1
        is_suppressed = np.zeros(self._size, dtype=bool)
        is_suppressed[list(suppressed_ids)] = True
        rules = torch.tensor(last_steps), torch.from_numpy(is_suppressed)
        lists = (
            *self._joined(starts or [()] * count),
            *(self._joined(allowed) if allowed else _NOTHING),
        )
        tokens = torch.empty(count * beam_size, longest, dtype=torch.long)
        lengths, totals = (
            tokens.new_zeros(len(tokens)),
            torch.zeros(len(tokens), dtype=torch.float32),
        )
        search = self._kernels.new(
            "search",
            self._decoder,
            count,
            beam_size,
            eos_id,
            *rules,
            *lists,
            longest,
            tokens,
            lengths,
            totals,
        )
        positions, goes_on = self._model.positions(longest), True
        while goes_on:
            between()
            goes_on = bool(self._kernels.run("search_on", search, positions, _SECONDS))
        rows = zip(tokens.numpy(), lengths.tolist(), totals.tolist(), strict=True)
        for place, (row, length, total) in enumerate(rows):
            if length:
                yield place // beam_size, row[:length].tolist(), total

    def _joined(self, lists: Sequence[Collection[int]]) -> tuple[Tensor, Tensor]:
        """Their tokens end to end, and where each list begins."""
        tokens = np.fromiter(itertools.chain.from_iterable(lists), dtype=np.int64)
        if tokens.max(initial=0) >= self._size:  # The kernel would read past its tables.
            raise ValueError(f"The model has no token {tokens.max()}")
        return torch.from_numpy(tokens), torch.tensor([0, *itertools.accumulate(map(len, lists))])
