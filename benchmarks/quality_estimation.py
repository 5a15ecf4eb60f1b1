"""Train an estimator on one language pair of MLQE-PE with the default settings, and score it.

python benchmarks/quality_estimation.py train MLQE_PE ro-en WORK [--own-predictor] [OPTION...]
python benchmarks/quality_estimation.py failures ESTIMATOR SOURCES REFERENCES
python benchmarks/quality_estimation.py random MLQE_PE ro-en WORK

`train` reports on the dev set, which nothing else sees; the option `--encoder` names another
encoder. `failures` counts how often a copy of the source, and an empty line, score below the
reference. `random` jackknifes shuffled labels.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from mtgraph.contract.artifacts import SCRATCH_FOLDER
from mtgraph.pipeline.io.corpus import read_pairs
from mtgraph.pipeline.quality.estimation.evaluation import flattened
from mtgraph.pipeline.quality.estimation.rows import Rows
from mtgraph.settings.estimation import DA, DEFAULT_FOLDS, QUALITY_METRICS, SENTENCE

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FAILURE_LINES = 500
RANDOM_ROWS = 2000


def step(name: str, pair: str, output: Path, *options: object) -> Path:
    src, trg = pair.split("-")
    words = [name, "--src", src, "--trg", trg, "--output", output, *options]
    wall, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-m", "mtgraph.pipeline", *map(str, words)], check=True)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{name}: {time.perf_counter() - wall:.0f} s, {cpu:.0f} CPU seconds", flush=True)
    return output


def rows(data: Path, pair: str, part: str, work: Path) -> Path:
    kinds = ("post-editing", "direct-assessments")
    archives = (f"--archive={data / kind / f'{pair}-{part}.tar.gz'}" for kind in kinds)
    return step("qe-data", pair, work / part, *archives)


def report(pair: str, work: Path, *options: object) -> None:
    scored = step("qe-evaluate", pair, work / "scored", *options)
    for name, value in flattened(json.loads((scored / QUALITY_METRICS).read_text())).items():
        print(f"{name}: {value:.4f}")


def train(data: Path, pair: str, work: Path, own_predictor: bool, options: list[str]) -> None:
    training, dev = (rows(data, pair, part, work) for part in ("train", "dev"))
    base = ["--encoder", ENCODER]
    if own_predictor:
        base = ["--predictor", step("qe-predictor", pair, work / "predictor", "--rows", training)]
    model = step("qe-train", pair, work / "model", "--rows", training, *base, *options)
    found = step("qe-predict", pair, work / "predicted", "--estimator", model, "--rows", dev)
    report(pair, work, "--predictions", found, "--rows", dev)


def failures(model: Path, sources: Path, references: Path) -> None:
    from mtgraph.pipeline.quality.estimation.storage import load_estimator

    estimator = load_estimator(model)
    pairs = random.Random(1).sample(list(read_pairs((sources, references))), FAILURE_LINES)
    good = estimator.estimate(pairs)
    for name, spoil in (("copy", str), ("empty", lambda _: "")):
        bad = estimator.estimate([(source, spoil(source)) for source, _ in pairs])
        below = sum(b.quality < g.quality for b, g in zip(bad, good, strict=True))
        print(f"{name}: below the reference on {below} of {len(pairs)} lines")


def random_labels(data: Path, pair: str, work: Path) -> None:
    real = Rows.load(rows(data, pair, "train", work)).take(range(RANDOM_ROWS))
    shuffled = work / "shuffled"
    scores = random.Random(1).sample(real.labels[SENTENCE], len(real))
    Rows(real.pairs, {SENTENCE: scores}, DA).save(shuffled)
    small = ["--depth=1", "--dim-emb=32", "--spm-vocab-size=1000", "--after=1e"]
    predictor = step("qe-predictor", pair, work / "predictor", "--rows", shuffled, *small)
    options = ["--rows", shuffled, "--predictor", predictor, "--hidden-size=32"]
    for fold in range(1, DEFAULT_FOLDS + 1):
        folder = work / "folds" / str(fold)
        step("qe-train", pair, folder, *options, "--fold", fold, "--folds", DEFAULT_FOLDS)
    (work / "folds" / SCRATCH_FOLDER).rmdir()
    merged = step("qe-merge", pair, work / "merged", "--folds", work / "folds")
    report(pair, work, "--predictions", merged, "--part=train", "--rows", shuffled)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("train", "failures", "random"))
    parser.add_argument("words", nargs=3)
    parser.add_argument("--own-predictor", action="store_true")
    arguments, others = parser.parse_known_args()
    first, second, third = arguments.words
    if arguments.what == "train":
        train(Path(first), second, Path(third), arguments.own_predictor, others)
    elif arguments.what == "failures":
        failures(Path(first), Path(second), Path(third))
    else:
        random_labels(Path(first), second, Path(third))
