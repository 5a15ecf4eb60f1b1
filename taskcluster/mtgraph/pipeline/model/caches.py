"""The keys and values that step-wise decoding attends to. A sentence's hypotheses share them."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from mtgraph.pipeline.model.packing import Packed, kept
from mtgraph.pipeline.model.transformer import Transformer

_FIRST_STEPS = 32


@dataclass(frozen=True)
class Entries:
    """Each tensor is (sentences, heads, entries, a head's width)."""

    keys: Tensor
    values: Tensor

    @classmethod
    def empty(cls, like: Tensor, room: int, beam_size: int) -> Self:
        sentences, heads, _, width = like.shape
        values = like.new_empty(sentences, heads, room, width)
        if like.is_cuda or beam_size == 1:
            return cls(torch.empty_like(values), values)
        # For a few queries, a CPU multiplies by transposed keys twice as fast as its fused kernel.
        return cls(like.new_empty(sentences, heads, width, room).mT, values)

    def put(self, start: int, keys: Tensor, values: Tensor) -> Self:
        self.keys.narrow(2, start, keys.shape[2]).copy_(keys)
        self.values.narrow(2, start, keys.shape[2]).copy_(values)
        return self

    def attend(self, queries: Tensor, mask: Tensor) -> Tensor:
        """From rows to rows. The mask is added to the scores of as many entries as it covers."""
        keys, values = (each.narrow(2, 0, mask.shape[3]) for each in (self.keys, self.values))
        grid = by_head(queries, len(keys), keys.shape[1])
        if keys.stride(3) == 1:
            attended = functional.scaled_dot_product_attention(grid, keys, values, mask)
        else:
            scores = torch.add(mask, grid @ keys.mT, alpha=keys.shape[3] ** -0.5)
            attended = scores.softmax(dim=3) @ values
        return attended.transpose(1, 2).reshape(queries.shape)

    def kept(self, sentences: Tensor) -> Self:
        return type(self)(*kept([self.keys, self.values], sentences))


def by_head(rows: Tensor, sentences: int, heads: int) -> Tensor:
    return rows.view(sentences, -1, heads, rows.shape[1] // heads).transpose(1, 2)


class PrefixCache:
    """The tokens decoded so far. A mask says which entries are a hypothesis's own past, so
    reordering the beam copies only the mask."""

    def __init__(self, sentences: int, heads: int, beam_size: int, like: Tensor) -> None:
        self._sentences, self._heads, self._beam_size = sentences, heads, beam_size
        # A row per hypothesis and a column per entry: 0 for its own, and -inf for the others.
        self._mask = like.new_zeros(sentences, 0)
        self._blocks: dict[str, Entries] = {}

    def begin_step(self) -> None:
        width = len(self._mask) // self._sentences
        own = self._mask.new_full((width, width), -math.inf).fill_diagonal_(0)
        self._mask = torch.cat([self._mask, own.repeat(self._sentences, 1)], dim=1)

    def attend(self, block: str, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Add this step's keys and values, and attend to each row's past."""
        keys, values = (by_head(rows, self._sentences, self._heads) for rows in (keys, values))
        used, old = self._mask.shape[1], self._blocks.get(block)
        if not old or old.keys.shape[2] < used:
            room = max(2 * used, _FIRST_STEPS * self._beam_size)
            larger = Entries.empty(keys, room, self._beam_size)
            self._blocks[block] = larger.put(0, old.keys, old.values) if old else larger
        entries = self._blocks[block].put(used - keys.shape[2], keys, values)
        return entries.attend(queries, self._mask.view(self._sentences, 1, -1, used))

    def keep(self, rows: Tensor, sentences: Tensor | None) -> None:
        self._mask = self._mask.index_select(0, rows)
        if sentences is not None:
            self._sentences = len(sentences)
            self._blocks = {block: each.kept(sentences) for block, each in self._blocks.items()}


class Caches:
    """A batch's two kinds of attention."""

    def __init__(self, model: Transformer, source: Packed, beam_size: int) -> None:
        self._model, memory = model, model.encode(source)
        self._key_mask = memory.new_zeros(()).where(source.key_mask, -math.inf)
        self._source: dict[str, Entries] = {}
        for block in (f"decoder_l{n + 1}_context" for n in range(model.architecture.dec_depth)):
            keys, values = (
                source.to_grid(model.project(block, letter, memory), model.heads) for letter in "kv"
            )
            entries = Entries.empty(keys, source.longest, beam_size)
            self._source[block] = entries.put(0, keys, values)
        self._prefix = PrefixCache(source.sentences, model.heads, beam_size, memory)

    def begin_step(self) -> None:
        self._prefix.begin_step()

    def attend_to_prefix(self, block: str, rows: Tensor) -> Tensor:
        return self._prefix.attend(block, *(self._model.project(block, n, rows) for n in "qkv"))

    def attend_to_source(self, block: str, rows: Tensor) -> Tensor:
        return self._source[block].attend(self._model.project(block, "q", rows), self._key_mask)

    def keep(self, rows: Tensor, sentences: Tensor | None) -> None:
        self._prefix.keep(rows, sentences)
        if sentences is not None:
            self._key_mask = self._key_mask.index_select(0, sentences)
            self._source = {block: each.kept(sentences) for block, each in self._source.items()}
