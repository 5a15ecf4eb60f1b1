"""Each step's results on seeded input, tied to the step's version.

If one of these fails, the step's results have changed. Raise its version in spec/steps.py, so that
cached results are made again, and record the new version and result here.
"""

import hashlib
import json
import re
import shutil

import pytest

from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.spec.steps import STEP_VERSIONS
from mtgraph.pipeline.steps.main import main
from mtgraph.pipeline.vocab.vocabulary import Vocabulary
from support import toy
from support.commands import arrays, validations

GOLDEN = {
    "import-files": (1, "79b345ca95f9"),
    "import-gettext": (1, "bacd230732fb"),
    "clean-corpus": (1, "33069d8bb5ae"),
    "merge-corpus": (1, "e840dc0fda09"),
    "build-vocab": (1, "b97bb52bfc11"),
    # Loosely, because float sums differ between processors.
    "train": (1, ("e2bb872db9b3", pytest.approx(2.73, abs=0.01))),
    "republish": (1, "2b7f4fbb5aac"),
    "evaluate": (1, "c923e99e6e58"),
    "export": (1, "2818db09c7e3"),
}


def short_hash(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def text_of(folder):
    return short_hash(
        [(path.name, list(read_lines(path))) for path in sorted(folder.glob("*.zst"))]
    )


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def results(tmp_path_factory, models):
    root = tmp_path_factory.mktemp("golden")

    def step(name, folder, trg="de", **options):
        words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        assert main([name, "--src=en", f"--trg={trg}", f"--output={root / folder}", *words]) == 0
        return root / folder

    source, target = toy.write_corpus(root / "raw", 600)
    for path, odd in ((source, " a\tb \n\nx\n12\n"), (target, f"c\u2028d\ny\n{'z' * 50}\nzwölf\n")):
        path.write_text(path.read_text(encoding="utf-8") + odd, encoding="utf-8")
    imported = step("import-files", "imported", source=source, target=target)
    catalogs = step("import-gettext", "po", trg="fr", package="plone.app.locales==7.0.4")
    cleaned = step("clean-corpus", "train/1", corpus=imported)
    merged = step("merge-corpus", "merged", train=root / "train")
    vocabulary = step("build-vocab", "vocabulary", corpus=merged)
    dev = root / "dev"
    dev.mkdir()
    for language in ("en", "de"):
        shutil.copy(merged / f"devset.{language}.zst", dev / f"corpus.{language}.zst")
    inputs = {"corpus": merged, "devset": dev, "vocabulary": vocabulary}
    trained = step("train", "trained", **inputs, after="12u", precision="float32")
    settings = re.findall(r"\[config\] .*", (trained / "train.log").read_text())
    republished = step("republish", "republished", pretrained=trained, weights="model.npz")
    evaluated = step("evaluate", "evaluated", model=models["joint"], test=dev)
    report = json.loads((evaluated / "metrics.json").read_text())
    exported = step("export", "exported", model=trained)
    assert arrays(exported / "model.npz") == arrays(trained / "final.model.npz.best-chrf.npz")
    assert report["chrf"] > 80
    signatures = [text.rpartition("|version")[0] for text in report["signatures"].values()]
    return {
        "import-files": text_of(imported),
        "import-gettext": text_of(catalogs),
        "clean-corpus": text_of(cleaned),
        "merge-corpus": text_of(merged),
        "build-vocab": Vocabulary(vocabulary / "vocab.spm").fingerprint[:12],
        "train": (short_hash(settings), validations(trained, "ce-mean-words")[12]),
        "republish": short_hash(names_in(republished)),
        "evaluate": short_hash([signatures, [sample["source"] for sample in report["samples"]]]),
        "export": short_hash(
            [names_in(exported), (exported / "model.npz.decoder.yml").read_text()]
        ),
    }


@pytest.mark.parametrize("name", STEP_VERSIONS)
def test_a_step_gives_the_results_of_its_version(results, name):
    assert (STEP_VERSIONS[name], results[name]) == GOLDEN[name]


def test_a_step_refuses_a_task_of_another_version(tmp_path, capsys):
    words = ["build-vocab", "--src=en", "--trg=de", f"--output={tmp_path}", "--corpus=x"]
    assert main([*words, "--step-version=99"]) == 1
    assert "needs version 99" in capsys.readouterr().out
