"""Hand a task its share of the config, as options of its step."""

from collections.abc import Callable
from typing import Any

from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, In, Optional, Schema

from mtgraph.config import TrainingConfig
from mtgraph.graph.parameters import training_config
from mtgraph.pipeline.spec.cleaning import CleaningSettings
from mtgraph.pipeline.spec.settings import (
    METRICS,
    DecodingSettings,
    TrainingSettings,
    VocabularySettings,
)
from mtgraph.transforms import Tasks, Transformed

Options = dict[str, Any]


def _training(training: TrainingConfig, attributes: dict[str, Any]) -> Options:
    options = dict(training.model_settings("training", attributes["model"]))
    continues = attributes.get("pretrained", {}).get("mode") == "continue"
    if "seed" in options or not continues:
        options["seed"] = (
            options.get("seed", TrainingSettings.seed) + attributes.get("member", 1) - 1
        )
    # A continued training's defaults are its parent's, so there every given value counts.
    return options if continues else TrainingSettings.without_defaults(options)


def _best_model(training: TrainingConfig, attributes: dict[str, Any]) -> Options:
    metric = attributes.get("best-model", training.best_metric)
    return {} if metric == METRICS[0] else {"best-model": metric}


# Values that equal their default are left out, so that spelling one out reruns nothing.
GROUPS: dict[str, Callable[[TrainingConfig, dict[str, Any]], Options]] = {
    "cleaning": lambda training, _: CleaningSettings.without_defaults(
        training.data.get("cleaning", {})
    ),
    "vocabulary": lambda training, _: VocabularySettings.without_defaults(
        VocabularySettings.select(training.experiment)
    ),
    "best-model": _best_model,
    "training": _training,
    "decoding": lambda training, attributes: DecodingSettings.without_defaults(
        training.model_settings("decoding", attributes["model"])
    ),
    "dataset-name": lambda _, attributes: {"name": attributes["dataset-name"]},
}
_REPORTING = {"name", *TrainingSettings.reporting_keys()}

SCHEMA = Schema({Optional("settings"): [In(GROUPS)]}, extra=ALLOW_EXTRA)

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
def apply_settings(config: TransformConfig, tasks: Tasks) -> Transformed:
    training = training_config(config.params)
    for task in tasks:
        step, attributes = task["step"], task["attributes"]
        options = {"src": attributes["src"], "trg": attributes["trg"]}
        for group in task.pop("settings", []):
            options |= GROUPS[group](training, attributes)
        for key, value in options.items():
            step.setdefault("reporting" if key in _REPORTING else "options", {})[key] = value
        yield task
