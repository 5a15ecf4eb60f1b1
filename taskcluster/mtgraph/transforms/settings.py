"""Hand a task its share of the config, as options of its step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, In, Optional, Schema

from mtgraph.config import TrainingConfig
from mtgraph.config.datasets import Dataset
from mtgraph.config.plan import BUNDLE, FINETUNE, STUDENT
from mtgraph.config.project import KIND_SETTINGS
from mtgraph.contract.artifacts import MANIFEST, METRICS
from mtgraph.contract.errors import UsageError
from mtgraph.contract.manifest import Manifest
from mtgraph.graph.software import KINDS_FOLDER
from mtgraph.project_steps import find_step, project_module, source_files, source_sha256
from mtgraph.settings.estimation import ESTIMATOR_FOLDER
from mtgraph.steps import STEPS
from mtgraph.transforms import Task
from mtgraph.transforms.description import give, mount, per_task

Attributes = dict[str, Any]
Share = Callable[[TrainingConfig, Attributes], dict[str, Any]]

# Options that hold a hub name or a folder.
_MODEL_OPTIONS = ("adequacy-encoder", "comet-model", "encoder", "estimator")


def _best_model(training: TrainingConfig, attributes: Attributes) -> dict[str, Any]:
    metric = attributes.get("best-model", training.best_metric)
    return {} if metric == METRICS[0] else {"best-model": metric}


def _cap(key: str) -> Share:
    def share(training: TrainingConfig, attributes: Attributes) -> dict[str, Any]:
        side = attributes.get("mono", "").removeprefix("mono-")
        limit = training.get(f"experiment.{key}".format(side=side))
        return {"max-sentences": limit} if limit else {}

    return share


# What a kind's `settings` can name: single options, beside the groups that its step declares.
_SHARES: dict[str, Share] = {
    "dataset-name": lambda _, attributes: {"name": attributes["dataset-name"]},
    "modifier": lambda _, attributes: {
        "modifier": Dataset.from_name(attributes["dataset-name"]).modifier
    },
    "chunk": lambda _, attributes: {key: attributes[key] for key in ("chunk", "chunks")},
    "part": lambda _, attributes: {
        key: attributes[key] for key in ("part", "parts") if key in attributes
    },
    "corpus-cap": _cap("corpus-max-sentences"),
    "dev-cap": _cap("dev-max-sentences"),
    "mono-dataset-cap": _cap("mono-max-sentences-{side}.per-dataset"),
    "mono-total-cap": _cap("mono-max-sentences-{side}.total"),
    "best-model": _best_model,
    "drop-worst": lambda training, _: (
        {"drop-worst": training.plan.drops_worst} if training.plan.drops_worst else {}
    ),
    "guidance": lambda training, _: (
        {"guided-alignment-weight": training.plan.aligns} if training.plan.aligns else {}
    ),
    "measuring": lambda training, _: {"measure": True} if training.plan.bundles else {},
    "comet": lambda training, _: training.data["evaluation"],
}

SCHEMA = Schema({Optional("settings"): [In(_SHARES)]}, extra=ALLOW_EXTRA)

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
@per_task
def apply_settings(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    step, attributes = task["step"], task["attributes"]
    step["options"] = {"src": attributes["src"], "trg": attributes["trg"]} | step["options"]
    declared = find_step(step["name"])
    if key := declared.section if step["name"] in STEPS else f"{KIND_SETTINGS}.{config.kind}":
        for group in declared.settings:
            give(task, group, _section(training, key, attributes))
    for name in task.pop("settings", []):
        sort = "reporting" if name == "dataset-name" else "options"
        step[sort] |= _SHARES[name](training, attributes)


def _section(training: TrainingConfig, key: str, attributes: Attributes) -> dict[str, Any]:
    """Some sections hold other values for each dataset or model."""
    if key == "cleaning":
        return training.cleaning(attributes.get("dataset-name"), mono="mono" in attributes)
    if key == "reading":
        return training.reading(attributes.get("dataset-name"))
    if key == "decoding":
        model = attributes.get("decoder") or attributes["model"]
        if model == BUNDLE:  # The engine's settings are fixed.
            return {}
        return training.model_settings(key, STUDENT if model in ("quantize", FINETUNE) else model)
    return training.get(key) or {}


@transforms.add
@per_task
def add_project_source(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    """A project's step counts by its source. What lies beside the kind travels with the task."""
    step = task["step"]
    if step["name"] in STEPS:
        return
    module = project_module(step["name"])
    files = source_files(module)
    is_beside = all(path.is_relative_to(config.path) for path in files.values())
    if is_beside and config.params["local"]:
        for name, path in files.items():
            mount(task, f"step-code/{name}", str(path))
    else:
        step["options"]["step-sha256"] = source_sha256(module)
        if is_beside:
            step["reporting"]["step-code"] = f"{KINDS_FOLDER}/{config.kind}"


@transforms.add
@per_task
def mount_model_folders(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    """Mounted, a folder's bytes enter the digest and its path does not."""
    options = task["step"]["options"]
    for key in _MODEL_OPTIONS if task["step"]["name"] in STEPS else ():
        if key in options and (folder := Path(options[key])).is_absolute():
            del options[key]
            for path in _estimator(folder) if key == "estimator" else sorted(folder.rglob("*")):
                name = path.relative_to(folder).as_posix()
                if path.is_file() and not name.startswith("."):
                    mount(task, f"{key}/{name}", str(path))


def _estimator(folder: Path) -> list[Path]:
    """Its folder may hold other things too, such as predictions."""
    for inner in (folder, folder / ESTIMATOR_FOLDER):
        if (path := inner / MANIFEST).is_file():
            return [path, *map(inner.joinpath, Manifest.parse(path.read_bytes(), str(path)).files)]
    raise UsageError(f"{folder} holds no estimator. Give the output of `mtgraph qe train`.")
