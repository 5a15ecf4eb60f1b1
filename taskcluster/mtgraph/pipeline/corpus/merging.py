"""Join datasets into corpora that repeat no line, and share none with the dev and test sets."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtgraph.contract.artifacts import DEVSET, HELD_OUT_TEST, PAIR_SCORES, mono_file
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.corpus.held_out import Reserved, Split, draw
from mtgraph.pipeline.corpus.statistics import Statistics
from mtgraph.pipeline.corpus.subsets import FirstOccurrences, WorstShare, choose, write_capped
from mtgraph.pipeline.io.corpus import PairFiles, Row, pair_files, read_rows, write_rows
from mtgraph.pipeline.io.logs import log

_HELD_OUT_SHARE = 0.05
_MOST_HELD_OUT = 1000


def merge(
    train: Sequence[PairFiles],
    devtest: Sequence[PairFiles],
    test: Sequence[PairFiles],
    src: str,
    trg: str,
    output: Path,
    cap: int = 0,
    parents: Sequence[Path] = (),
) -> list[int]:
    """Without devtest or test datasets, those sets are held out of `train`.

    `parents` are folders with the splits of pretrained models.
    Returns how many pairs each training dataset gave.
    """
    if devtest:
        _check_devtest(devtest)
    for number, files in enumerate(test, 1):
        if not any(read_rows(files)):  # Better now than after the training.
            raise MtgraphError(f"Test dataset {number} holds no pairs. Fill it, or leave it out.")
    output.mkdir(parents=True, exist_ok=True)
    firsts, reserved = FirstOccurrences(_chain(train), output), Reserved(_chain([*devtest, *test]))

    missing = [name for name, given in ((DEVSET, devtest), (HELD_OUT_TEST, test)) if not given]
    size = min(_MOST_HELD_OUT, max(1, round(_HELD_OUT_SHARE * firsts.distinct)))
    candidates = reserved.remove_from(_chain(train), Statistics())
    drawn = draw(candidates, missing, size, Split.read(parents)) if missing else {}
    for name, rows in drawn.items():
        reserved.add(rows)
        write_rows(pair_files(output, src, trg, name), rows)
        log.info(f"Held {len(rows):,} pairs out of the training data as the {name}")

    statistics, verdicts, counts = Statistics(), iter(firsts), list[int]()
    distinct = (_distinct(read_rows(files), verdicts, statistics) for files in train)
    pairs = _unreserved(distinct, reserved, statistics, counts)
    remedy = "Add training data that passes cleaning and is not in the devtest or test sets."
    _publish(pair_files(output, src, trg), pairs, statistics, "Training corpus", remedy, cap)
    held_out = itertools.chain.from_iterable(drawn.values())
    Split.of(read_rows(pair_files(output, src, trg)[:1]), held_out).write(output)
    if statistics.kept == sum(counts):
        return counts
    chosen = choose(cap, sum(counts))
    return [sum(itertools.islice(chosen, count)) for count in counts]


def merge_devset(
    devtest: Sequence[PairFiles], src: str, trg: str, output: Path, cap: int = 0
) -> None:
    _check_devtest(devtest)
    statistics = Statistics()
    write_capped(pair_files(output, src, trg, DEVSET), _chain(devtest), cap, statistics)
    statistics.publish(output, "Development set")


def merge_mono(texts: Sequence[Path], language: str, output: Path, cap: int = 0) -> None:
    datasets, statistics = [(path,) for path in texts], Statistics("lines")
    lines = _distinct(_chain(datasets), FirstOccurrences(_chain(datasets), output), statistics)
    remedy = f"Add {language} text that passes cleaning, or leave these monolingual datasets out."
    files = [output / mono_file(language)]
    _publish(files, lines, statistics, f"Monolingual {language} text", remedy, cap)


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
    pairs = Reserved(_chain(evaluation)).remove_from(pairs, statistics)
    remedy = "Check the scores of the model that translated it, and the text that it was given."
    _publish(pair_files(output, src, trg), pairs, statistics, "Translated corpus", remedy)


def without_reserved(
    sample: Sequence[Path], sizes: Sequence[int], evaluation: Sequence[PairFiles], output: Path
) -> list[int]:
    """Copy a sample whose datasets follow each other. Returns how many pairs each has left."""
    rows, statistics, counts = read_rows(sample), Statistics(), list[int]()
    datasets = (itertools.islice(rows, size) for size in sizes)
    pairs = _unreserved(datasets, Reserved(_chain(evaluation)), statistics, counts)
    remedy = "Give dev and test sets that are not the stored sample's own data."
    _publish([output / path.name for path in sample], pairs, statistics, "Stored sample", remedy)
    return counts


def _check_devtest(devtest: Sequence[PairFiles]) -> None:
    if not any(_chain(devtest)):
        raise MtgraphError("The devtest datasets hold no pairs. Fill them, or leave devtest out.")


def _chain(datasets: Iterable[Sequence[Path]]) -> Iterator[Row]:
    return itertools.chain.from_iterable(map(read_rows, datasets))


def _distinct(rows: Iterable[Row], firsts: Iterable[int], statistics: Statistics) -> Iterator[Row]:
    for row, first in zip(rows, firsts, strict=False):
        if first:
            yield row
        else:
            statistics.drop("duplicate", row)


def _unreserved(
    datasets: Iterable[Iterable[Row]], reserved: Reserved, statistics: Statistics, counts: list[int]
) -> Iterator[Row]:
    """`counts` is filled with how many pairs each dataset keeps."""
    for rows in datasets:
        counts.append(0)
        for row in reserved.remove_from(rows, statistics):
            counts[-1] += 1
            yield row


def _publish(
    files: Sequence[Path],
    rows: Iterator[Row],
    statistics: Statistics,
    subject: str,
    remedy: str,
    cap: int = 0,
) -> None:
    if (first := next(rows, None)) is None:
        raise MtgraphError(f"The merged corpus is empty: {statistics.describe()}. {remedy}")
    write_capped(files, itertools.chain([first], rows), cap, statistics)
    statistics.publish(files[0].parent, subject)
