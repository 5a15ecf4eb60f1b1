"""Corpora with one sentence a line, and one file a language."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtgraph.pipeline.data import quoting
from mtgraph.pipeline.data.alignment import WINDOW, Alignment
from mtgraph.pipeline.data.importing import Import
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import UnequalSides, in_blocks, pair_lines
from mtgraph.pipeline.io.lines import look_ahead, read_lines, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.reading import advice

_MOST_WORDS_IN_HEADING = 3


@dataclass(frozen=True)
class _Side:
    path: Path
    name: str
    encoding: str | None
    skipped: int
    quoted: bool = False
    without_blanks: bool = False

    def lines(self) -> Iterator[str]:
        lines = read_lines(self.path, self.name, vet=True, encoding=self.encoding)
        if self.skipped:
            lines = itertools.islice(lines, self.skipped, None)
        if self.quoted:
            lines = (row[0] for row in quoting.split_quoted(lines, quoting.NO_DELIMITER) if row)
        return filter(to_segment, lines) if self.without_blanks else lines

    def count(self) -> tuple[int, int, int]:
        """The numbers of the first and the last line with text, and how many have text."""
        first = last = filled = 0
        for number, line in enumerate(self.lines(), 1):
            if to_segment(line):
                first, last, filled = first or number, number, filled + 1
        return first, last, filled


def import_plain(job: Import, paths: Sequence[Path], names: Sequence[str], output: Path) -> None:
    sides, firsts = zip(
        *(_open(job, side, *file) for side, file in enumerate(zip(paths, names, strict=True))),
        strict=True,
    )
    headed = _headed(job, sides, firsts)
    below = [
        dataclasses.replace(side, skipped=side.skipped + number * has_header)
        for side, (number, _), has_header in zip(sides, firsts, headed, strict=True)
    ]
    try:
        _publish(job, below, output)
    except UnequalSides as error:
        job.statistics = Statistics(job.statistics.unit)
        _publish(job, _without_blanks(job, below, error), output)


def _publish(job: Import, sides: Sequence[_Side], output: Path) -> None:
    names, lines = [side.name for side in sides], [side.lines() for side in sides]
    place = "non-blank line" if sides[0].without_blanks else "line"
    rows = zip(lines[0]) if job.mono else pair_lines(lines, names)
    job.publish(rows, output, names, place, [side.skipped for side in sides])


def _open(job: Import, index: int, path: Path, name: str) -> tuple[_Side, tuple[int, str]]:
    """A side, and the number and text of its first line that has any."""
    settings = job.settings
    side = _Side(path, name, settings.encoding_of(index), settings.lines_to_skip(index))
    head, _ = look_ahead(side.lines(), quoting.SAMPLE)
    quoted = settings.quoting
    if quoted is None:
        has_quotes = any('"' in line for line in head)
        if quoted := has_quotes and quoting.judge(head, quoting.NO_DELIMITER).quoted:
            log.info(f"{name}: reading its quotes as a spreadsheet's.")
    filled = ((number, text) for number, text in enumerate(map(to_segment, head), 1) if text)
    without_blanks = bool(settings.skip_blank_lines)
    side = dataclasses.replace(side, quoted=bool(quoted), without_blanks=without_blanks)
    return side, next(filled, (0, ""))


def _headed(job: Import, sides: Sequence[_Side], firsts: Sequence[tuple[int, str]]) -> list[bool]:
    """Which sides start with a header."""
    short = [0 < len(text.split()) <= _MOST_WORDS_IN_HEADING for _, text in firsts]
    if job.settings.header is not None or not any(short):
        return [bool(job.settings.header)] * len(sides)
    from mtgraph.pipeline.data.headings import is_heading  # Its language data is slow to load.

    headed = [is_heading(text, code) for (_, text), code in zip(firsts, job.languages, strict=True)]
    if not any(headed):
        return headed
    one = headed.index(True)
    number, text = firsts[one]
    cause = f"{sides[one].name}, line {number + sides[one].skipped}: '{text}' seems to be a header"
    keep = f"If it is text, {advice('header: false')}."
    if all(headed):
        log.info(f"{cause}, and is left out. {keep}")
        return headed
    (first, last, _), (other_first, other_last, _) = sides[one].count(), sides[1 - one].count()
    if last - first == other_last - other_first + 1:
        log.warning(f"{cause}, and is left out: {sides[1 - one].name} has one line fewer. {keep}")
        return headed
    if last == other_last and not short[1 - one]:
        raise MtgraphError(
            f"{cause}, but {sides[1 - one].name} has none and just as many lines, so every pair "
            f"would be off by one. Remove it, and find the line that this file lacks. {keep}"
        )
    return [False, False]


def _without_blanks(job: Import, sides: Sequence[_Side], error: UnequalSides) -> list[_Side]:
    """The sides, if blank lines are all that is wrong. Otherwise an error with what is known."""
    counts = [side.count() for side in sides]
    if counts[0][2] == counts[1][2] and job.settings.skip_blank_lines is None:
        filled = [dataclasses.replace(side, without_blanks=True) for side in sides]
        only_at_the_ends = all(last - first + 1 == count for first, last, count in counts)
        if not (only_at_the_ends or _compare(filled).confirmed):
            raise MtgraphError(
                f"{error} Both have {counts[0][2]:,} that are not blank; to pair those, "
                f"{advice('skip-blank-lines: true')}."
            )
        log.warning(f"{error.counts} Pairing the {counts[0][2]:,} of each that are not blank.")
        return filled
    shift, surplus = _compare(sides).first_shift, counts[1][1] - counts[0][1]
    hint = ""
    if shift:
        hint = f" Near line {shift.start + sides[0].skipped:,}, {shift.describe()}."
    if shift and shift.start == 1 and shift.rows == surplus:
        skips = [sides[0].skipped + max(0, -surplus), sides[1].skipped + max(0, surplus)]
        hint += f" If a title or a header is the cause, {advice(f'skip-lines: {skips}')}."
    elif not shift and counts[0][1] < WINDOW:
        hint = f" For a title or a header, {advice('skip-lines: [SOURCE, TARGET]')}."
    raise MtgraphError(f"{error}{hint}")


def _compare(sides: Sequence[_Side]) -> Alignment:
    """As far as the first shift."""
    alignment, start = Alignment(), 1
    for block in in_blocks(zip(sides[0].lines(), sides[1].lines(), strict=False)):
        sources, targets = zip(*block, strict=True)
        alignment.add(sources, targets, start)
        start += len(block)
        if alignment.first_shift:
            break
    return alignment
