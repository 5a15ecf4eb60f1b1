"""What the released mtgraph stored opens in this one. The release is taken from git's history."""

import os
import shutil
import signal
import subprocess

import pytest
import torch

from mtgraph import api, models
from mtgraph.pipeline.model.native.library import kernels_for
from support import toy
from support.commands import MTGRAPH, ROOT, arrays, command, states, steps_working_in, wait_until
from support.in_process import steps_in_process

RELEASE = "ddb125c"
TRAIN, VOCABULARY = "train-teacher-en-de-1", "build-vocab-en-de"
LINES = ["cat sees dog", "red bird near horse"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`killed` is a copy of the work directory `finished`, taken as the training was killed."""
    folder = tmp_path_factory.mktemp("upgrade")
    words = ["git", "-C", ROOT, "archive", "--output", folder / "release.tar", RELEASE]
    if not shutil.which("git") or subprocess.run(words, capture_output=True).returncode:
        pytest.skip(f"git's history lacks {RELEASE}")
    command("tar", "-xf", "release.tar", cwd=folder)
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "taskcluster")}}
    teacher = toy.LEARNED | {"save-freq": 20}
    datasets = {"train": ["file_train.[LANG]"]}
    config = toy.write_config(folder, {"src": "EN"}, teacher, datasets=datasets, store="store")
    words = [*MTGRAPH, "run", config, "--workdir", "finished"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL, **options) as runner:
        wait_until(lambda: list(folder.glob("finished/tasks/*/runs/0/artifacts/*/*/manifest.json")))
        runner.send_signal(signal.SIGKILL)
    wait_until(lambda: not steps_working_in(folder))
    shutil.copytree(folder / "finished", folder / "killed", symlinks=True)
    command(*words, **options)
    said = command(*MTGRAPH, "translate", "finished/model", input="\n".join(LINES), **options)
    (folder / "translations").write_text(said.stdout)
    return folder


def test_its_models_store_and_work_directory_open(site):
    expected = (site / "translations").read_text().splitlines()
    assert list(api.translate(site / "finished" / "model", LINES)) == expected
    stored = models.list_models(site / "store")
    assert len(stored) == 3
    for model in stored:
        models.verify(model, site / "store")
    assert list(api.translate(stored[-1], LINES, store=site / "store")) == expected
    status = api.status(site / "finished")
    assert status.state == "finished" and all(task.done for task in status.tasks.values())
    assert status.summary.model == status.tasks["export-teacher-EN-de-1"].artifacts
    assert len(status.summary.scores) == 1
    course = status.tasks[TRAIN.replace("-en-", "-EN-")].training
    assert list(course.training["cost"]) == list(range(5, 301, 5))
    assert list(course.validation["chrf"]) == [100, 200, 300]
    assert [what for _, what in course.marks] == ["resumed"]
    page = api.report(site / "finished").read_text()
    assert "Training pairs" in page and "resumed at update" in page


def test_a_dry_run_says_why_its_finished_tasks_rerun_and_their_models_stay(site):
    config = toy.write_config(site, teacher=toy.LEARNED, name="usual.yml")
    assert api.clean(config, site / "finished", dry_run=True).models
    explained = api.explain(site / "config.yml", site / "finished")
    assert all(each.state == "would run" and each.reasons for each in explained.values())
    assert "version 3 of the step train, not 1" in explained[TRAIN].reasons[0]


def test_its_model_is_continued(site, tmp_path):
    parent = toy.pretrained(site / "finished" / "model", "init")
    with steps_in_process():
        summary = api.run(toy.write_config(tmp_path, parent, {"after": "5u"}), tmp_path / "work")
    assert summary.succeeded


def test_its_unfinished_training_is_left_if_the_config_asks_for_another_vocabulary(site):
    experiment, teacher = {"src": "EN"}, toy.LEARNED | {"save-freq": 20}
    sections = {"name": "other.yml", "datasets": {"train": ["file_train.[LANG]"]}}
    for rule, goes_on in (("nmt_nfkc", True), ("identity", False)):
        config = toy.write_config(site, experiment | {"spm-norm-rule": rule}, teacher, **sections)
        assert any(api.plan(config, site / "killed").values()) == goes_on


def test_lines_held_out_under_its_model_come_with_a_warning(site, tmp_path, caplog):
    parent = toy.pretrained(site / "finished" / "model", "init")
    api.graph(toy.write_config(tmp_path, parent, datasets={"train": ["file_train.[LANG]"]}))
    assert "does not say which lines it was trained on" in caplog.text


def test_a_training_that_was_killed_under_it_goes_on_to_the_same_weights(site, monkeypatch):
    # The release leaves the products to torch on every processor, and ours round differently.
    if kernels := kernels_for(torch.device("cpu"), torch.float32):
        monkeypatch.setattr(kernels, "multiplies", False)
    config, work = site / "config.yml", site / "killed"
    with steps_in_process():
        summary = api.run(config, work)
        training = summary.tasks[TRAIN.replace("-en-", "-EN-")]
        assert summary.succeeded and training.runs == 2
        assert "Resuming from run 0" in training.artifacts.with_name("log.txt").read_text()
        assert arrays(work / "model" / "model.npz") == arrays(site / "finished/model/model.npz")
        assert not api.clean(config, work).models
        assert set(states(api.run(config, work)).values()) == {"cached"}
    assert not api.plan(config, work, rerun=["train-teacher"])[VOCABULARY]
