"""Parallel text: two files whose lines belong together."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import zstandard

from mtgraph.contract.artifacts import CORPUS, corpus_files
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.io.files import atomic_writer
from mtgraph.pipeline.io.lines import read_lines, to_segment

Pair = tuple[str, str]
PairFiles = tuple[Path, Path]
# A pair, or a line of monolingual text on its own.
Row = tuple[str, ...]
# Some rows, side by side: a list of lines for each.
Columns = list[list[str]]

# Enough rows to be worth sending to another process.
ROWS_FOR_A_WORKER = 5000

_Item = TypeVar("_Item")
_BLOCK = 1000
# On a thread of its own, while the step makes the next lines. It holds a few jobs in memory.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    3, write_checksum=1, threads=1, job_size=4 << 20
)
_ONE_LINE_EACH = (
    "The two sides must have one line each per sentence pair; find where they drift apart."
)


class UnequalSides(MtgraphError):
    def __init__(self, names: Sequence[object], counts: Sequence[int]) -> None:
        sizes = f"{names[0]} has {counts[0]:,} lines and {names[1]} has {counts[1]:,}."
        super().__init__(f"{sizes} {_ONE_LINE_EACH}")


def pair_files(folder: Path, src: str, trg: str, stem: str = CORPUS) -> PairFiles:
    source, target = corpus_files(stem, src, trg)
    return folder / source, folder / target


def read_pairs(
    files: PairFiles, names: tuple[str, str] | None = None, *, vet: bool = False
) -> Iterator[Pair]:
    names = names or (str(files[0]), str(files[1]))
    sides = [read_lines(path, name, vet=vet) for path, name in zip(files, names, strict=True)]
    return pair_lines(sides, names)


def pair_lines(sides: Sequence[Iterable[str]], names: Sequence[str]) -> Iterator[Pair]:
    """Stream both sides. One that runs out early is an error, unless only blank lines remain.

    Even those are an error after a line that is blank on one side, which may have shifted it.
    """
    paired, surplus, suspect = 0, [0, 0], False
    for source, target in itertools.zip_longest(*sides):
        if source is None or target is None:
            surplus[source is None] += 1
            suspect = suspect or bool(to_segment(source or target or ""))
        else:
            paired += 1
            suspect = suspect or bool(source.strip()) != bool(target.strip())
            yield source, target
    if suspect and any(surplus):
        raise UnequalSides(names, [paired + extra for extra in surplus])


def read_columns(files: Sequence[Path], size: int = _BLOCK) -> Iterator[Columns]:
    """Files that a step wrote, in blocks."""
    sides = [in_blocks(read_lines(path), size) for path in files]
    for block in itertools.zip_longest(*sides, fillvalue=list[str]()):
        if len(set(map(len, block))) > 1:
            counts = (f"{path} has {sum(1 for _ in read_lines(path)):,} lines" for path in files)
            raise MtgraphError(f"{' and '.join(counts)}. {_ONE_LINE_EACH}")
        yield list(block)


def read_rows(files: Sequence[Path]) -> Iterator[Row]:
    """Files that a step wrote, line by line."""
    return to_rows(read_columns(files))


def to_rows(blocks: Iterable[Columns]) -> Iterator[Row]:
    return itertools.chain.from_iterable(zip(*sides, strict=True) for sides in blocks)


@contextlib.contextmanager
def block_writer(path: Path) -> Iterator[Callable[[Sequence[str]], None]]:
    """A function that adds lines to a zstd file, which appears only if all goes well."""
    compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
    with atomic_writer(path) as file, compressor.stream_writer(file, closefd=False) as stream:

        def write(lines: Sequence[str]) -> None:
            if lines:
                stream.write(("\n".join(lines) + "\n").encode())

        yield write


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """The file appears only if `lines` ends without an error."""
    write_columns([path], zip(in_blocks(lines)))


def write_pairs(files: PairFiles, pairs: Iterable[Pair]) -> None:
    """The files appear only if `pairs` ends without an error."""
    write_rows(files, pairs)


def write_rows(files: Sequence[Path], rows: Iterable[Row]) -> int:
    """One file a side. Returns the number of rows."""
    return write_columns(files, (list(zip(*block, strict=True)) for block in in_blocks(rows)))


def write_columns(files: Sequence[Path], blocks: Iterable[Sequence[Sequence[str]]]) -> int:
    """Each block holds some lines for every file. Returns the number of lines in each."""
    count = 0
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(block_writer(path)) for path in files]
        for sides in blocks:
            count += len(sides[0])
            for write, lines in zip(writers, sides, strict=True):
                write(lines)
    return count


def in_blocks(items: Iterable[_Item], size: int = _BLOCK) -> Iterator[list[_Item]]:
    rest = iter(items)
    while block := list(itertools.islice(rest, size)):
        yield block
