"""A model of transformers teaches a student through the graph, on Multi30k's English lines.

    python benchmarks/foreign_teachers.py MULTI30K_FOLDER MODEL [--lines N] [--updates N]

The student sees no human translation, but for those that its vocabulary is built from. With
`--updates 0` the teacher only translates, and however badly.
"""

import argparse
import itertools
import json
from pathlib import Path

from runs import finished

from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_pairs

STUDENT = {
    "enc-depth": 2,
    "dec-depth": 1,
    "dim-emb": 128,
    "mini-batch-words": 1000,
    "learn-rate": 0.004,
    "lr-decay-linear": 0.7,
    "valid-freq": 500,
}


def main(data: Path, model: str, lines: int, updates: int, workdir: Path) -> None:
    pairs = read_pairs((data / "train.en.gz", data / "train.de.gz"))
    write_pairs(pair_files(workdir, "en", "de"), itertools.islice(pairs, lines))
    teacher = {"urls": [model], "type": "transformers", "mode": "use", "evaluate": True}
    if not updates:
        teacher["max-rejected"] = 1
    config = {
        "experiment": {
            "src": "en",
            "trg": "de",
            "student-model": "shallow",
            "pretrained-models": {"train-teacher": teacher},
        },
        "datasets": {
            "train": ["file_corpus.[LANG].zst"],
            "devtest": [f"file_{data}/val.[LANG].gz"],
            "test": [f"file_{data}/test_2016_flickr.[LANG].gz"],
        },
        "training": {"student": STUDENT | {"after": f"{updates}u"}},
        "decoding": {"teacher": {"beam-size": 1}},
        "distillation": {"drop-worst": 0},
        "target-stage": "all" if updates else "translate-corpus",
    }
    summary = finished(config, workdir)
    found = summary.tasks["translate-corpus-en-de-1"].artifacts / "statistics.json"
    statistics = json.loads(found.read_bytes())
    dropped = {reason: each["count"] for reason, each in statistics["dropped"].items()}
    print(f"Kept {statistics['kept']:,} of {statistics['read']:,} translations; dropped {dropped}")
    for label, scores in summary.scores.items():
        print(f"{label}: {scores['bleu']:.2f} BLEU, {scores['chrf']:.2f} chrF")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--lines", type=int, default=29_000)
    parser.add_argument("--updates", type=int, default=3000)
    parser.add_argument("--workdir", type=Path, default=Path("work/foreign-teachers"))
    given = parser.parse_args()
    main(given.data.absolute(), given.model, given.lines, given.updates, given.workdir.absolute())
