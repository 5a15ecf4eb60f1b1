"""The graphs of sweeps, and of fine-tunings that score their parents."""

import json
from collections import Counter

import pytest

from mtgraph import api
from mtgraph.config import TrainingConfig
from support import toy
from support.graphs import DATASETS, SITE, STUDENT, graph, model, words

RATE = "training.teacher.learn-rate"
RATES = {RATE: [0.001, "2e-3", 0.004]}


def tuned(mode="init", **entry):
    return toy.pretrained(f"{SITE}/model", mode, **entry)


def of_kind(tasks, kind):
    return sorted(label for label, task in tasks.items() if task.kind == kind)


def ranked(tasks):
    """By mounted folder, the task that the ranking reads."""
    rank = tasks["rank-en-de"]
    return {
        mount["file"].removeprefix("inputs/").rpartition("/")[0]: rank.dependencies[
            mount["content"]["taskId"]["task-reference"].strip("<>")
        ]
        for mount in rank.task["payload"]["mounts"]
    }


def test_each_variant_has_the_tasks_that_it_would_have_alone():
    tasks = graph(sweep=RATES)
    counts = Counter(task.kind for task in tasks.values())
    assert (counts["clean-corpus"], counts["build-vocab"], counts["train-teacher"]) == (1, 1, 3)
    for rate in (0.001, 0.002, 0.004):
        for label, alone in graph(training={"teacher": {"learn-rate": rate}}).items():
            task = tasks.get(label) or tasks[f"{label}@learn-rate={rate}"]
            assert task.attributes["digest"] == alone.attributes["digest"]
            assert task.task["metadata"]["name"] == task.label


def test_the_parts_of_a_dataset_are_shared_or_swept_together():
    cleaning = {"parts": 3}
    shared = graph(sweep=RATES, cleaning=cleaning)
    assert of_kind(shared, "clean-corpus") == of_kind(graph(cleaning=cleaning), "clean-corpus")
    swept = graph(sweep={"cleaning.max-characters": [50, 60]}, cleaning=cleaning)
    for mark in ("@max-characters=50", "@max-characters=60"):
        merged = swept[f"merge-corpus-en-de{mark}"].dependencies.values()
        parts = [label for label in merged if swept[label].kind == "clean-corpus"]
        assert len(parts) == 3 and all(label.endswith(mark) for label in parts)


def test_a_label_names_only_the_values_that_its_task_depends_on():
    sweep = {RATE: [0.1, 0.2], "cleaning.max-characters": [50, 60]}
    tasks = graph(
        sweep=sweep | {"decoding.teacher.beam-size": [1, "auto"]}, tracking={"mlflow-uri": SITE}
    )
    assert of_kind(tasks, "dataset") == of_kind(graph(), "dataset")
    assert of_kind(tasks, "merge-corpus") == [
        f"merge-corpus-en-de@max-characters={n}" for n in (50, 60)
    ]
    assert (len(of_kind(tasks, "train-teacher")), len(of_kind(tasks, "export"))) == (4, 8)
    label = "train-teacher-en-de-1@max-characters=60,learn-rate=0.1"
    assert tasks[label].dependencies["merge-corpus"] == "merge-corpus-en-de@max-characters=60"
    assert f"--tracking-name={label}" in words(tasks[label])
    last = "evaluate-teacher-test-en-de-1@max-characters=60,beam-size=default,learn-rate=0.2"
    assert ranked(tasks)["systems/2/8"] == last


def test_a_setting_that_takes_a_list_is_swept_with_lists():
    first, second = (f"url_{SITE}/{name}.[LANG]" for name in "ab")
    scored = {role: DATASETS[role] for role in ("devtest", "test")}
    tasks = graph(datasets=scored, sweep={"datasets.train": [[first], [first, second]]})
    cleaned = ["clean-corpus-a-en-de", "clean-corpus-b-en-de@train=value2"]
    assert of_kind(tasks, "clean-corpus") == cleaned
    assert set(cleaned) < set(tasks["merge-corpus-en-de@train=value2"].dependencies.values())


@pytest.mark.parametrize(
    ("experiment", "sections", "subject"),
    [
        ({"teacher-ensemble": 2}, {}, "teacher-ensemble-dev.set-en-de"),
        (STUDENT, {}, "quantized-dev.set-en-de"),
        (STUDENT, {"release": {}}, "release-dev.set-en-de"),
        ({}, {"shortlist": {}}, "shortlisted-dev.set-en-de-1"),
        ({}, {"firefox": {}}, "firefox-dev.set-en-de"),
    ],
)
def test_the_last_form_of_the_model_is_ranked(experiment, sections, subject):
    read = ranked(graph(experiment, sweep={RATE: [0.1, 0.2]}, **sections))
    assert read["systems/1/2"] == f"evaluate-{subject}@learn-rate=0.2"
    assert read["systems/2/2"] == read["systems/1/2"].replace("dev.set", "test")


def test_a_swept_fine_tuning_is_evaluated_beside_its_parent_and_with_comet():
    read = ranked(graph(tuned(), sweep=RATES, evaluation={"comet-model": "a/b"}))
    assert read["systems/1/4"] == "evaluate-teacher-parent-dev.set-en-de-1"
    assert read["comet/2/3"] == "comet-teacher-test-en-de-1@learn-rate=0.004"
    assert read["comet/2/4"] == "comet-teacher-parent-test-en-de-1"


def test_foreign_teachers_can_be_ranked():
    teachers = {"experiment.pretrained-models.train-teacher.urls": ["a/one", "a/two"]}
    tasks = graph(toy.pretrained("a/one", "use", type="transformers"), sweep=teachers)
    assert "--foreign-model=a/two" in words(tasks[ranked(tasks)["systems/1/2"]])


def test_variants_that_make_one_model_are_named(caplog):
    graph(model("teacher"), sweep={RATE: [0.1, 0.2]})
    assert "learn-rate=0.2 makes the very model of learn-rate=0.1" in caplog.text


def test_a_validated_sweep_is_valid_again(tmp_path):
    toy.write_corpus(tmp_path / "more", 5)
    sweep = RATES | {"datasets.train": ["file_more.[LANG]", ["file_train.[LANG]"]]}
    config = api.check(toy.write_config(tmp_path, sweep=sweep))
    assert TrainingConfig.from_mapping(json.loads(json.dumps(config.data))).data == config.data
    assert {str(tmp_path / f"{stem}.[LANG]") for stem in ("more", "train")} < {
        *config.local_inputs()
    }


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({RATE: 0.1}, "expected a list of values"),
        ({RATE: []}, "expected a list of values"),
        ({RATE: [0.1, "fast"]}, "expected a number"),
        ({RATE: [0.001, "1e-3"]}, "lists 0.001 twice"),
        ({"learn-rate": [0.1]}, f"Did you mean '{RATE}'"),
        ({"training": {"teacher": {"learn-rate": [0.1]}}}, "whole path, with dots"),
        ({"experiment.trg": ["de", "fr"]}, "must be the same for all variants"),
        ({"datasets.train": ["file_train.[LANG]", "file_none.[LANG]"]}, "found no file"),
        ({"training.teacher.dim-emb": [32, 33]}, "variant dim-emb=33"),
    ],
)
def test_a_mistake_in_a_sweep_is_named_with_its_line(tmp_path, sweep, message):
    config = toy.write_config(tmp_path, sweep=sweep)
    line = config.read_text().splitlines().index("sweep:") + 2
    with pytest.raises(api.UsageError, match=f"line {line}: sweep.*{message}"):
        api.check(config)


def test_a_sweep_is_refused_if_its_scores_would_not_compare():
    with pytest.raises(api.UsageError, match="each have a dev set of their own"):
        graph(datasets={"train": DATASETS["train"]}, sweep={"cleaning.max-characters": [50, 60]})
    with pytest.raises(api.UsageError, match="evaluate: false"):
        graph(tuned(evaluate=False), sweep=RATES)
    with pytest.raises(api.UsageError, match="has 101 variants"):
        graph(sweep={"training.teacher.seed": list(range(101))})


@pytest.mark.parametrize("mode", ["init", "continue"])
def test_an_evaluated_fine_tuning_scores_its_parent(mode):
    tasks = graph(tuned(mode, evaluate=True))
    parent = tasks["evaluate-teacher-parent-test-en-de-1"]
    assert list(parent.dependencies) == ["dataset"]
    assert "optimizer" not in json.dumps(parent.task)
    assert "--names=teacher-parent-1,teacher-1" in words(tasks["compare-test-en-de"])
    assert parent.label in graph(tuned(mode, evaluate=True), target="evaluate-teacher")


@pytest.mark.parametrize(
    "experiment",
    [
        tuned(),
        tuned("use", evaluate=True),
        tuned(evaluate=True, **{"evaluate-parent": False}),
        tuned(evaluate=True, **{"replace-vocab": True}),
    ],
)
def test_other_parents_are_not_scored(experiment):
    assert not [label for label in graph(experiment) if "parent" in label]
