"""Rules that drop text which cannot be good training data. They work on blocks of lines."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from rapidfuzz.utils import default_process

from mtgraph.pipeline.data.languages import (
    FEWEST_LETTERS,
    SWAP_SAMPLE,
    Identifier,
    are_relatives,
    warn_if_swapped,
)
from mtgraph.pipeline.data.lengths import measure
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import Columns, Row
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.cleaning import CleaningSettings, MonoCleaningSettings

# Short texts differ in length by chance, so this is added to both sides of the ratio.
_RATIO_SLACK = 10
# With fewer letters a line may well be a name or a term, which translation leaves alone.
_FEWEST_LETTERS_IN_COPY = 15

_Mask = NDArray[np.bool_]


class _Block:
    """Lines, and which of them have passed every rule so far. Arrays have one row a side."""

    def __init__(self, sides: Columns, statistics: Statistics) -> None:
        self.sides, self._statistics = sides, statistics
        self.lengths, self.letters = np.array([measure(side) for side in sides]).swapaxes(0, 1)
        self.alive = np.ones(len(sides[0]), dtype=bool)

    def drop(self, reason: str, faulty: _Mask) -> None:
        for place in np.flatnonzero(faulty & self.alive).tolist():
            self._statistics.drop(reason, tuple(side[place] for side in self.sides))
        self.alive &= ~faulty

    def select(self, mask: _Mask) -> Columns:
        chosen = mask.tolist()
        return [list(itertools.compress(side, chosen)) for side in self.sides]


def clean(
    blocks: Iterable[Columns],
    languages: Sequence[str],
    settings: MonoCleaningSettings,
    statistics: Statistics,
    name: str,
) -> Iterator[Columns]:
    """Monolingual text has one language. Parallel text has two, and `CleaningSettings`."""
    identifiers = _identifiers(languages, name) if settings.identify_language else {}
    sample = _SpreadSample()
    for sides in blocks:
        block = _Block(sides, statistics)
        block.drop("too-short", block.lengths.min(axis=0) < settings.min_characters)
        block.drop("too-long", block.lengths.max(axis=0) > settings.max_characters)
        if isinstance(settings, CleaningSettings):
            _compare_sides(block, settings, are_relatives(*languages))
            sample.add(sides)
        else:
            block.drop("no-letters", block.letters[0] == 0)
        for side, identifier in identifiers.items():
            foreign = block.alive & (block.letters[side] >= FEWEST_LETTERS)
            lines = itertools.compress(sides[side], foreign.tolist())
            foreign[foreign] = list(map(identifier.is_foreign, lines))
            block.drop("wrong-language", foreign)
        statistics.kept += int(block.alive.sum())
        yield block.select(block.alive)

    if identifiers and sample.rows and warn_if_swapped(sample.rows, languages, name):
        return
    if statistics.dropped["wrong-language"] > statistics.total / 2:
        log.warning(
            f"{name}: most of it is not in {' and '.join(languages)}. See the samples in "
            "statistics.json; if they are good, set `identify-language: false` for this dataset."
        )


def _identifiers(languages: Sequence[str], name: str) -> dict[int, Identifier]:
    identifiers = dict(enumerate(map(Identifier, languages)))
    if unknown := [languages[n] for n, each in identifiers.items() if not each.knows_language]:
        log.warning(
            f"{name}: language identification does not know {' or '.join(unknown)}, and leaves "
            "that text unchecked."
        )
    return {side: each for side, each in identifiers.items() if each.knows_language}


def _compare_sides(block: _Block, settings: CleaningSettings, relatives: bool) -> None:
    block.drop("letters-on-one-side", (block.letters[0] == 0) != (block.letters[1] == 0))
    shorter, longer = np.sort(block.lengths, axis=0) + _RATIO_SLACK
    block.drop("length-ratio", longer > settings.max_length_ratio * shorter)
    if settings.max_similarity < 1:
        # Between relatives, a true translation may differ from its source in a letter or two.
        limit = 1 - 1e-6 if relatives else settings.max_similarity
        copied = block.alive & (block.letters.min(axis=0) >= _FEWEST_LETTERS_IN_COPY)
        similarities = cpdist(
            *block.select(copied),
            scorer=Levenshtein.normalized_similarity,
            processor=None if relatives else default_process,
            score_cutoff=limit,
            dtype=np.float64,
        )
        copied[copied] = similarities > limit
        block.drop("copy", copied)


class _SpreadSample:
    """Evenly spaced rows from all of a stream of unknown length."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._step, self._seen = 1, 0

    def add(self, sides: Columns) -> None:
        start = -self._seen % self._step
        self.rows += zip(*(side[start :: self._step] for side in sides), strict=True)
        self._seen += len(sides[0])
        while len(self.rows) > SWAP_SAMPLE:
            self.rows, self._step = self.rows[::2], self._step * 2
