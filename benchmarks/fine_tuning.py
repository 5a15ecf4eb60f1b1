"""What the model of configs/multi30k.yml gains and forgets when it is tuned on software catalogs.

python benchmarks/fine_tuning.py MODEL MULTI30K_FOLDER [--workdir DIR]
"""

import argparse
from pathlib import Path

from runs import finished

from mtgraph import api
from mtgraph.contract.artifacts import DEVSET, HELD_OUT_TEST
from mtgraph.pipeline.evaluation.metrics import score
from mtgraph.pipeline.io.corpus import PairFiles, pair_files, read_pairs

CATALOGS = ["gettext_django", "gettext_sphinx", "gettext_plone.app.locales"]


def tune(model: Path, settings: dict[str, float], workdir: Path) -> dict[str, Path]:
    """Each kind's artifacts."""
    parent = {"train-teacher": {"urls": [str(model)], "mode": "init"}}
    config = {
        "experiment": {"src": "en", "trg": "de", "pretrained-models": parent},
        "datasets": {"train": CATALOGS},
        "training": {"teacher": settings},
        "target-stage": "train-teacher",
    }
    summary = finished(config, workdir, Path.cwd())
    return {task.kind: task.artifacts for task in summary.tasks.values()}


def bleu(model: Path, files: PairFiles) -> float:
    sources, references = zip(*read_pairs(files), strict=True)
    return score(api.load_translator(model, beam_size=4).translate(sources), references, "de").bleu


def main(model: Path, data: Path, workdir: Path) -> None:
    plain, default = (tune(model, settings, workdir) for settings in ({"replay": 0}, {}))
    models = model, plain["train-teacher"], default["train-teacher"]
    for captions, catalogs in (("val", DEVSET), ("test_2016_flickr", HELD_OUT_TEST)):
        old, new = (
            [bleu(each, files) for each in models]
            for files in (
                (data / f"{captions}.en.gz", data / f"{captions}.de.gz"),
                pair_files(plain["merge-corpus"], "en", "de", catalogs),
            )
        )
        print(f"BLEU on {captions}, and on the catalogs' {catalogs}")
        for name, kept, learnt in zip(("Parent", "replay: 0", "Default"), old, new, strict=True):
            shares = f"{kept / old[0]:.0%} kept, {(learnt - new[0]) / (new[1] - new[0]):.0%} gained"
            print(f"  {name}: {kept:.1f} and {learnt:.1f}; {shares}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, default=Path("work/fine-tuning"))
    given = parser.parse_args()
    main(given.model.absolute(), given.data.absolute(), given.workdir.absolute())
