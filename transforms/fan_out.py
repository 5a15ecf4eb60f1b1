"""Make one task per dataset, ensemble member or model, and give each its label and languages."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, In, Optional, Schema

from mtgraph.config import TrainingConfig
from mtgraph.config.datasets import HELD_OUT, Dataset
from mtgraph.config.schema import MODEL_NAMES
from mtgraph.graph.parameters import training_config
from mtgraph.transforms import Tasks, Transformed

# Each value on an axis is the attributes that it gives a task.
Axis = Callable[[TransformConfig, TrainingConfig], list[dict[str, Any]]]


def _datasets(training: TrainingConfig, datasets: list[Dataset]) -> list[dict[str, Any]]:
    return [
        {"dataset": training.dataset_slugs[each], "dataset-name": each.name} for each in datasets
    ]


def _models(config: TransformConfig, training: TrainingConfig) -> list[dict[str, Any]]:
    keys = ("model", "member", "src", "trg", "best-model")
    return [
        {key: task.attributes[key] for key in keys if key in task.attributes}
        for task in config.kind_dependencies_tasks.values()
        if task.attributes.get("model") == task.kind
    ]


AXES: dict[str, Axis] = {
    "dataset": lambda _, training: _datasets(training, list(training.dataset_slugs)),
    "train-set": lambda _, training: _datasets(training, training.datasets("train")),
    "test-set": lambda _, training: (
        _datasets(training, training.datasets("test")) or [{"dataset": HELD_OUT}]
    ),
    "member": lambda _, training: [{"member": n + 1} for n in range(training.ensemble_size)],
    "model": _models,
}

SCHEMA = Schema(
    {
        # One task for every combination of these axes' values.
        Optional("for-each"): [In(AXES)],
        # The task works from the target language to the source language.
        Optional("reversed"): bool,
        # The task exists only if the config mentions its model.
        Optional("on-request"): bool,
    },
    extra=ALLOW_EXTRA,
)

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
def fan_out(config: TransformConfig, tasks: Tasks) -> Transformed:
    training = training_config(config.params)
    for template in tasks:
        if template.pop("on-request", False) and not training.asks_for(config.kind):
            continue
        src, trg = training.src, training.trg
        if template.pop("reversed", False):
            src, trg = trg, src
        axes = [AXES[name](config, training) for name in template.pop("for-each", [])]
        for combination in itertools.product(*axes):
            task = copy.deepcopy(template)
            attributes = task.setdefault("attributes", {})
            attributes.update(src=src, trg=trg)
            for values in combination:
                attributes.update(values)
            model = attributes.get("model", config.kind)
            parts = (
                config.kind,
                MODEL_NAMES[model] if model != config.kind else None,
                attributes.get("dataset"),
                f"{training.src}-{training.trg}",
                attributes.get("member"),
            )
            task["label"] = "-".join(str(part) for part in parts if part)
            yield task
