"""What pre-training gains on 3,000 Multi30k pairs, given the other lines as unaligned text.

    python benchmarks/pretraining.py MULTI30K_FOLDER [--workdir DIR] [--test val]

Both teachers have the same vocabulary, shape, schedule and number of updates.
"""

import argparse
import random
from pathlib import Path

from runs import finished, print_scores

from mtgraph import api
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_lines, write_pairs

PAIRS = 3000
SCHEDULE = {"mini-batch-words": 800, "learn-rate": 0.003, "lr-warmup": 200, "lr-decay-linear": 0.7}
SHAPE = {"enc-depth": 2, "dec-depth": 2, "dim-emb": 128}
TEACHER = SHAPE | SCHEDULE | {"after": "1200u", "transformer-dropout": 0.2, "valid-freq": 300}
PRETRAINING = SCHEDULE | {"after": "3000u", "transformer-dropout": 0.05, "valid-freq": 500}


def main(data: Path, workdir: Path, test: str) -> None:
    pairs = list(read_pairs((data / "train.en.gz", data / "train.de.gz")))
    write_pairs(pair_files(workdir, "en", "de"), pairs[:PAIRS])
    for seed, side in enumerate(("src", "trg")):
        lines = [pair[seed] for pair in pairs[PAIRS:]]
        random.Random(seed).shuffle(lines)
        write_lines(workdir / f"mono-{side}.zst", lines)
    datasets = {
        "train": ["file_corpus.[LANG].zst"],
        "devtest": [f"file_{data}/val.[LANG].gz"],
        "test": [f"file_{data}/{test}.[LANG].gz"],
    }
    experiment = {"src": "en", "trg": "de", "back-translate": False}
    common = {"experiment": experiment, "training": {"teacher": TEACHER}}

    def run(name: str, config: dict) -> api.RunSummary:
        summary = finished(common | config, workdir)
        (scores,) = summary.scores.values()
        print_scores(name, scores)
        return summary

    mono = {role: [f"file_{role}.zst"] for role in ("mono-src", "mono-trg")}
    summary = run("With", {"datasets": datasets | mono, "pretraining": PRETRAINING})
    vocabulary = str(summary.tasks["build-vocab-en-de"].artifacts / "vocab.spm")
    prepared = {"vocabulary": {"src": vocabulary, "trg": vocabulary}}
    run("Without", {"datasets": datasets, "prepared": prepared})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, default=Path("work/pretraining"))
    parser.add_argument("--test", default="test_2016_flickr", help="choose settings on val")
    arguments = parser.parse_args()
    main(arguments.data.absolute(), arguments.workdir.absolute(), arguments.test)
