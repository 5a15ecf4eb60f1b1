"""Fields in quotes, as spreadsheets write them.

Python's csv module lets a quote that never closes swallow the rows after it. Here it is text.
"""

import functools
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mtgraph.pipeline.io.lines import MAX_LINE_CHARACTERS

# How many lines `judge` should see.
SAMPLE = 5000
# The delimiter for a file with one field a row. No line holds it.
NO_DELIMITER = "\0\n"

_MOST_LINES_IN_A_ROW = 100
_INSIDE = r'(?:[^"]++|"")*+'
_OPEN = re.compile(f' *"{_INSIDE}')
_NUMBER = re.compile(r"[-+\d.,\s]*")


class Verdict(NamedTuple):
    quoted: bool
    # The index of a line that speaks for the other reading, if the evidence is thin.
    doubt: int | None = None


@functools.cache
def _field(delimiter: str) -> re.Pattern[str]:
    end = rf"(?={re.escape(delimiter)}|\Z)"
    bare = ".*+" if delimiter == NO_DELIMITER else f"[^{re.escape(delimiter)}]*+"
    padding = " \t\r".replace(delimiter, "")
    return re.compile(f' *+"({_INSIDE})"[{padding}]*+{end}|{bare}', re.DOTALL)


def _cells(text: str, delimiter: str) -> list[re.Match[str]]:
    """Group 1 is set where a cell is in quotes."""
    cells, start = [], 0
    while start <= len(text) and (cell := _field(delimiter).match(text, start)):
        cells.append(cell)
        start = cell.end() + 1
    return cells


def _is_open(cell: re.Match[str]) -> bool:
    """Whether its quote is still open where the text ends."""
    return cell[1] is None and bool(_OPEN.fullmatch(cell.string, cell.start()))


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[str, list[re.Match[str]]]]:
    """Each row's text, and its cells if it has a quote."""
    rest, ahead = iter(lines), deque[str]()
    while (line := ahead.popleft() if ahead else next(rest, None)) is not None:
        cells = _cells(line, delimiter) if '"' in line else []
        if any(map(_is_open, cells)):
            ahead += itertools.islice(rest, _MOST_LINES_IN_A_ROW - len(ahead))
            if joined := _continued(line, ahead, delimiter):
                line, cells = joined[0].string, joined
                for _ in range(line.count("\n")):
                    ahead.popleft()
        yield line, cells


def _continued(text: str, following: Iterable[str], delimiter: str) -> list[re.Match[str]]:
    """The cells of a row that goes on in the next lines. Empty if its quote never closes."""
    for line in following:
        if len(text := f"{text}\n{line}") > MAX_LINE_CHARACTERS:
            break
        if '"' in line:
            cells = _cells(text, delimiter)
            closed = list(itertools.takewhile(lambda cell: not _is_open(cell), cells))
            if any(cell[1] is None and "\n" in cell[0] for cell in closed):
                break
            if len(closed) == len(cells):
                return cells if len(cells) > 1 or delimiter == NO_DELIMITER else []
    return []


def split_quoted(lines: Iterable[str], delimiter: str) -> Iterator[list[str] | None]:
    """The fields of each line, and None for one that belongs to the row above."""
    for text, cells in _rows(lines, delimiter):
        if cells:
            yield [cell[0] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]
            yield from [None] * text.count("\n")
        else:
            yield text.split(delimiter)


def judge(lines: Sequence[str], delimiter: str, fewest_commas: int = 3) -> Verdict:
    """Whether a spreadsheet wrote the quotes in these lines, or the text's author.

    A spreadsheet leaves no quote bare. It doubles those inside a cell, and it encloses either
    every cell or just those that need it, which for Excel includes any with a comma.
    """
    widths = Counter(line.count(delimiter) + 1 for line in lines if line.strip())
    width = widths.most_common(1)[0][0] if widths else 0
    seen, first, index = Counter[str](), None, 0
    for text, cells in _rows(lines, delimiter):
        parts = text.split("\n")
        # Quotes that hide a delimiter or a line end prove themselves by making the row fit.
        mends = len(cells) == width and any(part.count(delimiter) + 1 != width for part in parts)
        for cell in cells or _cells(text, delimiter):
            seen[kind := _kind(cell, delimiter, mends)] += 1
            if first is None and kind.startswith("quoted"):
                first = index
        index += len(parts)
        if seen["stray"] > seen["quoted-proof"] + 100:
            return Verdict(False)
    if seen["quoted-proof"] > seen["stray"]:
        return Verdict(True)
    if seen["stray"]:
        return Verdict(False, first if seen["quoted-proof"] else None)
    every_cell = seen["quoted"] + seen["quoted-comma"] >= 4 and not seen["bare"]
    for_commas = seen["quoted-comma"] >= fewest_commas and not seen["quoted"]
    quoted = (every_cell or for_commas) and not seen["bare-comma"]
    return Verdict(quoted, None if quoted else first)


def _kind(cell: re.Match[str], delimiter: str, mends: bool) -> str:
    if (inside := cell[1]) is None:
        if '"' in cell[0]:
            return "stray"
        return "number" if _NUMBER.fullmatch(cell[0]) else "bare" + "-comma" * ("," in cell[0])
    if '""' in inside:
        return "quoted-proof"
    if "\n" in inside or delimiter in inside:
        return "quoted-proof" if mends else "stray"
    return "quoted" + "-comma" * ("," in inside)
