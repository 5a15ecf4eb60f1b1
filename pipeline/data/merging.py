"""Join datasets into corpora that repeat no line, and share none with the dev and test sets."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtgraph.pipeline.data.duplicates import FirstOccurrences, digest
from mtgraph.pipeline.data.languages import SWAP_SAMPLE, warn_if_swapped
from mtgraph.pipeline.data.ranking import WorstShare
from mtgraph.pipeline.data.sampling import choose, write_capped
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import PairFiles, Row, pair_files, read_rows, write_rows
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.artifacts import DEVSET, HELD_OUT_TEST, PAIR_SCORES, mono_file
from mtgraph.pipeline.spec.errors import MtgraphError

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 1000
_EMPTY_DEVTEST = "The devtest datasets hold no pairs. Fill them, or leave devtest out."


def merge(
    train: Sequence[PairFiles],
    devtest: Sequence[PairFiles],
    test: Sequence[PairFiles],
    src: str,
    trg: str,
    output: Path,
    cap: int = 0,
) -> list[int]:
    """Without devtest or test datasets, those sets are held out of `train`.

    Returns how many pairs each training dataset gave.
    """
    if devtest and not any(_chain(devtest)):
        raise MtgraphError(_EMPTY_DEVTEST)
    for number, files in enumerate(test, 1):
        if not any(read_rows(files)):  # Better now than after the training.
            raise MtgraphError(f"Test dataset {number} holds no pairs. Fill it, or leave it out.")
    for role, datasets in (("Devtest", devtest), ("Test", test)):  # These are not cleaned.
        for number, files in enumerate(datasets, 1):
            sample = itertools.islice(read_rows(files), SWAP_SAMPLE)
            warn_if_swapped(sample, (src, trg), f"{role} dataset {number}")
    output.mkdir(parents=True, exist_ok=True)
    firsts, reserved = FirstOccurrences(_chain(train), output), _Reserved([*devtest, *test])

    missing = [name for name, given in ((DEVSET, devtest), (HELD_OUT_TEST, test)) if not given]
    if missing:
        size = min(_MOST_HELD_OUT, max(1, round(_HELD_OUT_SHARE * firsts.distinct)))
        drawn = _draw(reserved.remove_from(_chain(train), Statistics()), size * len(missing))
        reserved.add(drawn)
        for turn, name in enumerate(missing):
            count = write_rows(pair_files(output, src, trg, name), drawn[turn :: len(missing)])
            log.info(f"Held {count:,} pairs out of the training data as the {name}")

    statistics = Statistics()
    counts = [0] * len(train)

    def surviving() -> Iterator[Row]:
        verdicts = iter(firsts)
        for number, files in enumerate(train):
            for pair in reserved.remove_from(
                _distinct(read_rows(files), verdicts, statistics), statistics
            ):
                counts[number] += 1
                yield pair

    remedy = "Add training data that passes cleaning and is not in the devtest or test sets."
    pairs = _not_empty(surviving(), statistics, remedy)
    write_capped(pair_files(output, src, trg), pairs, cap, statistics)
    statistics.publish(output, "Training corpus")
    if statistics.kept == sum(counts):
        return counts
    chosen = choose(cap, sum(counts))
    return [sum(itertools.islice(chosen, count)) for count in counts]


def merge_devset(
    devtest: Sequence[PairFiles], src: str, trg: str, output: Path, cap: int = 0
) -> None:
    if not any(_chain(devtest)):
        raise MtgraphError(_EMPTY_DEVTEST)
    statistics = Statistics()
    write_capped(pair_files(output, src, trg, DEVSET), _chain(devtest), cap, statistics)
    statistics.publish(output, "Development set")


def merge_mono(texts: Sequence[Path], language: str, output: Path, cap: int = 0) -> None:
    datasets, statistics = [(path,) for path in texts], Statistics("lines")
    lines = _distinct(_chain(datasets), FirstOccurrences(_chain(datasets), output), statistics)
    remedy = f"Add {language} text that passes cleaning, or leave these monolingual datasets out."
    lines = _not_empty(lines, statistics, remedy)
    write_capped([output / mono_file(language)], lines, cap, statistics)
    statistics.publish(output, f"Monolingual {language} text")


def merge_synthetic(
    parts: Sequence[PairFiles],
    evaluation: Sequence[PairFiles],
    src: str,
    trg: str,
    output: Path,
    drop_worst: float = 0.0,
) -> None:
    """Join machine-translated parts. `drop_worst` is a share of all their pairs."""
    scores = [files[0].with_name(PAIR_SCORES) for files in parts]
    worst = WorstShare(scores, drop_worst, output) if drop_worst else None

    def candidates(statistics: Statistics) -> Iterator[Row]:
        verdicts = iter(worst or ())
        for number, files in enumerate(parts):
            count = 0
            for pair in read_rows(files):
                count += 1
                if next(verdicts, False):
                    statistics.drop("worst-scored", pair)
                elif not pair[0].strip() or not pair[1].strip():
                    statistics.drop("blank", pair)
                else:
                    yield pair
            if worst and count != worst.counts[number]:
                raise MtgraphError(
                    f"{scores[number]} has {worst.counts[number]:,} scores for {count:,} pairs. "
                    "Score that part again."
                )

    firsts, statistics = FirstOccurrences(candidates(Statistics()), output), Statistics()
    pairs = _distinct(candidates(statistics), firsts, statistics)
    pairs = _Reserved(evaluation).remove_from(pairs, statistics)
    remedy = "Check the scores of the model that translated it, and the text that it was given."
    statistics.kept = write_rows(
        pair_files(output, src, trg), _not_empty(pairs, statistics, remedy)
    )
    statistics.publish(output, "Translated corpus")


class _Reserved:
    """Matches a pair with either side in an evaluation set: models run in both directions."""

    def __init__(self, datasets: Sequence[PairFiles]) -> None:
        self._sources, self._targets = set[str](), set[str]()
        self.add(_chain(datasets))

    def add(self, pairs: Iterable[Row]) -> None:
        for source, target in pairs:
            self._sources.add(source)
            self._targets.add(target)

    def remove_from(self, pairs: Iterable[Row], statistics: Statistics) -> Iterator[Row]:
        for pair in pairs:
            if pair[0] in self._sources or pair[1] in self._targets:
                statistics.drop("in-dev-or-test", pair)
            else:
                yield pair


def _chain(datasets: Iterable[Sequence[Path]]) -> Iterator[Row]:
    return itertools.chain.from_iterable(map(read_rows, datasets))


def _distinct(rows: Iterable[Row], firsts: Iterable[int], statistics: Statistics) -> Iterator[Row]:
    for row, first in zip(rows, firsts, strict=False):
        if first:
            yield row
        else:
            statistics.drop("duplicate", row)


def _not_empty(rows: Iterator[Row], statistics: Statistics, remedy: str) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise MtgraphError(f"The merged corpus is empty: {statistics.describe()}. {remedy}")
    return itertools.chain([first], rows)


def _draw(pairs: Iterable[Row], size: int) -> list[Row]:
    """The pairs whose sources hash lowest, one per source: random, yet stable as data is added."""
    heap: list[tuple[int, Row]] = []
    taken = set[int]()
    for pair in pairs:
        rank = -int.from_bytes(digest(pair[0]))
        if rank not in taken and (len(heap) < size or rank > heap[0][0]):
            taken.add(rank)
            (heapq.heappush if len(heap) < size else heapq.heapreplace)(heap, (rank, pair))
    return [pair for _, pair in sorted(heap)]
