"""Pick lines of a corpus too long to hold: a seeded sample, the distinct, or the worst scored.

Hashes and scores wait on disk, so that memory holds one bit a line at most.
"""

import hashlib
import itertools
import math
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.corpus.statistics import Statistics
from mtgraph.pipeline.io.cores import on_every_core
from mtgraph.pipeline.io.corpus import ROWS_FOR_A_WORKER, Row, in_blocks, read_rows, write_rows
from mtgraph.pipeline.io.lines import read_lines

_RUN_BLOCKS = 200
_PARTITIONS = 256
_PARTITION_STARTS = np.arange(_PARTITIONS, dtype=np.uint64) * np.uint64(2**64 // _PARTITIONS)
_RECORD = np.dtype([("hash", np.uint64), ("line", np.int64)])
_BLOCK = 1 << 18
_SIGN = 1 << 63


def choose(size: int, total: int, seed: int | str = 1) -> Iterator[bool]:
    """`total` answers, of which exactly `size` are yes. Every such choice is equally likely."""
    draw = random.Random(seed).random
    for left in range(total, 0, -1):
        chosen = draw() * left < size
        size -= chosen
        yield chosen


def write_capped(
    files: Sequence[Path], rows: Iterable[Row], cap: int, statistics: Statistics
) -> None:
    """Write `rows`, or `cap` of them in their order if there are more. A cap of 0 is none."""
    total = statistics.kept = write_rows(files, rows)
    if not 0 < cap < total:
        return

    # Only now is the count known. Reading the files again is cheaper than filtering again.
    def sample() -> Iterator[Row]:
        for row, chosen in zip(read_rows(files), choose(cap, total), strict=True):
            if chosen:
                yield row
            else:
                statistics.drop("over-the-cap", row)

    statistics.kept = write_rows(files, sample())


def digest(text: str) -> bytes:
    """64 bits: among 500 million lines, the chance that any two collide is under 1%."""
    return hashlib.blake2b(text.encode(), digest_size=8).digest()


def digests(texts: Iterable[str]) -> Iterator[bytes]:
    """Those of many texts at a time, end to end."""
    return on_every_core(_joined_digests, in_blocks(texts, ROWS_FOR_A_WORKER), is_light=True)


def _joined_digests(texts: list[str]) -> bytes:
    return b"".join(map(digest, texts))


class FirstOccurrences:
    """For each row in turn, whether no earlier one equals it. `folder` lends the disk space."""

    def __init__(self, rows: Iterable[Row], folder: Path) -> None:
        self.total = self.distinct = 0
        # A file with no name, so that nothing is left behind however the step ends.
        with tempfile.TemporaryFile(dir=folder) as file:
            runs = self._write_runs(rows, file)
            self._bits = np.zeros(self.total // 8 + 1, dtype=np.uint8)
            for partition in range(_PARTITIONS if runs else 0):
                records = np.concatenate([_read(file, *run[partition:][:2]) for run in runs])
                lines = records["line"][np.unique(records["hash"], return_index=True)[1]]
                np.bitwise_or.at(self._bits, lines >> 3, (128 >> (lines & 7)).astype(np.uint8))
                self.distinct += len(lines)

    def __iter__(self) -> Iterator[int]:
        starts = range(0, len(self._bits), 1 << 13)
        blocks = (np.unpackbits(self._bits[start:][: 1 << 13]).tolist() for start in starts)
        return itertools.islice(itertools.chain.from_iterable(blocks), self.total)

    def _write_runs(self, rows: Iterable[Row], file: IO[bytes]) -> list[NDArray[np.int64]]:
        """Write runs sorted by hash. Returns, for each, the offsets between its partitions."""
        runs = []
        for blocks in in_blocks(digests(map("\n".join, rows)), _RUN_BLOCKS):
            run = np.frombuffer(b"".join(blocks), np.uint64)
            hashes, lines = np.unique(run, return_index=True)
            records = np.empty(len(hashes), dtype=_RECORD)
            records["hash"], records["line"] = hashes, lines + self.total
            bounds = np.append(np.searchsorted(hashes, _PARTITION_STARTS), len(hashes))
            runs.append(file.tell() + bounds * _RECORD.itemsize)
            file.write(records.tobytes())
            self.total += len(run)
        return runs


def _read(file: IO[bytes], start: int, end: int) -> NDArray[np.void]:
    file.seek(start)
    return np.frombuffer(file.read(end - start), dtype=_RECORD)


def _read_scores(path: Path) -> Iterator[float]:
    for number, line in enumerate(read_lines(path), 1):
        try:
            score = float(line)
        except ValueError:
            score = math.nan
        if math.isnan(score):
            raise MtgraphError(
                f"{path}, line {number}: {line[:40]!r} is not a score. Score the corpus again."
            )
        yield score


class WorstShare:
    """For each score in turn, whether it is among the lowest. Ties are broken by a seeded draw."""

    def __init__(self, files: Sequence[Path], share: float, folder: Path) -> None:
        self._files = files
        self.counts = [0] * len(files)
        with tempfile.TemporaryFile(dir=folder) as keys:
            for number, path in enumerate(files):
                for block in in_blocks(_read_scores(path), _BLOCK):
                    keys.write(_to_keys(block).tobytes())
                    self.counts[number] += len(block)
            key, self._tied_worst, self._tied = _select(keys, round(share * sum(self.counts)))
        self._limit = _to_score(key) if self._tied_worst else -math.inf

    def __iter__(self) -> Iterator[bool]:
        ties = choose(self._tied_worst, self._tied)
        for path in self._files:
            for score in _read_scores(path):
                yield next(ties, False) if score == self._limit else score < self._limit


def _to_keys(scores: Iterable[float]) -> NDArray[np.uint64]:
    """Whole numbers in the order of the scores. Adding 0 turns -0.0 into 0.0."""
    bits = (np.array(scores, dtype=np.float64) + 0.0).view(np.uint64)
    return np.where(bits >= np.uint64(_SIGN), ~bits, bits | np.uint64(_SIGN))


def _to_score(key: int) -> float:
    return float(np.uint64(key ^ (_SIGN if key >= _SIGN else 2**64 - 1)).view(np.float64))


def _select(file: IO[bytes], rank: int) -> tuple[int, int, int]:
    """The key of that rank from 1, its rank among its equals, and their count: 16 bits a pass."""
    key = equals = 0
    for shift in map(np.uint64, (48, 32, 16, 0)):
        counts = np.zeros(1 << 16, dtype=np.int64)
        file.seek(0)
        while block := file.read(8 * _BLOCK):
            heads = np.frombuffer(block, dtype=np.uint64) >> shift
            digits = heads[heads >> np.uint64(16) == np.uint64(key)].astype(np.uint16)
            counts += np.bincount(digits, minlength=len(counts))
        digit = int(np.searchsorted(counts.cumsum(), rank))
        rank -= int(counts[:digit].sum())
        key, equals = key << 16 | digit, int(counts[digit])
    return key, rank, equals
