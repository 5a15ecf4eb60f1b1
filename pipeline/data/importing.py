"""Turn raw text into the form that every later step relies on."""

import contextlib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtgraph.pipeline.data.alignment import Alignment
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import Pair, block_writer, in_blocks, pair_files
from mtgraph.pipeline.io.lines import is_damaged, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.artifacts import mono_file
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.reading import ReadingSettings, advice

# A pair, or one line of monolingual text. A reader gives an empty row for a line that holds
# neither, such as a header, so that the lines after it keep their numbers.
Row = tuple[str, ...]

# A few bad bytes are damage. Bad bytes in most lines that go beyond ASCII are another encoding.
_FEWEST_DAMAGED_FOR_ENCODING = 3


@dataclass
class _Tally:
    count: int = 0
    first: int = 0

    def add(self, number: int) -> None:
        self.count, self.first = self.count + 1, self.first or number


class _Importer:
    """Lets through the rows whose sides are all valid and non-blank, free of control codes."""

    def __init__(
        self,
        names: Sequence[str],
        statistics: Statistics,
        place: str,
        settings: ReadingSettings | None = None,
        skipped: Sequence[int] = (),
    ) -> None:
        self._names, self._statistics, self._place = names, statistics, place
        self._settings, self._skipped = settings, skipped or [0] * len(names)
        checks = settings and settings.check_alignment and len(names) == 2
        self._alignment = Alignment() if checks else None
        self._beyond_ascii = [0] * len(names)
        self._damaged = [_Tally() for _ in names]
        self._lopsided = _Tally()

    def blocks(self, rows: Iterable[Row]) -> Iterator[list[list[str]]]:
        """Each block is one list of lines for every side."""
        start = 1
        for block in in_blocks(rows):
            sides = list(zip(*filter(None, block), strict=True))
            if self._alignment and sides:
                self._alignment.add(sides[0], sides[1], start + self._skipped[0])
            for index, lines in enumerate(sides):
                self._beyond_ascii[index] += len(lines) - sum(map(str.isascii, lines))
            segments = [_segments(lines) for lines in sides]
            if not all(map(all, segments)):
                kept = (row for n, row in enumerate(block, start) if row and self._keeps(row, n))
                segments = [_segments(lines) for lines in zip(*kept, strict=True)]
            start += len(block)
            if segments:
                self._statistics.kept += len(segments[0])
                yield segments
        self._report()

    def _keeps(self, row: Row, number: int) -> bool:
        damaged = [
            tally for tally, line in zip(self._damaged, row, strict=True) if is_damaged(line)
        ]
        for tally in damaged:
            tally.add(number)
        filled = [bool(to_segment(line)) for line in row]
        if damaged:
            self._statistics.drop("invalid-utf8", row)
        elif not all(filled):
            self._statistics.drop("blank", row)
            if any(filled):
                self._lopsided.add(number)
        return all(filled) and not damaged

    def _report(self) -> None:
        dropped = f"{self._statistics.unit.capitalize()} dropped for that"
        if self._lopsided.count:
            log.warning(
                f"{self._where(0, self._lopsided)}: this side or the other is blank. "
                f"{dropped}: {self._lopsided.count:,}."
            )
        remedy = "convert it, as in `iconv -f WINDOWS-1252 -t UTF-8`"
        if self._settings:
            remedy = f"name that: for Western Europe, {advice('encoding: windows-1252')}"
        for side, (tally, others) in enumerate(zip(self._damaged, self._beyond_ascii, strict=True)):
            where = self._where(side, tally)
            stated = self._settings and self._settings.encoding_of(side)
            valid = f"UTF-8 or {stated}" if stated else "UTF-8"
            if tally.count >= _FEWEST_DAMAGED_FOR_ENCODING and tally.count > others / 2:
                raise MtgraphError(
                    f"{where}: not {valid}, like {tally.count - 1:,} later {self._place}s. It "
                    f"seems to be in {'another' if stated else 'a legacy'} encoding; {remedy}."
                )
            if tally.count:
                doubt = f" If it is in a legacy encoding, {remedy}." * (tally.count > others / 2)
                log.warning(f"{where}: not valid {valid}. {dropped}: {tally.count:,}.{doubt}")
        if self._alignment:
            self._alignment.report(self._names, self._place)

    def _where(self, side: int, tally: _Tally) -> str:
        return f"{self._names[side]}, {self._place} {tally.first + self._skipped[side]}"


def _segments(lines: Sequence[str]) -> list[str]:
    """A damaged line comes out empty."""
    text = "".join(lines)
    if not unicodedata.is_normalized("NFC", text):
        lines = [unicodedata.normalize("NFC", line) for line in lines]
    if text.isprintable():
        return list(map(str.strip, lines))
    if is_damaged(text):
        return ["" if is_damaged(line) else to_segment(line) for line in lines]
    return list(map(to_segment, lines))


def import_pairs(
    pairs: Iterable[Pair], names: tuple[str, str], statistics: Statistics
) -> Iterator[Pair]:
    for sources, targets in _Importer(names, statistics, "line").blocks(pairs):
        yield from zip(sources, targets, strict=True)


class Import:
    """One dataset on its way into a folder: sentence pairs, or text if `src` is `trg`."""

    def __init__(
        self, name: str, src: str, trg: str, settings: ReadingSettings | None = None
    ) -> None:
        """Only a user's own files have `settings`."""
        self.name, self._given = name, settings
        self.settings = settings or ReadingSettings()
        self.languages = (src,) if src == trg else (src, trg)
        self.statistics = Statistics("lines" if self.mono else "pairs")

    @property
    def mono(self) -> bool:
        return len(self.languages) == 1

    def publish(
        self,
        rows: Iterable[Row],
        output: Path,
        names: Sequence[str] = (),
        place: str = "line",
        skipped: Sequence[int] = (),
    ) -> None:
        """Messages call the sides `names`, and a row a `place`. Their numbers allow for the lines
        that each side has `skipped`."""
        src, trg = self.languages[0], self.languages[-1]
        paths = [output / mono_file(src)] if self.mono else pair_files(output, src, trg)
        names = names or [self.name] * len(paths)
        importer = _Importer(names, self.statistics, place, self._given, skipped)
        with contextlib.ExitStack() as stack:
            writers = [stack.enter_context(block_writer(path)) for path in paths]
            for block in importer.blocks(rows):
                for write, lines in zip(writers, block, strict=True):
                    write(lines)
        if not self.statistics.kept:
            log.warning(f"{self.name} holds no usable text.")
        self.statistics.publish(output, self.name)
