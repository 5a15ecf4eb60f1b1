"""Graphs of configs whose data are addresses that nobody asks."""

from mtgraph import api
from mtgraph.config import TrainingConfig

SITE = "https://example.org"
DATASETS = {role: [f"url_{SITE}/{role}.[LANG]"] for role in ("train", "devtest", "test")}
MONO = {role: [f"url_{SITE}/{role}.txt"] for role in ("mono-src", "mono-trg")}
SIDES = {"src": f"{SITE}/a", "trg": f"{SITE}/b"}
STUDENT = {"student-model": "tiny"}


def graph(experiment=(), datasets=DATASETS, target=None, **sections):
    experiment = {"src": "en", "trg": "de", **dict(experiment)}
    config = TrainingConfig.from_mapping(
        {"experiment": experiment, "datasets": datasets, **sections}
    )
    return api.graph(config, target=target, offline=True).tasks


def kinds(*arguments, **options):
    return {task.kind for task in graph(*arguments, **options).values()}


def model(kind, mode="use"):
    return {"pretrained-models": {f"train-{kind}": {"urls": [f"{SITE}/model"], "mode": mode}}}


def words(task):
    return task.task["payload"]["command"][0]


def rerun(before, after):
    known = {task.attributes["digest"] for task in before.values()}
    return {task.kind for task in after.values() if task.attributes["digest"] not in known}
