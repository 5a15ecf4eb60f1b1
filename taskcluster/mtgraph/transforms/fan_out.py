"""Make one task per dataset, chunk or model, and give each its label and languages.

An axis is what a kind can make one task for each of. A value is the attributes that it gives.
"""

import copy
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from taskgraph.task import Task as Upstream
from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, In, Optional, Required, Schema

from mtgraph.config import TrainingConfig
from mtgraph.config.datasets import HELD_OUT, MONO_ROLES, PARALLEL_ROLES, Dataset
from mtgraph.config.plan import (
    BACKWARDS,
    BUNDLE,
    FINETUNE,
    FINETUNED,
    MODEL_NAMES,
    STUDENT,
    TEACHER,
)
from mtgraph.contract.errors import UsageError, suggest
from mtgraph.graph.parameters import training_config
from mtgraph.steps import STEPS
from mtgraph.transforms import Task, Tasks, Transformed
from mtgraph.transforms.inputs import offers

Values = list[dict[str, Any]]
Axis = Callable[[TransformConfig, TrainingConfig], Values]

# The attributes that tell the tasks of a kind apart. A task made for `each` of them has the same.
_IDENTITY = (
    "dataset",
    "dataset-name",
    "base-dataset",
    "mono",
    "subject",
    "member",
    "part",
    "chunk",
    "fold",
)
_SUBJECTS = MODEL_NAMES | {FINETUNE: FINETUNED, BUNDLE: "firefox"}


def _datasets(training: TrainingConfig, datasets: Iterable[Dataset]) -> Values:
    slugs = training.dataset_slugs
    return [
        {"dataset": slugs[each], "dataset-name": each.name, "base-dataset": slugs[each.base]}
        for each in dict.fromkeys(datasets)
    ]


def _parallel(training: TrainingConfig) -> list[Dataset]:
    return [each for role in PARALLEL_ROLES for each in training.datasets(role)]


def _train_sets(config: TransformConfig, training: TrainingConfig) -> Values:
    pruned = training.plan.is_prepared("parallel")
    return [] if pruned else _datasets(training, training.datasets("train"))


def _train_parts(config: TransformConfig, training: TrainingConfig) -> Values:
    values: list[dict[str, Any]] = []
    for dataset in _train_sets(config, training):
        count = training.cleaning(dataset["dataset-name"]).get("parts", 1)
        parts = [dataset | {"part": number + 1, "parts": count} for number in range(count)]
        values += parts if count > 1 else [dataset]
    return values


def _adequacy_chunks(config: TransformConfig, training: TrainingConfig) -> Values:
    values = []
    for dataset in _train_parts(config, training):
        settings = training.cleaning(dataset["dataset-name"])
        if settings.get("min-adequacy"):
            values += [dataset | chunk for chunk in _chunks(settings.get("adequacy-chunks", 1))]
    return values


def _test_sets(config: TransformConfig, training: TrainingConfig) -> Values:
    held_out = [{"dataset": HELD_OUT}] if training.plan.has_parallel else []
    return _datasets(training, training.datasets("test")) or held_out


def _mono_sides(config: TransformConfig, training: TrainingConfig) -> Values:
    return [
        {"mono": role, "src": training.language(role), "trg": training.language(role)}
        for role in MONO_ROLES
        if training.datasets(role)
    ]


def _mono_sets(config: TransformConfig, training: TrainingConfig) -> Values:
    return [
        side | dataset
        for side in _mono_sides(config, training)
        for dataset in _datasets(training, training.datasets(side["mono"]))
    ]


def _chunks(count: int) -> Values:
    return [{"chunk": number + 1, "chunks": count} for number in range(count)]


def _offering(output: str, *keys: str) -> Axis:
    """One value per upstream task that offers the output, with some of its attributes."""
    return lambda config, _: [_some(task, keys) for task in offers(config)[output]]


def _some(task: Upstream, keys: Iterable[str]) -> dict[str, Any]:
    return {key: task.attributes[key] for key in keys if key in task.attributes}


def _models(config: TransformConfig, training: TrainingConfig) -> Values:
    models = _offering("model", "model", "member", "src", "trg", "best-model")(config, training)
    return [
        each
        | {"subject": _SUBJECTS.get(each["model"], "quantized")}
        | {"trained-by": each["model"] if each["model"] in MODEL_NAMES else STUDENT}
        for each in models
    ]


def _final_models(config: TransformConfig, training: TrainingConfig) -> Values:
    kind = training.plan.final_model
    return [each for each in _models(config, training) if each["model"] == kind]


def _foreign_models(config: TransformConfig, training: TrainingConfig) -> Values:
    own: dict[str, dict[str, Any]] = {TEACHER: {"member": 1}}
    own[BACKWARDS] = {"src": training.trg, "trg": training.src}
    return [
        {"model": kind, "subject": _SUBJECTS[kind], **attributes}
        for kind, attributes in own.items()
        if training.plan.is_foreign(kind)
    ]


def _parents(config: TransformConfig, training: TrainingConfig) -> Values:
    """Ensemble members share their sample, unless each has a pretrained model of its own."""
    members = training.ensemble_size if TEACHER in training.pretrained else 1
    return [{"member": number + 1} for number in range(members)]


def _estimation_sets(held_out: bool = False, labelled: bool = False) -> Axis:
    def values(config: TransformConfig, training: TrainingConfig) -> Values:
        plan = training.plan.estimation
        names = [name for name in plan.sets if not (held_out and name == "train")]
        return [{"subject": name} for name in names if not labelled or plan.is_labelled(name)]

    return values


AXES: dict[str, Axis] = {
    "dataset": lambda _, training: _datasets(training, (d.base for d in _parallel(training))),
    "modified-set": lambda _, training: _datasets(
        training, (each for each in _parallel(training) if each.modifier)
    ),
    "train-set": _train_sets,
    "train-part": _train_parts,
    "adequacy-chunk": _adequacy_chunks,
    "test-set": _test_sets,
    "mono-side": _mono_sides,
    "mono-set": _mono_sets,
    "prepared-corpus": lambda _, training: [
        {"subject": name}
        for name in training.prepared
        if name not in ("vocabulary", "preprocessed")
    ],
    "member": lambda _, training: [{"member": n + 1} for n in range(training.ensemble_size)],
    "chunk": lambda _, training: _chunks(training.chunks),
    "model": _models,
    "foreign-model": _foreign_models,
    "exported-model": lambda config, training: [
        each for each in _models(config, training) if each["model"] != STUDENT
    ],
    "final-model": _final_models,
    "released-model": lambda config, training: [
        each | {"subject": "release"} for each in _final_models(config, training)
    ],
    "shortlisted-model": _offering("shortlisted-model", "model", "member"),
    "parent": _parents,
    "qe-set": _estimation_sets(),
    "qe-held-out-set": _estimation_sets(held_out=True),
    "qe-labelled-set": _estimation_sets(held_out=True, labelled=True),
    "fold": lambda _, training: [{"fold": n + 1} for n in range(training.plan.estimation.folds)],
    "evaluation": _offering("translations", "subject", "member", "dataset", "src", "trg"),
}

SCHEMA = Schema(
    {
        # One task for every combination of these axes' values.
        Optional("for-each"): [In(AXES)],
        # The task works from the target language to the source language.
        Optional("reversed"): bool,
        # The task exists only if this property of the config's plan holds (config/plan.py).
        Optional("when"): str,
        Optional("inputs"): {str: {Required("output"): str, Optional("each"): bool}},
    },
    extra=ALLOW_EXTRA,
)

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
def fan_out(config: TransformConfig, tasks: Tasks) -> Transformed:
    training = training_config(config.params)
    for template in tasks:
        if "when" in template and not training.plan.holds(template.pop("when")):
            continue
        src, trg = training.src, training.trg
        if template.pop("reversed", False):
            src, trg = trg, src
        # Later transforms add to these.
        template.setdefault("attributes", {}).update(src=src, trg=trg, outputs={})
        template.setdefault("dependencies", {})
        template.setdefault("worker", {}).setdefault("mounts", [])
        template["step"] = {
            "options": {},
            "automatic": {},
            "reporting": {},
            "repeated": {},
        } | template.get("step", {})
        axes = [AXES[name](config, training) for name in template.pop("for-each", [])]
        for variant, *combination in itertools.product(_per_offer(config, template), *axes):
            task = copy.deepcopy(variant)
            for values in combination:
                task["attributes"].update(values)
            task["label"] = label_for(config.kind, task["attributes"], training)
            yield task


def _per_offer(config: TransformConfig, template: Task) -> list[Task]:
    """The task once for every upstream task that an input with `each` can read."""
    inputs = template.get("inputs", {})
    if not (name := next((name for name in inputs if inputs[name].pop("each", False)), None)):
        return [template]
    output, offering = inputs[name]["output"], offers(config)
    known = {*offering, *(each for step in STEPS.values() for each in step.outputs)}
    if output not in known:
        raise UsageError(f"No kind before it offers {output}. {suggest(output, sorted(offering))}")
    variants = []
    for upstream in offering[output]:
        languages = ("src", "trg") if "mono" in upstream.attributes else ()
        variants.append(task := copy.deepcopy(template))
        task["attributes"] |= _some(upstream, (*_IDENTITY, *languages))
        task["inputs"][name]["each"] = upstream.label
    return variants


def label_for(kind: str, attributes: dict[str, Any], training: TrainingConfig) -> str:
    subject, languages = attributes.get("subject"), f"{training.src}-{training.trg}"
    if "mono" in attributes:
        languages = attributes["src"] if kind.endswith("-mono") else f"mono-{attributes['src']}"
    parts = (
        kind,
        None if kind.endswith(f"-{subject}") else subject,
        attributes.get("dataset"),
        languages,
        "part" in attributes and f"part{attributes['part']}",
        attributes.get("member") or attributes.get("chunk") or attributes.get("fold"),
    )
    return "-".join(str(part) for part in parts if part)
