"""Join the datasets into a training corpus and a development set that share no line."""

import hashlib
import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import Pair, PairFiles, pair_files, read_pairs, write_pairs
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.artifacts import CORPUS, DEVSET, HELD_OUT_TEST
from mtgraph.pipeline.spec.errors import MtgraphError

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 1000


def merge(
    train: Sequence[PairFiles],
    devtest: Sequence[PairFiles],
    test: Sequence[PairFiles],
    src: str,
    trg: str,
    output: Path,
) -> None:
    """Without devtest or test datasets, those sets are held out of `train`."""
    sets = {DEVSET: list(_chain(devtest)), HELD_OUT_TEST: list(_chain(test))}
    if devtest and not sets[DEVSET]:
        raise MtgraphError("The devtest datasets hold no pairs. Fill them, or leave devtest out.")
    for number, files in enumerate(test, 1):
        if not any(read_pairs(files)):  # Better now than after the training.
            raise MtgraphError(f"Test dataset {number} holds no pairs. Fill it, or leave it out.")
    is_first = _first_occurrences(_chain(train))
    missing = [name for name, given in ((DEVSET, devtest), (HELD_OUT_TEST, test)) if not given]
    if missing:
        size = min(_MOST_HELD_OUT, max(1, round(_HELD_OUT_SHARE * is_first.sum())))
        reserved = _Reserved(sets.values())
        free = (pair for pair in _chain(train) if pair not in reserved)
        drawn = _draw(free, size * len(missing))
        for turn, name in enumerate(missing):
            sets[name] = drawn[turn :: len(missing)]
            log.info(f"Held {len(sets[name]):,} pairs out of the training data as the {name}")

    reserved, statistics = _Reserved(sets.values()), Statistics()

    def training_pairs() -> Iterator[Pair]:
        for pair, first in zip(_chain(train), is_first, strict=True):
            if not first:
                statistics.drop("duplicate", pair)
            elif pair in reserved:
                statistics.drop("in-dev-or-test", pair)
            else:
                statistics.kept += 1
                yield pair
        if not statistics.kept:
            raise MtgraphError(
                f"The merged corpus is empty: {statistics.describe()}. Add training data that "
                "passes cleaning and is not in the devtest or test sets."
            )

    write_pairs(pair_files(output, src, trg, CORPUS), training_pairs())
    write_pairs(pair_files(output, src, trg, DEVSET), sets[DEVSET])
    if not test:
        write_pairs(pair_files(output, src, trg, HELD_OUT_TEST), sets[HELD_OUT_TEST])
    statistics.publish(output, "Training corpus")


class _Reserved:
    """Matches a pair with either side in an evaluation set: models run in both directions."""

    def __init__(self, sets: Iterable[list[Pair]]) -> None:
        pairs = list(itertools.chain.from_iterable(sets))
        self._sources, self._targets = {p[0] for p in pairs}, {p[1] for p in pairs}

    def __contains__(self, pair: Pair) -> bool:
        return pair[0] in self._sources or pair[1] in self._targets


def _chain(corpora: Sequence[PairFiles]) -> Iterator[Pair]:
    return itertools.chain.from_iterable(map(read_pairs, corpora))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _first_occurrences(pairs: Iterable[Pair]) -> np.typing.NDArray[np.bool_]:
    hashes = np.fromiter((_hash("\n".join(pair)) for pair in pairs), dtype=np.uint64)
    is_first = np.zeros(len(hashes), dtype=bool)
    is_first[np.unique(hashes, return_index=True)[1]] = True
    return is_first


def _draw(pairs: Iterable[Pair], size: int) -> list[Pair]:
    """The pairs whose sources hash lowest, one per source: random, yet stable as data is added."""
    heap: list[tuple[int, Pair]] = []
    taken = set[int]()
    for pair in pairs:
        rank = -_hash(pair[0])
        if rank not in taken and (len(heap) < size or rank > heap[0][0]):
            taken.add(rank)
            (heapq.heappush if len(heap) < size else heapq.heapreplace)(heap, (rank, pair))
    return [pair for _, pair in sorted(heap)]
