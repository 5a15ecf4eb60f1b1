"""Keep the lines of dev and test sets out of training, in a model and in its descendants."""

import heapq
import string
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

from mtgraph.contract.artifacts import DEVSET, HELD_OUT_TEST, SPLIT
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.corpus.statistics import Statistics
from mtgraph.pipeline.corpus.subsets import digest, digests
from mtgraph.pipeline.io.cores import with_results
from mtgraph.pipeline.io.corpus import ROWS_FOR_A_WORKER, Row, in_blocks
from mtgraph.pipeline.io.files import atomic_writer

Ranks = NDArray[np.uint64]

# By the last bit of a line's rank.
_ROLES = (DEVSET, HELD_OUT_TEST)
# Sets are drawn from the lowest tenth of the ranks at most, so a model remembers an eighth.
_REMEMBERED = 1 << 61
_ASCII_MARKS = f"{string.punctuation} \t".encode()
_ASCII = bytes(range(128))
_OTHER_MARK = regex.compile(r"[\p{P}\p{Z}\p{Cf}]")


def keys(lines: Sequence[str]) -> list[bytes]:
    """Equal for lines that differ only in spacing, letter case, punctuation or Unicode form."""
    text = unicodedata.normalize("NFKC", "\n".join(lines)).casefold()
    # Searching the few distinct characters is far quicker than searching the text.
    beyond_ascii = set(text.encode().translate(None, _ASCII).decode())
    for mark in filter(_OTHER_MARK.match, beyond_ascii):
        text = text.replace(mark, "")
    bare = text.encode().translate(None, _ASCII_MARKS).split(b"\n")
    return [key or line.encode() for key, line in zip(bare, lines, strict=False)]


class Reserved:
    """Matches a pair with either side in an evaluation set: models run in both directions."""

    def __init__(self, pairs: Iterable[Row] = ()) -> None:
        self._sources, self._targets = set[bytes](), set[bytes]()
        self.add(pairs)

    def add(self, pairs: Iterable[Row]) -> None:
        for block in in_blocks(pairs):
            self._sources.update(keys([pair[0] for pair in block]))
            self._targets.update(keys([pair[1] for pair in block]))

    def remove_from(self, pairs: Iterable[Row], statistics: Statistics) -> Iterator[Row]:
        if not self._sources:
            yield from pairs
            return
        blocks = in_blocks(pairs, ROWS_FOR_A_WORKER)
        for block, verdicts in with_results(self._matches, blocks, is_light=True):
            for pair, is_reserved in zip(block, verdicts, strict=True):
                if is_reserved:
                    statistics.drop("in-dev-or-test", pair)
                else:
                    yield pair

    def _matches(self, pairs: list[Row]) -> list[bool]:
        sources, targets = (keys([pair[side] for pair in pairs]) for side in (0, 1))
        return [
            source in self._sources or target in self._targets
            for source, target in zip(sources, targets, strict=True)
        ]

    def remove_lines(self, lines: Iterable[str]) -> Iterator[str]:
        """From text of either language."""
        for block in in_blocks(lines):
            for line, key in zip(block, keys(block), strict=True):
                if key not in self._sources and key not in self._targets:
                    yield line


def rank(pair: Row) -> int:
    return int.from_bytes(digest(pair[0]))


def _ranks(values: Iterable[int] = ()) -> Ranks:
    return np.unique(np.fromiter(values, np.uint64))


def _holds(ranks: Ranks, value: int) -> bool:
    at = ranks.searchsorted(np.uint64(value))
    return bool(at < len(ranks) and int(ranks[at]) == value)


@dataclass(frozen=True)
class Split:
    """Which source lines a model and its ancestors trained on, and which they held out."""

    # Only those with a rank that a descendant might hold out.
    trained: Ranks = field(default_factory=_ranks)
    held_out: Ranks = field(default_factory=_ranks)

    @classmethod
    def read(cls, folders: Iterable[Path | None]) -> Self:
        """Of all these together. Marian's models, and mtgraph's earliest, have none."""
        parts = [(_ranks(), _ranks())]
        for path in (folder / SPLIT for folder in folders if folder and (folder / SPLIT).is_file()):
            try:
                with path.open("rb") as stream:
                    parts.append(
                        (np.lib.format.read_array(stream), np.lib.format.read_array(stream))
                    )
            except ValueError:
                raise MtgraphError(f"{path} is damaged. Copy the model again.") from None
        trained, held_out = (np.unique(np.concatenate(each)) for each in zip(*parts, strict=True))
        return cls(trained, np.setdiff1d(held_out, trained, assume_unique=True))

    @classmethod
    def of(cls, trained: Iterable[Row], held_out: Iterable[Row]) -> Self:
        low = array("Q")
        for block in digests(pair[0] for pair in trained):
            found = np.frombuffer(block, ">u8")
            low.extend(found[found < _REMEMBERED].tolist())
        ranks = np.frombuffer(low, np.uint64)
        ranks.sort()  # In place: a large corpus has hundreds of megabytes of them.
        return cls(ranks, _ranks(map(rank, held_out)))

    def share_trained_on(self, pairs: Iterable[Row]) -> float:
        """Judged by the lines whose rank is low enough to be remembered. Too few say nothing."""
        low = [each for each in set(map(rank, pairs)) if each < _REMEMBERED]
        known = sum(_holds(self.trained, each) for each in low)
        return known / len(low) if known > 2 else 0

    def write(self, folder: Path) -> None:
        with atomic_writer(folder / SPLIT) as stream:
            for ranks in (self.trained, self.held_out):
                np.lib.format.write_array(stream, ranks.astype("<u8", copy=False))


def draw(
    pairs: Iterable[Row], roles: Sequence[str], size: int, parent: Split
) -> dict[str, list[Row]]:
    """For each role, the lowest-ranked of the pairs whose own rank gives them that role.

    Pairs that the parent held out stay so, and none that it trained on is taken.
    """
    lowest: dict[str, list[tuple[int, Row]]] = {role: [] for role in _ROLES}
    inherited: dict[str, dict[int, Row]] = {role: {} for role in _ROLES}
    taken, held, overlaps = set[int](), set(parent.held_out.tolist()), False
    for pair in pairs:
        place = rank(pair)
        role = _ROLES[place & 1]
        heap = lowest[role]
        if place in held:
            inherited[role].setdefault(place, pair)
        elif place not in taken and (len(heap) <= size or -place > heap[0][0]):
            if _holds(parent.trained, place):
                overlaps = True
            else:
                taken.add(place)
                (heapq.heappush if len(heap) <= size else heapq.heapreplace)(heap, (-place, pair))

    drawn, spare = {}, []
    for role in _ROLES:
        # Of a corpus that the parent knows, a higher rank may well be one that it trained on.
        ranked = [
            p for n, p in sorted(lowest[role], reverse=True) if not overlaps or -n < _REMEMBERED
        ]
        wanted = max(0, size - len(inherited[role])) if role in roles else 0
        drawn[role] = [*inherited[role].values(), *ranked[:wanted]]
        spare += ranked[wanted:]
    for role in roles:
        if not drawn[role] and spare:  # In a handful of lines, one role may get none.
            drawn[role].append(spare.pop())
        elif not drawn[role] and overlaps:
            raise MtgraphError(
                f"No {role} lines can be held out: the pretrained model was trained on this very "
                "data. List datasets.devtest and datasets.test, with lines that it has not seen."
            )
    return {role: sorted(drawn[role], key=rank, reverse=True) for role in roles}
