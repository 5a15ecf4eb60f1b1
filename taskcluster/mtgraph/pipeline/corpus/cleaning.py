"""Rules that drop text which cannot be good training data. They work on blocks of lines."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from rapidfuzz.utils import default_process

from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.corpus.languages import FEWEST_LETTERS, Identifier, are_relatives, measure
from mtgraph.pipeline.corpus.misalignment import find_misaligned
from mtgraph.pipeline.corpus.statistics import Statistics
from mtgraph.pipeline.io.cores import on_every_core
from mtgraph.pipeline.io.corpus import Columns, read_columns
from mtgraph.pipeline.io.lines import unescape
from mtgraph.pipeline.io.logs import log
from mtgraph.settings.cleaning import CleaningSettings, MonoCleaningSettings

# So many lines are cleaned together, and teach the lexicon that judges them.
WINDOW = 10_000

# Short texts differ in length by chance, so this is added to both sides of the ratio.
_RATIO_SLACK = 10
# With fewer letters a line may well be a name or a term, which translation leaves alone.
_FEWEST_LETTERS_IN_COPY = 15
# If this share of a side's longer lines is foreign, so are the short ones that no one can tell.
_MOST_FOREIGN, _FEWEST_FOREIGN = 0.8, 20

_Mask = NDArray[np.bool_]


class _Cleaned(NamedTuple):
    kept: Columns
    statistics: Statistics
    # For each side, the lines whose language was checked, and those that were in another.
    checked: Counter[int]
    foreign: Counter[int]
    unescaped: int


class _Block:
    """Lines, and which of them have passed every rule so far. Arrays have one row a side."""

    def __init__(self, sides: Columns, statistics: Statistics) -> None:
        self.sides, self._statistics = sides, statistics
        self.lengths, self.letters = np.array([measure(side) for side in sides]).swapaxes(0, 1)
        self.alive = np.ones(len(sides[0]), dtype=bool)

    def drop(self, reason: str, faulty: _Mask, detail: str = "") -> None:
        for place in np.flatnonzero(faulty & self.alive).tolist():
            self.drop_one(reason, place, detail)

    def drop_sides(self, reason: str, faulty: _Mask, how: str) -> None:
        for side, mask in enumerate(faulty):
            self.drop(reason, mask, f"{self._statistics.side(side)} {how}")

    def drop_one(self, reason: str, place: int, detail: str) -> None:
        self._statistics.drop(reason, tuple(side[place] for side in self.sides), detail)
        self.alive[place] = False

    def select(self, mask: _Mask) -> Columns:
        chosen = mask.tolist()
        return [list(itertools.compress(side, chosen)) for side in self.sides]


def clean(
    blocks: Iterable[Columns],
    languages: Sequence[str],
    settings: MonoCleaningSettings,
    statistics: Statistics,
    name: str,
    *,
    reads_ahead: bool = True,
    whole: Iterable[Columns] | None = None,
) -> Iterator[Columns]:
    """Monolingual text has one language. Parallel text has two, and `CleaningSettings`.

    Without `reads_ahead`, each block is counted in `statistics` before the next is asked for.
    If the blocks are only a part of a dataset, `whole` has all of it.
    """
    unknown = [language for language in languages if not Identifier(language).knows_language]
    if unknown and settings.identify_language:
        log.warning(
            f"{name}: language identification does not know {' or '.join(unknown)}, and leaves "
            "that text unchecked."
        )
    checked, foreign, unescaped = Counter[int](), Counter[int](), 0
    rules = functools.partial(_clean_window, languages, settings, statistics.unit)
    for cleaned in on_every_core(rules, _windows(blocks)) if reads_ahead else map(rules, blocks):
        statistics.add(cleaned.statistics)
        checked += cleaned.checked
        foreign += cleaned.foreign
        unescaped += cleaned.unescaped
        yield cleaned.kept

    if unescaped:
        log.info(f"{name}: lines whose entities were unescaped: {unescaped:,}")
    is_mostly_foreign = foreign.total() > statistics.total / 2
    if whole is not None and _foreign_sides(checked, foreign):
        # A part may be one bad stretch of a good dataset. About a window of each part tells.
        checked, foreign, step = Counter(), Counter(), 1 + statistics.total // WINDOW
        sample = ([lines[::step] for lines in sides] for sides in _windows(whole))
        for cleaned in on_every_core(rules, _windows(sample)):
            checked += cleaned.checked
            foreign += cleaned.foreign
    if statistics.kept and (wrong := _foreign_sides(checked, foreign)):
        raise MtgraphError(
            f"{name}: {foreign[wrong[0]]:,} of the {checked[wrong[0]]:,} longer lines that should "
            f"be in {languages[wrong[0]]} are in another language, so the rest cannot be trusted. "
            "Check the files. If they are right, set `identify-language: false` under `cleaning`."
        )
    if is_mostly_foreign:
        log.warning(
            f"{name}: most of it is not in {' and '.join(languages)}, and is left out. See the "
            "samples in the report; if they are good, set `identify-language: false` for it."
        )


def _foreign_sides(checked: Counter[int], foreign: Counter[int]) -> list[int]:
    return [s for s, n in foreign.items() if n > max(_FEWEST_FOREIGN, _MOST_FOREIGN * checked[s])]


def read_part(files: Sequence[Path], part: int, parts: int) -> Iterator[Columns]:
    """Parts end where windows do, so that together they keep just what the whole would."""
    if parts == 1:
        return read_columns(files)
    count = sum(1 for _ in _windows(read_columns(files[:1])))
    start, end = (count * number // parts for number in (part - 1, part))
    return itertools.islice(_windows(read_columns(files)), start, end)


def _windows(blocks: Iterable[Columns]) -> Iterator[Columns]:
    """A last window that would be too small to learn from joins the one before it."""
    held: Columns = []
    for sides in blocks:
        held = [[*a, *b] for a, b in zip(held or [[]] * len(sides), sides, strict=True)]
        while len(held[0]) >= 1.5 * WINDOW:
            yield [lines[:WINDOW] for lines in held]
            held = [lines[WINDOW:] for lines in held]
    if held:
        yield held


def _clean_window(
    languages: Sequence[str], settings: MonoCleaningSettings, unit: str, given: Columns
) -> _Cleaned:
    sides = [list(map(unescape, side)) for side in given] if settings.unescape else given
    unescaped = sum(map(operator.ne, itertools.chain(*given), itertools.chain(*sides)))
    statistics, checked, foreign = Statistics(unit), Counter[int](), Counter[int]()
    block = _Block(sides, statistics)
    shortest, longest = settings.min_characters, settings.max_characters
    block.drop_sides("too-short", block.lengths < shortest, f"is under {shortest:,} characters")
    block.drop_sides("too-long", block.lengths > longest, f"is over {longest:,} characters")
    if isinstance(settings, CleaningSettings):
        _compare_sides(block, settings, are_relatives(*languages))
    else:
        block.drop("no-letters", block.letters[0] == 0)
    for side, identifier in enumerate(map(Identifier, languages)):
        if not (settings.identify_language and identifier.knows_language):
            continue
        places = np.flatnonzero(block.alive & (block.letters[side] >= FEWEST_LETTERS)).tolist()
        checked[side] += len(places)
        for place in places:
            if other := identifier.foreign(sides[side][place]):
                foreign[side] += 1
                detail = f"{statistics.side(side)} seems to be in {other}"
                block.drop_one("wrong-language", place, detail)
    if isinstance(settings, CleaningSettings) and settings.drop_misaligned:
        misaligned = block.alive.copy()
        misaligned[misaligned] = find_misaligned(list(zip(*block.select(block.alive), strict=True)))
        block.drop("misaligned", misaligned)
    statistics.kept = int(block.alive.sum())
    return _Cleaned(block.select(block.alive), statistics, checked, foreign, unescaped)


def _compare_sides(block: _Block, settings: CleaningSettings, relatives: bool) -> None:
    has_letters = block.letters > 0
    block.drop_sides("letters-on-one-side", has_letters < has_letters[::-1], "has no letters")
    lengths, ratio = block.lengths + _RATIO_SLACK, settings.max_length_ratio
    how = f"is over {ratio:g} times as long"
    block.drop_sides("length-ratio", lengths > ratio * lengths[::-1], how)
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
