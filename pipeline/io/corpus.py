"""Parallel text: two files whose lines belong together."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import zstandard

from mtgraph.pipeline.io.files import atomic_writer
from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.spec.artifacts import CORPUS, corpus_files
from mtgraph.pipeline.spec.errors import MtgraphError

Pair = tuple[str, str]
PairFiles = tuple[Path, Path]


def pair_files(folder: Path, src: str, trg: str, stem: str = CORPUS) -> PairFiles:
    source, target = corpus_files(stem, src, trg)
    return folder / source, folder / target


def read_pairs(
    files: PairFiles, names: tuple[str, str] | None = None, *, vet: bool = False
) -> Iterator[Pair]:
    """Stream both sides. One that runs out early is an error, unless only blank lines remain.

    Even those are an error after a line that is blank on one side, which may have shifted it.
    """
    names = names or (str(files[0]), str(files[1]))
    sides = [read_lines(path, name, vet=vet) for path, name in zip(files, names, strict=True)]
    paired, surplus, suspect = 0, [0, 0], False
    for source, target in itertools.zip_longest(*sides):
        if source is None or target is None:
            surplus[source is None] += 1
            suspect = suspect or bool((source or target or "").strip())
        else:
            paired += 1
            suspect = suspect or bool(source.strip()) != bool(target.strip())
            yield source, target
    if suspect and any(surplus):
        raise MtgraphError(
            f"{names[0]} has {paired + surplus[0]:,} lines and {names[1]} has "
            f"{paired + surplus[1]:,}. The two sides must have one line each per sentence pair; "
            "find where they drift apart."
        )


def write_pairs(files: PairFiles, pairs: Iterable[Pair]) -> None:
    """The files appear only if `pairs` ends without an error."""
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(atomic_writer(path)) for path in files]
        sources, targets = (
            stack.enter_context(
                zstandard.ZstdCompressor(write_checksum=True).stream_writer(stream, closefd=False)
            )
            for stream in streams
        )
        for source, target in pairs:
            sources.write(f"{source}\n".encode())
            targets.write(f"{target}\n".encode())
