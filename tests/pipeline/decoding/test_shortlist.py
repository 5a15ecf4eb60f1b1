"""Lexical shortlists: building one, and decoding with it in PyTorch, CTranslate2 and Marian."""

import dataclasses
import gzip
import importlib.util
import random

import pytest

from mtgraph import api
from mtgraph.contract.artifacts import COMPILED_SHORTLIST, SHORTLIST
from mtgraph.contract.errors import MtgraphError, UsageError
from mtgraph.pipeline.decoding.loading import open_translator
from mtgraph.pipeline.folders.directory import open_model
from mtgraph.pipeline.folders.shortlist import Shortlist
from mtgraph.pipeline.folders.writing import adopt
from mtgraph.pipeline.steps.main import main
from support import graphs, schemas, toy
from support.commands import needs_shared
from support.in_process import steps_in_process
from support.marian import SOURCES, agreement, marian_translations, needs_marian

needs_eflomal = pytest.mark.skipif(
    not importlib.util.find_spec("eflomal"), reason="the `shortlist` extra is not installed"
)


def step(name, output, expect=0, **options):
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main([name, "--src=en", "--trg=de", f"--output={output}", *words]) == expect
    return output


def corpus(folder, count=600):
    for path in toy.write_corpus(folder / "corpus", count):
        path.rename(path.with_name(f"{path.name}.zst"))
    return folder


def exported(model, shortlist, folder, form="marian"):
    shortlist.write(folder / "list" / SHORTLIST)
    if form == "ctranslate2":
        model = step("quantize", folder / "quantized", model=model, format=form)
    return step("export", folder / "export", model=model, shortlist=folder / "list")


def without(model, word):
    """A shortlist that allows every word's pieces, but for the last of this one."""
    vocabularies = open_model(model).vocabularies
    barred = vocabularies.target.encode([word])[0][-2]
    always = set().union(*vocabularies.target.encode(toy.TARGET_WORDS)) - {barred}
    # Marian would fill the list up to a multiple of 8 itself, maybe with the barred piece.
    spare = sorted(set(range(len(vocabularies.target))) - always - {barred})
    always.update(spare[: -len(always) % 8])
    return Shortlist(vocabularies, {vocabularies.source.eos_id: dict.fromkeys(always, 1.0)})


@needs_eflomal
@pytest.mark.parametrize("kind", ["joint", "split"])
def test_each_word_gets_its_translation_and_little_else(models, kind, tmp_path):
    options = {"model": models[kind], "corpus": corpus(tmp_path), "frequent": 0, "best": 8}
    built = step("build-shortlist", tmp_path / "built", **options)
    vocabularies = open_model(models[kind]).vocabularies
    shortlist = Shortlist.read(built / SHORTLIST, vocabularies)
    for source, target in zip(toy.SOURCE_WORDS, toy.TARGET_WORDS, strict=True):
        (ids,), (wanted,) = (
            vocabularies.source.encode([source]),
            vocabularies.target.encode([target]),
        )
        assert set(wanted) <= set(shortlist.allowed(ids))
    assert max(map(len, shortlist.candidates.values())) <= 8 + 1
    assert list(shortlist.candidates[vocabularies.source.eos_id]) == [vocabularies.target.eos_id]
    if kind == "joint":
        assert all(token in row for token, row in shortlist.candidates.items())
        assert len(shortlist.candidates) == len(vocabularies.source)


@needs_eflomal
def test_a_corpus_with_nothing_to_align_is_refused(models, tmp_path, capsys):
    for language in ("en", "de"):
        (tmp_path / f"corpus.{language}.zst").write_text("cat " * 2000 + "\n")
    step("build-shortlist", tmp_path / "built", expect=1, model=models["joint"], corpus=tmp_path)
    assert "no pair of 1 to" in capsys.readouterr().out


@pytest.mark.parametrize("form", ["marian", "ctranslate2"])
def test_an_export_never_writes_what_its_shortlist_lacks(models, form, tmp_path):
    lines = ["cat sees dog", "bird likes red fish"]
    assert "Hund" in next(api.translate(models["split"], lines))
    export = exported(models["split"], without(models["split"], "Hund"), tmp_path, form)
    adopt(export, None, tmp_path / "adopted", None)
    for folder in (export, tmp_path / "adopted"):
        barred, untouched = api.translate(folder, lines)
        assert "Hund" not in barred
        assert untouched == "Vogel mag rot Fisch"
        translator = open_translator([folder], {})
        forced = translator.search(translator.read(lines[0], "Hund").sentences)[0][0]
        assert translator.vocabularies.target.decode(forced.tokens).startswith("Hund")


def test_a_translation_keeps_to_its_own_candidates_in_any_batch(models):
    from mtgraph.pipeline.decoding.translator import Translator

    model, draw = open_model(models["split"]), random.Random(3)
    sources, targets = map(range, model.vocabularies.sizes)
    rows = {token: dict.fromkeys(draw.sample(targets, 2), 0.5) for token in sources}
    shortlist = Shortlist(model.vocabularies, rows)
    translator = Translator.of([dataclasses.replace(model, shortlist=shortlist)], model.decoding)
    lines = SOURCES[:30]
    sentences = [translator.read(line).sentences[0] for line in lines]
    for sentence, found in zip(sentences, translator.search(sentences), strict=True):
        assert all(set(each.tokens) <= set(shortlist.allowed(sentence.source)) for each in found)
    assert translator.translate(lines) == [translator.translate([line])[0] for line in lines]


@needs_marian
def test_marian_reads_the_shortlist_as_we_do(models, tmp_path):
    export = exported(models["split"], without(models["split"], "Hund"), tmp_path)
    ours = list(api.translate(export, SOURCES, beam_size=1))
    theirs = marian_translations(export / "model.npz.decoder.yml", "--beam-size", 1)
    assert agreement(ours, theirs) >= 0.99
    assert agreement(ours, list(api.translate(models["split"], SOURCES, beam_size=1))) < 0.9


@pytest.mark.parametrize(
    "content, complaint",
    [
        (b"not gzip", "line 1"),
        (
            gzip.compress(b"</s> </s> 1\nno-such-piece </s> 1\n", mtime=0),
            "line 2.*no piece 'no-such-piece'",
        ),
        (gzip.compress(b"</s> </s>\n", mtime=0), "line 1"),
        (gzip.compress(b"</s> </s> 1\n" * 50, mtime=0)[:-12], "line"),
    ],
)
def test_a_damaged_shortlist_is_named(models, tmp_path, content, complaint):
    (tmp_path / SHORTLIST).write_bytes(content)
    with pytest.raises(MtgraphError, match=complaint):
        open_model(models["joint"]).with_shortlist(tmp_path)


def test_only_the_final_model_gets_one_and_no_training_reruns():
    before, after = (graphs.graph(graphs.STUDENT, **more) for more in ({}, {"shortlist": {}}))
    assert graphs.rerun(before, after) == {"build-shortlist", "export", "evaluate", "compare"}
    assert after["build-shortlist-student-en-de"].dependencies.keys() == {
        *("merge-translated", "train-student")
    }
    assert "build-shortlist" not in after["export-teacher-en-de-1"].dependencies
    assert len(after) == len(before) + 2


def test_a_shortlist_needs_a_corpus():
    datasets = {"test": graphs.DATASETS["test"]}
    with pytest.raises(UsageError, match="needs a corpus to align"):
        graphs.graph(graphs.model("teacher"), datasets, shortlist={})


@needs_eflomal
@pytest.mark.parametrize("level", [0, 1])
def test_a_run_scores_and_releases_the_model_with_its_shortlist(models, tmp_path, level):
    experiment = toy.pretrained(models["split"], "use", evaluate=True)
    sections = {"shortlist": {"frequent": 0}, "release": {"optimization-level": level}}
    with steps_in_process():
        summary = api.run(toy.write_config(tmp_path, experiment, **sections), tmp_path / "work")
    assert summary.succeeded, [task.error for task in summary.tasks.values() if task.error]
    assert (summary.model / (COMPILED_SHORTLIST if level else SHORTLIST)).is_file()
    scores = {label.split("-")[1]: each["chrf"] for label, each in summary.scores.items()}
    assert scores["shortlisted"] > max(80, scores["teacher"] - 1)
    assert list(api.translate(summary.model, ["cat sees dog"])) == ["Katze sieht Hund"]


@needs_shared
@pytest.mark.parametrize("student", [{}, graphs.STUDENT, {"student-model": "shallow"}])
def test_every_definition_is_valid(student):
    tasks = graphs.graph(student | {"teacher-ensemble": 2}, shortlist={}, release={}).values()
    assert "build-shortlist" in {task.kind for task in tasks}
    for task in tasks:
        schemas.validate_definition(schemas.resolved(task.to_json()))
