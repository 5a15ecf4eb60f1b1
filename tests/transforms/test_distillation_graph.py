"""Which tasks back-translation and distillation add, and what prunes them again."""

import logging
import re

import pytest

from mtgraph import api
from support import schemas
from support.commands import needs_shared
from support.graphs import DATASETS, MONO, SIDES, SITE, STUDENT, graph, kinds, model, rerun, words

PARALLEL = {"dataset", "clean-corpus", "merge-corpus", "merge-devset", "build-vocab"}
TEACHER = {*PARALLEL, "train-teacher", "evaluate", "export"}
BACKTRANSLATION = {"clean-mono", "merge-mono", "translate-mono-trg", "merge-backtranslations"}
SMALL = {"merge-translated", "train-student", "quantize", "compare"}


def test_the_graph_holds_only_what_the_config_asks_for():
    assert kinds() == TEACHER
    target_text = DATASETS | {"mono-trg": MONO["mono-trg"]}
    assert kinds({}, target_text) == {*TEACHER, *BACKTRANSLATION, "train-backwards"}
    distilled = {*TEACHER, *SMALL, "translate-corpus"}
    assert kinds(STUDENT) == {*distilled, "train-backwards", "score"}
    assert kinds(STUDENT, distillation={"drop-worst": 0}) == distilled


def test_text_that_no_task_reads_is_named(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mtgraph"), "propagate", True)
    with caplog.at_level("INFO", "mtgraph"):
        assert "merge-mono" not in kinds(model("teacher"), DATASETS | MONO)
        graph(cleaning={"adequacy-chunks": 2}, decoding={"teacher": {"precision": "float16"}})
    assert "needs datasets.mono-src, datasets.mono-trg" in caplog.text
    assert "needs cleaning.adequacy-chunks, decoding.teacher.precision" in caplog.text


@pytest.mark.parametrize(
    ("name", "pruned"),
    [
        ("vocabulary", set()),
        ("parallel", {"clean-corpus"}),
        ("backtranslations", {"translate-mono-trg"}),
        (
            "distillation",
            {"train-teacher", "train-backwards", "translate-corpus", "translate-mono-src", "score"}
            | BACKTRANSLATION,
        ),
    ],
)
def test_what_is_prepared_prunes_all_that_would_have_made_it(name, pruned):
    tasks = graph(STUDENT, DATASETS | MONO, prepared={name: SIDES})
    assert kinds(STUDENT, DATASETS | MONO) - {task.kind for task in tasks.values()} == pruned
    reader = tasks["build-vocab-en-de" if name == "vocabulary" else f"prepared-{name}-en-de"]
    assert not reader.dependencies
    assert [m["content"]["url"] for m in reader.task["payload"]["mounts"]] == [*SIDES.values()]


def test_a_student_needs_no_training_data_of_its_own():
    evaluation = {role: DATASETS[role] for role in ("devtest", "test")}
    prepared = {"vocabulary": SIDES, "distillation": SIDES}
    assert "merge-corpus" not in kinds(STUDENT, evaluation, prepared=prepared)
    assert kinds(model("student"), evaluation) == {
        *("dataset", "train-student", "quantize", "evaluate", "export")
    }


@pytest.mark.parametrize(
    ("experiment", "datasets", "sections", "message"),
    [
        ({}, MONO, {}, "datasets.train: this key is required"),
        ({}, DATASETS, {"training": {"student": {}}}, "needs experiment.student-model"),
        (STUDENT | model("teacher"), MONO, {}, "the backward model trains on it"),
        (STUDENT, MONO, {"prepared": {"distillation": SIDES}}, "devtest: is required"),
        ({}, DATASETS, {"cleaning": {"datasets": {"opus_x": {}}}}, "no training or monolingual"),
        ({}, DATASETS, {"decoding": {"teacher": {"output-sampling": "top"}}}, "[topk, K"),
        ({}, DATASETS, {"target": "train-student"}, "holds no task"),
        ({}, DATASETS, {"target": "translate-mono-trg"}, "holds no task"),
        (
            {"student-model": "shallow"},
            DATASETS,
            {"training": {"student": {"transformer-decoder-autoreg": "rnn"}}},
            "it has an SSRU decoder",
        ),
        (STUDENT, DATASETS, {"training": {"student": {"dim-emb": 100}}}, "transformer-heads (8)"),
        (
            {},
            DATASETS | MONO,
            {"cleaning": {"datasets": {MONO["mono-trg"][0]: {"min-adequacy": 0.5}}}},
            "applies only to parallel text",
        ),
    ],
)
def test_a_config_that_cannot_work_is_refused(experiment, datasets, sections, message):
    with pytest.raises(api.UsageError, match=re.escape(message)):
        graph(experiment, datasets, **sections)


def test_what_cannot_resume_stays_off_spot_machines_by_default():
    tasks = graph(taskcluster={"worker-classes": {"default": "spot", "build-vocab": "spot"}})
    pools = [tasks[f"{kind}-en-de"].task["workerType"] for kind in ("merge-corpus", "build-vocab")]
    assert pools == ["cpu-standard", "cpu-spot"]


def test_chunks_fan_out_and_join_again():
    tasks = graph(
        STUDENT | {"teacher-ensemble": 2}, DATASETS | MONO, taskcluster={"split-chunks": 3}
    )
    parents = tasks["merge-translated-en-de"].dependencies.values()
    assert {label for label in parents if label.startswith("score")} == {
        f"score-{origin}-en-de-{n}" for origin in ("corpus", "mono-src") for n in (1, 2, 3)
    }
    chunk = tasks["translate-corpus-en-de-2"]
    assert {"--chunk=2", "--chunks=3", "--keep=closest"} <= set(words(chunk))
    assert {"train-teacher-en-de-1", "train-teacher-en-de-2"} < set(chunk.dependencies.values())
    assert {"--src=de", "--trg=en"} <= set(words(tasks["translate-mono-trg-en-de-3"]))
    names = "--names=teacher-1,teacher-2,student,quantized,teacher-ensemble"
    (given,) = (word for word in words(tasks["compare-test-en-de"]) if word.startswith("--names"))
    assert sorted(given[8:].split(",")) == sorted(names[8:].split(","))


def test_a_used_backward_model_keeps_its_backtranslations_when_a_dataset_is_added():
    datasets = {"train": DATASETS["train"], **MONO}
    more = datasets | {"train": [*DATASETS["train"], f"url_{SITE}/more.[LANG]"]}
    again = rerun(graph(model("backwards"), datasets), graph(model("backwards"), more))
    assert "train-teacher" in again
    assert not again & {"train-backwards", "translate-mono-trg", "merge-mono"}


FROM_STUDENT = {"train-student", "quantize", "evaluate", "compare", "export"}
FROM_TEACHER = {"train-teacher", "translate-corpus", "translate-mono-src", "score", *SMALL}


@pytest.mark.parametrize(
    ("experiment", "sections", "expected"),
    [
        ({"student-model": "base"}, {}, FROM_STUDENT),
        ({"teacher-mode": "two-stage"}, {"distillation": {"drop-worst": 0.05}}, set()),
        ({"teacher-mode": "one-stage"}, {}, FROM_TEACHER | FROM_STUDENT),
        ({}, {"distillation": {"drop-worst": 0.1}}, {"merge-translated", *FROM_STUDENT}),
        ({}, {"decoding": {"student": {"beam-size": 1}}}, {"evaluate", "compare", "export"}),
        (
            {"mono-max-sentences-src": {"total": 5}},
            {},
            {"merge-mono", "translate-mono-src", "score", "merge-translated", *FROM_STUDENT},
        ),
        ({}, {"evaluation": {"comet-model": "owner/name"}}, {"comet"}),
    ],
)
def test_a_setting_reruns_exactly_what_it_affects(experiment, sections, expected):
    before = graph(STUDENT, DATASETS | MONO)
    assert rerun(before, graph(STUDENT | experiment, DATASETS | MONO, **sections)) == expected


def test_an_evaluation_stage_stops_at_its_model():
    assert not kinds(STUDENT, target="evaluate-teacher") & {*SMALL, "train-backwards", "export"}
    assert "train-teacher" in kinds(model("teacher", "init"), target="evaluate-teacher")
    assert "evaluate" in kinds(target="evaluate-teacher-ensemble")
    evaluations = [t for t in graph(STUDENT, target="evaluate-quantized") if "evaluate" in t]
    assert evaluations == ["evaluate-quantized-test-en-de"]


def test_a_modified_set_shares_its_import_and_keeps_its_clean_lines_out_of_training():
    tasks = graph({}, DATASETS | {"test": ["flores_aug-upper_devtest", "flores_aug-typos_devtest"]})
    assert sum(task.kind == "dataset" and "flores" in label for label, task in tasks.items()) == 1
    assert "dataset-flores-devtest-en-de" in tasks["merge-corpus-en-de"].dependencies.values()
    evaluation = tasks["evaluate-teacher-flores-aug-upper-devtest-en-de-1"]
    assert "augment-flores-aug-upper-devtest-en-de" in evaluation.dependencies.values()


def test_thresholds_apply_per_dataset(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    datasets = DATASETS | {"train": ["opus_Books/v1", "opus_NLLB/v1"]}
    own = {"min-adequacy": 0.5, "adequacy-chunks": 2, "max-characters": 99}
    cleaning = {"adequacy-encoder": str(tmp_path), "datasets": {"opus_NLLB_v1": own}}
    tasks = graph({}, datasets, cleaning=cleaning)
    filters = {f"filter-adequacy-opus-NLLB-v1-en-de-{n}" for n in (1, 2)}
    assert {label for label in tasks if "adequacy" in label} == filters
    parents = {p for n, p in tasks["merge-corpus-en-de"].dependencies.items() if "train" in n}
    assert parents == {"clean-corpus-opus-Books-v1-en-de", *filters}
    assert "--max-characters=99" in words(tasks["clean-corpus-opus-NLLB-v1-en-de"])
    assert "--max-characters=99" not in words(tasks["clean-corpus-opus-Books-v1-en-de"])
    assert "--adequacy-encoder=inputs/adequacy-encoder" in words(tasks[min(filters)])


def test_each_part_of_a_large_dataset_goes_through_the_filters_on_its_own():
    tasks = graph(
        {},
        DATASETS | {"train": ["opus_NLLB/v1"]},
        cleaning={"parts": 2, "min-adequacy": 0.5, "adequacy-chunks": 2},
    )
    stem, merged = "opus-NLLB-v1-en-de-part", tasks["merge-corpus-en-de"].dependencies
    filters = [merged[f"train-{number}"] for number in (1, 2, 3, 4)]
    assert filters == [f"filter-adequacy-{stem}{part}" for part in ("1-1", "1-2", "2-1", "2-2")]
    assert tasks[filters[2]].dependencies["clean-corpus"] == f"clean-corpus-{stem}2"
    assert {"--part=2", "--parts=2"} <= set(words(tasks[f"clean-corpus-{stem}2"]))


@needs_shared
def test_every_definition_is_valid():
    tasks = graph(
        {"student-model": "shallow", "teacher-ensemble": 2},
        DATASETS | MONO | {"devtest": ["flores_aug-mix_dev"]},
        prepared={"vocabulary": SIDES},
        cleaning={"min-adequacy": 0.5},
        evaluation={"comet-model": "owner/name"},
    )
    assert len({task.kind for task in tasks.values()}) == 23
    for task in tasks.values():
        schemas.validate_definition(schemas.resolved(task.to_json()))
