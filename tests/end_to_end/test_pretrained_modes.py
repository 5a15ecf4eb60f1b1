"""Each mode for real, against a model served on loopback."""

import re
import shutil

import pytest
import yaml

from mtgraph import api
from support import toy
from support.commands import arrays, mtgraph, read_summary, validations

BEST = "final.model.npz.best-chrf.npz"
TEACHER = "train-teacher-en-de-1"


@pytest.fixture(params=["joint", "split"])
def parent(request, models, tmp_path):
    return shutil.copytree(models[request.param], tmp_path / "parent")


def run(tmp_path, server, mode, teacher, **entry):
    config = toy.write_config(
        tmp_path, toy.pretrained(f"{server.url}/parent", mode, **entry), teacher
    )
    summary = api.run(config, tmp_path / "work")
    assert summary.succeeded, summary.tasks
    assert "build-vocab" not in {task.kind for task in summary.tasks.values()}
    return summary


def test_use_gives_identical_weights_with_no_upstream_task(tmp_path, server, parent):
    config = toy.write_config(tmp_path, toy.pretrained(f"{server.url}/parent", "use"))
    assert (
        "Skipping the evaluations of train-teacher" in mtgraph("run", config, cwd=tmp_path).stderr
    )
    tasks = read_summary(tmp_path / "work")["tasks"]
    assert list(tasks) == [TEACHER, "export-teacher-en-de-1"]
    republished = tmp_path / tasks[TEACHER]["artifacts"]
    assert all((republished / p.name).read_bytes() == p.read_bytes() for p in parent.iterdir())
    assert arrays(tmp_path / "work" / "model" / "model.npz") == arrays(parent / BEST)


def test_init_starts_at_the_parents_validation_score(tmp_path, server, parent):
    summary = run(tmp_path, server, "init", {"after": "10u"}, evaluate=True)
    scores = validations(summary.tasks[TEACHER].artifacts, "chrf")
    assert list(scores) == [0, 10]
    assert scores[0] == max(validations(parent, "chrf").values())
    assert summary.scores["evaluate-teacher-test-en-de-1"]["bleu"] > 70


def test_continue_goes_on_at_the_parents_update_count(tmp_path, server, parent):
    summary = run(tmp_path, server, "continue", {"after": "310u"})
    model = summary.tasks[TEACHER].artifacts
    own_log = (model.parent / "log.txt").read_text()
    assert re.findall(r"Up\. (\d+) : Sen", own_log) == ["305", "310"]
    assert yaml.safe_load((model / "model.npz.progress.yml").read_text())["batches"] == 310
    assert summary.scores == {}


@pytest.mark.parametrize(("mode", "local"), [("use", False), ("use", True), ("init", True)])
def test_a_changed_byte_fails_the_task(tmp_path, server, models, mode, local):
    parent = shutil.copytree(models["joint"], tmp_path / "parent")
    with (parent / BEST).open("r+b") as weights:
        weights.seek(1000)
        weights.write(b"\x01\x02")
    config = toy.write_config(
        tmp_path, toy.pretrained(parent if local else f"{server.url}/parent", mode)
    )
    summary = api.run(config, tmp_path / "work")
    assert summary.model is None
    assert f"/parent/{BEST} does not match" in summary.tasks[TEACHER].error
    assert "SHA-256" in summary.tasks[TEACHER].error


def test_a_pruned_folder_is_used_under_its_own_metric_and_may_then_be_fine_tuned(tmp_path, models):
    parent = shutil.copytree(models["joint"], tmp_path / "parent")
    (parent / "model.npz.optimizer.npz").unlink()
    experiment = toy.pretrained(parent, "use") | {"best-model": "ce-mean-words"}
    exported = api.run(toy.write_config(tmp_path, experiment), tmp_path / "work").model
    assert [path.name for path in exported.glob("final.*.npz")] == [BEST]

    config = toy.write_config(tmp_path, toy.pretrained("work/model", "init"), {"after": "1u"})
    assert api.run(config, tmp_path / "work").succeeded
    assert all(api.plan(config, tmp_path / "work").values())
