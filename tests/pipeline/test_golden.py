"""Each step's results on seeded input, tied to the step's version.

If one of these fails, the step's results have changed. Raise its version in mtgraph/steps.py, so
that cached results are made again, and record the new version and result here.
"""

import hashlib
import json
import re
import shutil

import numpy as np
import pytest

from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.steps.main import main
from mtgraph.pipeline.vocab.vocabulary import Vocabulary
from mtgraph.steps import STEPS
from support import toy
from support.commands import arrays, validations

# Some figures are loose, because float sums differ between processors.
GOLDEN = {
    "import-files": (2, "79b345ca95f9"),
    "import-gettext": (2, "ab212e7be03e"),
    "augment": (2, "ee82fe64a02d"),
    "clean-corpus": (3, "33069d8bb5ae"),
    "clean-mono": (2, "e81b6fa46a61"),
    "merge-corpus": (2, "4a012fa3db6c"),
    "merge-devset": (1, "efe575552520"),
    "merge-mono": (1, "a9ae6748f13f"),
    "merge-synthetic": (2, 443),
    "build-vocab": (3, "5c6688b8a006"),
    "import-vocab": (1, "efced1d9b398"),
    "preprocess": (2, "89654fa8dee8"),
    "train": (3, ("813b8351db5f", pytest.approx(1.79, abs=0.02))),
    "republish": (2, "c38c23ecfdbe"),
    "translate": (2, "3d3450772e04"),
    "score": (2, pytest.approx(-1.70, abs=0.02)),
    "quantize": (2, ("a2980de60094", 127)),
    "evaluate": (2, "cfac7f4138b5"),
    "compare": (2, (11.77, 0.049)),
    "export": (2, "9daa47c39c26"),
    "release": (2, "084850b0f4a1"),
    "pretrain": (2, ("0a4535e93c32", pytest.approx(3.48, abs=0.02))),
    "sample": (2, "abfbeb09b502"),
    "select": (3, "813190c8b5a2"),
}


def short_hash(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def text_of(folder):
    return short_hash(
        [(path.name, list(read_lines(path))) for path in sorted(folder.glob("*.zst"))]
    )


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def settings_of(model):
    return short_hash(re.findall(r"\[config\] .*", (model / "train.log").read_text()))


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
    republished = step("republish", "republished", pretrained=trained, weights="model.npz")
    evaluated = step("evaluate", "evaluated", model=models["joint"], test=dev)
    report = json.loads((evaluated / "metrics.json").read_text())
    exported = step("export", "exported", model=trained)
    assert arrays(exported / "model.npz") == arrays(trained / "final.model.npz.best-chrf.npz")
    assert report["chrf"] > 80
    augmented = step("augment", "augmented", corpus=dev, modifier="mix")
    mono = step("clean-mono", "mono/1", trg="en", corpus=imported, max_sentences=100)
    text = step("merge-mono", "text", trg="en", text=root / "mono", max_sentences=50)
    devset = step("merge-devset", "devset", devtest=root / "train", max_sentences=20)
    spm = vocabulary / "vocab.spm"
    copied = step("import-vocab", "copied", source=spm, target=spm, split=True)
    translated = step("translate", "translated", model=models["joint"], corpus=text, chunks=2)
    scored = step("score", "scored/1", model=trained, corpus=cleaned)
    mean_score = np.mean([float(line) for line in read_lines(scored / "scores.zst")])
    synthetic = step("merge-synthetic", "synthetic", parts=root / "scored", drop_worst=0.25)
    quantized = step("quantize", "quantized", model=trained, format="marian")
    levels = np.load(quantized / "model.npz")["Wemb"]
    for number, pair in enumerate((("de", "en"), ("de", "de")), 1):
        (root / "systems" / str(number)).mkdir(parents=True)
        lines = [list(read_lines(dev / f"corpus.{language}.zst")) for language in pair]
        mixed = "".join(f"{lines[n % 9 == 0][n]}\n" for n in range(len(lines[0])))
        (root / "systems" / str(number) / "translations.txt").write_text(mixed, encoding="utf-8")
    compared = step("compare", "compared", test=dev, systems=root / "systems", names="a,b")
    (difference,) = json.loads((compared / "comparison.json").read_text())["pairs"]
    rules = {"rules": "[[0, [1, 2]]]", "sample": 700}
    sampled = step(
        "preprocess", "sampled", corpus=merged, distribution=merged, vocabulary=vocabulary, **rules
    )
    released = step("release", "released", model=trained, optimization_level=0)
    pretrained = step("pretrain", "pretrained", **inputs, after="6u", precision="float32")
    samples = step("sample", "samples", model=models["joint"], text="cat sees dog", top_k=1)
    pool = dev / "corpus.en.zst"
    selected = step("select", "selected", pool=pool, strategy="random", words=30)
    signatures = [text.rpartition("|version")[0] for text in report["signatures"].values()]
    return {
        "import-files": text_of(imported),
        "import-gettext": text_of(catalogs),
        "clean-corpus": text_of(cleaned),
        "merge-corpus": text_of(merged),
        "build-vocab": Vocabulary(vocabulary / "vocab.spm").fingerprint[:12],
        "train": (settings_of(trained), validations(trained, "ce-mean-words")[12]),
        "pretrain": (settings_of(pretrained), validations(pretrained, "ce-mean-words")[6]),
        "sample": short_hash(list(read_lines(samples / "samples.txt"))),
        "select": short_hash(list(read_lines(selected / "selection.tsv"))),
        "augment": text_of(augmented),
        "preprocess": text_of(sampled),
        "release": short_hash([names_in(released), (released / "options.json").read_text()]),
        "clean-mono": text_of(mono),
        "merge-mono": text_of(text),
        "merge-devset": text_of(devset),
        "import-vocab": short_hash(names_in(copied)),
        "translate": short_hash(list(read_lines(translated / "corpus.en.zst"))),
        "score": float(mean_score),
        "merge-synthetic": json.loads((synthetic / "statistics.json").read_text())["kept"],
        "quantize": (
            short_hash(names_in(quantized)),
            round(float(np.abs(levels).max() / np.diff(np.unique(levels)).min())),
        ),
        "compare": (round(difference["bleu"]["difference"], 3), round(difference["bleu"]["p"], 3)),
        "republish": short_hash(names_in(republished)),
        "evaluate": short_hash([signatures, [sample["source"] for sample in report["samples"]]]),
        "export": short_hash(
            [names_in(exported), (exported / "model.npz.decoder.yml").read_text()]
        ),
    }


@pytest.mark.parametrize("name", GOLDEN)
def test_a_step_gives_the_results_of_its_version(results, name):
    assert (STEPS[name].version, results[name]) == GOLDEN[name]


def test_a_step_refuses_a_task_of_another_version(tmp_path, capsys):
    words = ["build-vocab", "--src=en", "--trg=de", f"--output={tmp_path}", "--corpus=x"]
    assert main([*words, "--step-version=99"]) == 1
    assert "needs version 99" in capsys.readouterr().out
