"""What back-translation gains on 10,000 Multi30k pairs, given the other 19,000 German lines.

    python benchmarks/backtranslation.py MULTI30K_FOLDER [--workdir DIR]

Both teachers have the same shape and the same number of updates.
"""

import argparse
from pathlib import Path

from runs import finished, print_scores

from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_lines, write_pairs

PAIRS = 10_000
RECIPE = {
    "enc-depth": 2,
    "dec-depth": 2,
    "dim-emb": 128,
    "mini-batch-words": 1000,
    "learn-rate": 0.004,
    "lr-warmup": 300,
    "lr-decay-linear": 0.7,
    "after": "2400u",
    "valid-freq": 400,
}


def main(data: Path, workdir: Path) -> None:
    pairs = list(read_pairs((data / "train.en.gz", data / "train.de.gz")))
    write_pairs(pair_files(workdir, "en", "de"), pairs[:PAIRS])
    write_lines(workdir / "mono.zst", (german for _, german in pairs[PAIRS:]))
    datasets = {
        "train": ["file_corpus.[LANG].zst"],
        "devtest": [f"file_{data}/val.[LANG].gz"],
        "test": [f"file_{data}/test_2016_flickr.[LANG].gz"],
    }
    baseline = {
        "experiment": {"src": "en", "trg": "de", "best-model": "bleu-detok"},
        "datasets": datasets,
        "training": {"teacher": RECIPE},
    }
    backtranslating = baseline | {
        "datasets": datasets | {"mono-trg": ["file_mono.zst"]},
        "training": {"teacher": RECIPE, "backwards": RECIPE | {"after": "1600u"}},
    }
    for name, config in (("Baseline", baseline), ("Back-translation", backtranslating)):
        summary = finished(config, workdir)
        scores = summary.scores["evaluate-teacher-test_2016_flickr-en-de-1"]
        print_scores(name, scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, default=Path("work/backtranslation"))
    arguments = parser.parse_args()
    main(arguments.data.absolute(), arguments.workdir.absolute())
