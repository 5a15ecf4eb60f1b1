"""A sweep for real, and what `compare` says of the models of work directories."""

import json
import re

import pytest

from mtgraph import api
from support import toy
from support.commands import arrays, read_summary
from support.in_process import steps_in_process

RATE = "training.teacher.learn-rate"
RATES = [0.00001, 0.01, 0.001]
BRIEF = toy.TINY | {"after": "80u", "valid-freq": 80, "save-freq": 80}
QUICK = {"decoding": {"teacher": {"beam-size": 1, "max-length-factor": 1.5}}}


def run(folder, workdir, **config):
    with steps_in_process():
        return api.run(toy.write_config(folder, **{"teacher": BRIEF} | QUICK | config), workdir)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    summary = run(folder, folder / "work", sweep={RATE: RATES})
    assert summary.succeeded
    return folder, summary


def test_a_sweep_of_three_rates_cleans_the_corpus_once(swept):
    tasks = swept[0] / "work" / "tasks"
    assert len(list(tasks.glob("clean-corpus-*/runs/*"))) == 1
    assert len(list(tasks.glob("train-teacher-*/runs/*"))) == 3


def test_the_best_on_the_dev_set_is_delivered(swept, command):
    folder, summary = swept
    names = ["learn-rate=0.01", "learn-rate=0.001", "learn-rate=1e-05"]
    assert read_summary(folder / "work")["ranking"] == names
    dev, test = summary.ranking["sets"]
    assert (dev["lines"], test["lines"]) == (40, 30)
    for name in names:
        own = summary.scores[f"evaluate-teacher-test-en-de-1@{name}"]
        assert test["scores"][name]["bleu"]["score"] == own["bleu"]
    assert dev["scores"][names[-1]]["chrf++"]["p"] < 0.05
    best = summary.tasks[f"export-teacher-en-de-1@{names[0]}"].artifacts
    assert arrays(folder / "work/model/model.npz") == arrays(best / "model.npz")
    assert "Ranked by chrF++ on the dev set" in command("status", folder / "work").out
    page = api.report(folder / "work").read_text()
    assert all(f"<th>{name}</th>" in page for name in names)


def test_values_that_no_name_can_hold_are_spelt_out_once(tmp_path, command):
    adam = [[0.9, 0.98, 1e-9, 0.1], [0.8, 0.9, 1e-9, 0.5]]
    sweep = {"training.teacher.optimizer-params": adam, "decoding.teacher.beam-size": [1, 2]}
    assert run(tmp_path, tmp_path / "work", teacher=BRIEF | {"after": "1u"}, sweep=sweep).succeeded
    lines = command("status", tmp_path / "work").out.splitlines()
    assert [line.strip() for line in lines if re.match(r"\s+\S+=\S+ is ", line)] == [
        "optimizer-params=value1 is 0.9,0.98,1e-09,0.1",
        "optimizer-params=value2 is 0.8,0.9,1e-09,0.5",
    ]
    page = api.report(tmp_path / "work").read_text()
    assert page.count("<th>optimizer-params=value2</th><td>0.8,0.9,1e-09,0.5</td>") == 1


def test_the_winner_alone_is_cached_and_an_unranked_sweep_delivers_nothing(swept, tmp_path):
    folder, _ = swept
    alone = toy.write_config(folder, teacher=BRIEF, name="alone.yml", **QUICK)
    assert all(api.plan(alone, folder / "work").values())
    config = toy.write_config(tmp_path, teacher=BRIEF | {"after": "1u"}, sweep={RATE: RATES[:2]})
    with steps_in_process():
        summary = api.run(config, tmp_path / "work", target="train-teacher")
    assert summary.succeeded and not summary.model and not (tmp_path / "work/model").exists()


def test_a_fine_tuning_is_compared_with_its_parent(swept, command, tmp_path):
    folder, parent = swept
    toy.write_corpus(tmp_path / "train", 600, seed=5)
    # The parent has trained on these.
    for side in ("en", "de"):
        lines = (folder / f"train.{side}").read_text().splitlines(keepends=True)
        (tmp_path / f"test.{side}").write_text("".join(lines[:80]))
    experiment = toy.pretrained(folder / "work/model", "init", evaluate=True)
    settings = {"after": "30u", "learn-rate": 0.005, "lr-warmup": 5, "precision": "float32"}
    tuned = run(tmp_path, tmp_path / "tuned", experiment=experiment, teacher=settings)
    assert tuned.model_evaluations == ("evaluate-teacher-test-en-de-1",)

    printed = command(
        *("compare", f"old={folder}/work", f"new={tmp_path}/tuned", "--json"),
        *("--output", tmp_path / "page.html"),
    )
    record = json.loads(printed.out)
    old, new = record["sets"]
    assert (old["name"], new["name"]) == ("old-test", "new-test")
    (best,) = parent.model_evaluations
    for scores, expected in (
        (old["scores"]["old"], parent.scores[best]),
        (new["scores"]["old"], tuned.scores["evaluate-teacher-parent-test-en-de-1"]),
        (new["scores"]["new"], tuned.scores["evaluate-teacher-test-en-de-1"]),
    ):
        assert scores["bleu"]["score"] == expected["bleu"]
    differences = record["differences"]
    assert differences["training: learn-rate"] == {"old": "0.01", "new": "0.005"}
    assert differences["training: parent"]["old"] == "none"
    assert {"data: train", "checksum: dataset-train-en-de"} < differences.keys()
    assert not [key for key in differences if key.startswith(("model:", "decoding:", "clean"))]
    assert "old was trained on about 100% of the source lines of new-test" in printed.err
    assert "source lines of old-test" not in printed.err
