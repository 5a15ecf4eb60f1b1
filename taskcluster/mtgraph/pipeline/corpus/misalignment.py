"""Find pairs whose sides do not belong together, by a lexicon learnt from those very pairs.

Decoys, which join the sides of different pairs, show what misaligned pairs look like. How many of
the real pairs look like that gives the threshold, so no labels are needed.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from mtgraph.pipeline.corpus.languages import FEWEST_LETTERS, measure
from mtgraph.pipeline.io.corpus import Pair

Array = NDArray[Any]

_SYLLABLES = r"\p{Han}\p{Hira}\p{Kana}"
# Thai and its like have letters, and no spaces: a consonant with the vowels around it.
_CLUSTER = r"[เ-ไເ-ໄ]?\p{Line_Break=Complex_Context}[\p{M}ะาำະາຳ]*"
_LETTER = rf"[\w--[\d{_SYLLABLES}\p{{Line_Break=Complex_Context}}]]"
# A word counts by its first letters, so that its forms share evidence. Arabic joins its article on.
_STEM = regex.compile(
    rf"(?|(?:[وبفك]?ال|لل)?({_LETTER}{{1,5}}){_LETTER}*|(\d+|{_CLUSTER}|\S))", regex.V1
)
_MOST_STEMS = 48
_FEWEST_PAIRS = 200
_DECOYS = 3000
_PASSES = 3
_BLOCK_ROWS = 50
# The share of words that translate nothing, and how strongly words keep their place.
_FREE, _DIAGONAL = 0.3, 3
# A misaligned pair does more harm than a good one does good, so this chance of it is enough.
_DOUBT = 0.3
# A real pair helps to make the lexicon, which flatters it by so many standard deviations even
# after its own counts are taken out.
_FLATTERY = 0.8
_TURNS, _WORSE = 14, 0.6
# More pairs than this look like decoys only where the lexicon has learnt nothing.
_MOST_MISALIGNED = 0.8


def find_misaligned(pairs: Sequence[Pair]) -> NDArray[np.bool_]:
    """Time and memory grow with the product of each pair's lengths, so give a window at a time."""
    numbers = defaultdict[Pair, int](itertools.count().__next__)
    # A repeated pair would vouch for itself.
    places = [numbers[pair] for pair in pairs]
    if (count := len(numbers)) < _FEWEST_PAIRS:
        return np.zeros(len(pairs), dtype=bool)
    chance, real = np.random.default_rng(0), np.arange(count)
    first = chance.integers(count, size=_DECOYS)
    second = (first + chance.integers(1, count, size=_DECOYS)) % count
    stems = defaultdict[str, int](itertools.count().__next__)
    source, target = (
        _Side(lines, np.concatenate([real, decoys]), stems)
        for lines, decoys in zip(zip(*numbers, strict=True), (first, second), strict=True)
    )
    evidence = _evidence(source, target, len(stems))
    is_long = np.minimum(source.lengths, target.lengths) >= FEWEST_LETTERS
    judged, found = is_long[:count], np.zeros(count, dtype=bool)
    if judged.sum() >= _FEWEST_PAIRS:
        doubts = _doubts(evidence[:count][judged], evidence[count:][is_long[count:]])
        found[judged] = doubts > _DOUBT
    return found[places]


class _Side:
    """The distinct stems of each row, end to end. The real pairs' rows come before the decoys'."""

    def __init__(self, lines: Sequence[str], rows: Array, numbers: Mapping[str, int]) -> None:
        stems_of = functools.cache(_STEM.findall)
        found = (itertools.chain(*map(stems_of, line.casefold().split())) for line in lines)
        cut = [list(dict.fromkeys(stems))[:_MOST_STEMS] or [""] for stems in found]
        self.real = np.fromiter(map(numbers.__getitem__, itertools.chain(*cut)), np.int64)
        self.count, self.lengths = len(lines), measure(lines)[0][rows]
        self.sizes = np.array([len(stems) for stems in cut])[rows]
        self.starts = self.sizes.cumsum() - self.sizes
        # For each stem, the real one that it is or repeats, its row, and how far into it it stands.
        self.origins = _ranges(self.starts[rows], self.sizes)
        self.stems = self.real[self.origins]
        self.rows = np.arange(len(rows)).repeat(self.sizes)
        self.places = (self.origins - self.starts[rows][self.rows] + 0.5) / self.sizes[self.rows]


def _ranges(starts: Array, sizes: Array) -> Array:
    places = np.arange(sizes.sum())
    places += np.repeat(starts - sizes.cumsum() + sizes, sizes)
    return places


def _numbered(keys: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse. Keys that carry their places sort three times as fast."""
    bits = len(keys).bit_length()
    if keys.max() >> (63 - bits):
        return np.unique(keys, return_inverse=True)
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    places = keys & ((1 << bits) - 1)
    keys >>= bits
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    distinct = keys[firsts]
    keys[places] = np.arange(len(firsts)).repeat(np.diff(firsts, append=len(keys)))
    return distinct, keys


class _Cells(NamedTuple):
    """Of a few rows. A cell joins a source stem to a target stem of its row."""

    # For each side, the rows' stretch of its stems, and each cell's place in that.
    spans: tuple[slice, ...]
    places: tuple[Array, ...]
    near: Array
    # Cells of the same two stems are one entry.
    entries: Array


def _cells(source: _Side, target: _Side, stems: int) -> tuple[list[_Cells], Array]:
    """In blocks that stay in a core's cache, and each entry's two stems as one number."""
    count, sizes = source.count, source.sizes * target.sizes
    starts = [*range(0, count, _BLOCK_ROWS), *range(count, len(sizes), _BLOCK_ROWS), len(sizes)]
    keys, entries = np.empty(sizes.sum(), np.int64), np.empty(sizes.sum(), np.int32)
    blocks, end = [], 0
    for first, last in itertools.pairwise(starts):
        ours, theirs = (
            slice(side.starts[first], side.starts[last - 1] + side.sizes[last - 1])
            for side in (source, target)
        )
        rows = source.rows[ours]
        widths = target.sizes[rows]
        left = np.arange(len(rows)).repeat(widths)
        right = _ranges(target.starts[rows] - theirs.start, widths)
        own = slice(end, end := end + len(left))
        keys[own] = (source.stems[ours] * stems)[left] + target.stems[theirs][right]
        near = np.exp(-_DIAGONAL * np.abs(source.places[ours][left] - target.places[theirs][right]))
        places = left.astype(np.int16), right.astype(np.int16)
        blocks.append(_Cells((ours, theirs), places, near.astype(np.float32), entries[own]))
    distinct, entries[:] = _numbered(keys)
    return blocks, distinct


def _evidence(source: _Side, target: _Side, stems: int) -> Array:
    """For each row: how well its words explain each other, the rare ones that both sides have,
    how far the lengths differ, its size, and a constant."""
    count, (blocks, keys) = source.count, _cells(source, target, stems)
    sources, targets = np.divmod(keys, stems)
    explained = _explained((source, 0, sources), (target, 1, targets), blocks)
    explained += _explained((target, 1, targets), (source, 0, sources), blocks)

    of_source, of_target = (side.rows * stems + side.stems for side in (source, target))
    copied = np.isin(of_source, of_target, assume_unique=True)
    seen = np.bincount(np.concatenate([source.real, target.real]))[source.stems[copied]]
    shared = np.bincount(source.rows[copied], np.log(2 * count / seen), len(source.sizes))
    expected = source.lengths * target.lengths[:count].sum() / source.lengths[:count].sum()
    gap = np.abs(target.lengths - expected) / np.sqrt(target.lengths + expected + 1)
    size = np.sqrt(source.sizes + target.sizes)
    return np.stack([explained / size, shared / size, gap, size, np.ones_like(size)], axis=1)


def _explained(
    given: tuple[_Side, int, Array], wanted: tuple[_Side, int, Array], blocks: Sequence[_Cells]
) -> Array:
    """For each row, the log of how much likelier IBM model 2 makes one side than its words'
    frequencies do. A side comes with its number, and its stem in each entry."""
    (side, cause, heads), (other, effect, tails) = given, wanted
    real = [block for block in blocks if block.spans[cause].start < len(side.real)]
    seen, words = np.bincount(other.real), len(other.real)
    nearness = np.concatenate([np.bincount(block.places[effect], block.near) for block in blocks])
    unexplained = _FREE * seen[other.real] / words * nearness[:words]
    table, usual = np.ones(len(heads)), seen[tails] / words
    for _ in range(_PASSES):
        counts, added = np.zeros(len(heads)), []
        for spans, places, near, entries in real:
            effects, shares = places[effect].astype(np.intp), table.take(entries) * near
            shares /= (np.bincount(effects, shares) + unexplained[spans[effect]]).take(effects)
            np.add.at(counts, entries, shares)
            added.append(shares)
        totals = np.bincount(heads, counts)
        table = (counts + usual) / (totals + 1)[heads]
    # Each row is judged without what it added itself. A word seen nowhere else then says nothing.
    own = [np.bincount(b.places[cause], shares) for b, shares in zip(real, added, strict=True)]
    totals = totals[side.stems] - np.concatenate(own)[side.origins] + 1
    usual, chances = (seen[other.stems] - 0.5) / words, []
    for number, (spans, places, near, entries) in enumerate(blocks):
        taught = added[number] if number < len(added) else 0
        others = counts.take(entries) - taught + usual[spans[effect]].take(places[effect])
        others *= near / totals[spans[cause]].take(places[cause])
        chances.append(np.bincount(places[effect], others))
    gains = _FREE + (1 - _FREE) * np.concatenate(chances) / nearness / usual
    return np.bincount(other.rows, np.log(gains))


def _doubts(real: Array, decoys: Array) -> Array:
    """The chance that each real pair is misaligned, as one of a mixture of good pairs and decoys.

    A logistic regression learns to tell the two apart, and counts doubtful pairs less as it goes.
    """
    evidence, count = np.concatenate([real, decoys]), len(real)
    evidence[count:, 0] += _FLATTERY * decoys[:, 0].std()
    is_real = np.arange(len(evidence)) < count
    weights, factors = np.ones(len(evidence)), np.zeros(evidence.shape[1])
    for turn in range(_TURNS):
        guesses = _sigmoid(evidence @ factors)
        # Not BLAS, whose sums depend on its number of threads.
        slope = np.einsum("n,ni", weights * (is_real - guesses), evidence) - factors
        curve = np.einsum("n,ni,nj", weights * guesses * (1 - guesses), evidence, evidence)
        factors += np.linalg.solve(curve + np.eye(len(factors)), slope)
        if turn < _TURNS // 2:
            continue
        # Storey's estimate: hardly a good pair scores as low as the worse decoys do.
        scores = evidence @ factors
        low = np.mean(scores[:count] <= np.quantile(scores[count:], _WORSE))
        share = np.clip(low / _WORSE, 1e-9, _MOST_MISALIGNED)
        prior = np.log(share / (1 - share) * weights[:count].sum() / len(decoys))
        weights[:count] = _sigmoid(scores[:count] - prior)
    return (1 - weights[:count]) * (share < _MOST_MISALIGNED)


def _sigmoid(values: Array) -> Array:
    return (1 + np.tanh(values / 2)) / 2
