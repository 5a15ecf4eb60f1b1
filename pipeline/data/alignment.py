"""Find sides that have shifted against each other.

A long sentence has a long translation. Where the lengths of a few dozen lines agree much better
some lines apart than side by side, one side has gained or lost a line.
"""

import bisect
import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.reading import advice

WINDOW = 50
_SMALLEST_WINDOW = 12
_FARTHEST = 12
# Past this many rows, one window stands for its block.
_READ_IN_FULL = 100_000
# Correlations. That of true translations is about 0.85.
_AGREEING, _UNRELATED, _SHIFT_GAIN = 0.5, 0.1, 0.3
# In standard errors. Chance reaches it in about one of 10,000 windows that do not agree.
_SIGNIFICANT = 4.5
_DOUBTFUL_PER_SHIFTED = 200


@dataclass(frozen=True)
class Shift:
    # The first row of the window that shows it.
    start: int
    # How many rows further down the translations stand.
    rows: int

    def describe(self, place: str = "line") -> str:
        count = f"{abs(self.rows)} {place}{'s' * (abs(self.rows) > 1)}"
        return (
            f"judging by lengths, each translation stands {count} "
            f"{'below' if self.rows > 0 else 'above'} its source"
        )


class Alignment:
    def __init__(self) -> None:
        self.first_shift: Shift | None = None
        # These count rows.
        self._seen = self._judged = self._doubtful = self._shifted = 0
        self._agreement = 0.0

    @property
    def confirmed(self) -> bool:
        return self._agreement > _AGREEING * self._judged and not self.first_shift

    def add(self, sources: Sequence[str], targets: Sequence[str], start: int) -> None:
        """A block of rows, and the number of its first."""
        size = len(sources)
        step = WINDOW if self._seen < _READ_IN_FULL else size
        self._seen += size
        for offset in range(0, size if size >= _SMALLEST_WINDOW else 0, step):
            first = max(0, min(offset, size - WINDOW))
            lengths = [list(map(len, side[first : first + WINDOW])) for side in (sources, targets)]
            self._judge(lengths[0], lengths[1], start + first, min(step, size - offset))

    def _judge(self, source: list[int], target: list[int], start: int, weight: int) -> None:
        agreement = _correlation(source, target)
        if agreement < _AGREEING:
            if not (_is_varied(source) and _is_varied(target)):
                return
            self._doubtful += weight
            if rows := _best_shift(_ranks(source), _ranks(target)):
                self._shifted += weight
                self.first_shift = self.first_shift or Shift(start, rows)
        self._judged += weight
        self._agreement += weight * agreement

    def report(self, names: Sequence[str], place: str) -> None:
        """An error if most rows have shifted, and a warning if some have."""
        subject = " and ".join(dict.fromkeys(names))
        otherwise = f"If the sides are right as they are, {advice('check-alignment: false')}."
        if (shift := self.first_shift) and self._shifted * _DOUBTFUL_PER_SHIFTED >= self._doubtful:
            message = (
                f"{subject}, near {place} {shift.start:,}: the sides have shifted; "
                f"{shift.describe(place)}. This affects about "
                f"{max(0.01, self._shifted / self._judged):.0%} of the pairs. Look for a title, "
                f"a header, or a split or missing {place} on one side. {otherwise}"
            )
            if self._shifted > self._judged / 2:
                raise MtgraphError(message)
            log.warning(message)
        elif self._judged >= 4 * WINDOW and self._agreement < _UNRELATED * self._judged:
            log.warning(
                f"{subject}: the lengths of the two sides are unrelated, so they seem not to be "
                f"translations in the same order. {otherwise}"
            )


def _correlation(first: Sequence[int], second: Sequence[int]) -> float:
    def moment(one: Sequence[int], other: Sequence[int]) -> int:
        return len(one) * sum(map(operator.mul, one, other)) - sum(one) * sum(other)

    spread = moment(first, first) * moment(second, second)
    return moment(first, second) / math.sqrt(spread) if spread else 0.0


def _is_varied(lengths: list[int]) -> bool:
    counts = Counter(lengths)
    return len(counts) >= 5 and max(counts.values()) < len(lengths) / 2


def _ranks(lengths: list[int]) -> list[int]:
    """With these, two very long lines that happen to stand near each other prove nothing."""
    ordered = sorted(lengths)
    return [bisect.bisect_left(ordered, n) + bisect.bisect_right(ordered, n) for n in lengths]


def _best_shift(source: list[int], target: list[int]) -> int:
    """0 if none is significant."""

    def agreement(rows: int) -> float:
        one, other = (source, target) if rows > 0 else (target, source)
        return _correlation(one[: -abs(rows)], other[abs(rows) :])

    reach = range(1, min(_FARTHEST, len(source) // 4) + 1)
    rows = max((sign * n for n in reach for sign in (1, -1)), key=agreement)
    best = agreement(rows)
    needed = math.tanh(_SIGNIFICANT / math.sqrt(len(source) - abs(rows) - 3))
    return rows if best > max(needed, _correlation(source, target) + _SHIFT_GAIN) else 0
