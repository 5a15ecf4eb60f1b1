"""Turn raw text into the form that every later step relies on."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import Pair, block_writer, in_blocks, pair_files
from mtgraph.pipeline.io.lines import is_damaged, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.artifacts import mono_file
from mtgraph.pipeline.spec.errors import MtgraphError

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

    def __init__(self, names: Sequence[str], statistics: Statistics, place: str) -> None:
        self._names, self._statistics, self._place = names, statistics, place
        self._beyond_ascii = [0] * len(names)
        self._damaged = [_Tally() for _ in names]
        self._lopsided = _Tally()

    def blocks(self, rows: Iterable[Row]) -> Iterator[list[list[str]]]:
        """Each block is one list of lines for every side."""
        start = 1
        for block in in_blocks(rows):
            sides = list(zip(*filter(None, block), strict=True))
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
                f"{self._names[0]}, {self._place} {self._lopsided.first}: this side or the other "
                f"is blank. {dropped}: {self._lopsided.count:,}."
            )
        for name, tally, others in zip(self._names, self._damaged, self._beyond_ascii, strict=True):
            where = f"{name}, {self._place} {tally.first}"
            if tally.count >= _FEWEST_DAMAGED_FOR_ENCODING and tally.count > others / 2:
                raise MtgraphError(
                    f"{where}: not UTF-8, like {tally.count - 1:,} later {self._place}s. It seems "
                    "to be in a legacy encoding; convert it, as in "
                    "`iconv -f WINDOWS-1252 -t UTF-8`."
                )
            if tally.count:
                log.warning(f"{where}: not valid UTF-8. {dropped}: {tally.count:,}.")


def _segments(lines: Sequence[str]) -> list[str]:
    """A damaged line comes out empty."""
    text = "".join(lines)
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

    def __init__(self, name: str, src: str, trg: str) -> None:
        self.name = name
        self.languages = (src,) if src == trg else (src, trg)
        self.statistics = Statistics("lines" if self.mono else "pairs")

    @property
    def mono(self) -> bool:
        return len(self.languages) == 1

    def publish(
        self, rows: Iterable[Row], output: Path, names: Sequence[str] = (), place: str = "line"
    ) -> None:
        """Messages call the sides `names`, and a row a `place`."""
        src, trg = self.languages[0], self.languages[-1]
        paths = [output / mono_file(src)] if self.mono else pair_files(output, src, trg)
        importer = _Importer(names or [self.name] * len(paths), self.statistics, place)
        with contextlib.ExitStack() as stack:
            writers = [stack.enter_context(block_writer(path)) for path in paths]
            for block in importer.blocks(rows):
                for write, lines in zip(writers, block, strict=True):
                    write(lines)
        if not self.statistics.kept:
            log.warning(f"{self.name} holds no usable text.")
        self.statistics.publish(output, self.name)
