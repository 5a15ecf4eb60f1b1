"""Derive each task's digest from its step, its settings and the content of its mounts, and find
the finished tasks that stand in for it.

Labels, paths, reporting options and mtgraph's release stay out, so that moving a corpus throws no
training away.
"""

import hashlib
import json
import logging
from collections.abc import Collection
from typing import Any

from taskgraph.transforms.base import TransformConfig, TransformSequence
from taskgraph.util.cached_tasks import add_optimization

from mtgraph.config import TrainingConfig
from mtgraph.contract.artifacts import PUBLIC, RECORD, output_name
from mtgraph.graph.hashing import content_identity
from mtgraph.graph.parameters import training_config
from mtgraph.project_steps import find_step
from mtgraph.settings.groups import BUDGET_KEYS
from mtgraph.transforms import Task, Tasks, Transformed
from mtgraph.transforms.description import per_task
from mtgraph.transforms.downloads import known_sha256

log = logging.getLogger(__name__)

_OPTIONAL_OUTPUTS = {"record", "distribution", "train-statistics", "split"}

transforms = TransformSequence()


@transforms.add
@per_task
def add_digest(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    step, attributes = task["step"], task["attributes"]
    declared = find_step(step["name"])
    # Kept beside the digest, so that two digests can be told apart by what went into them.
    covered = attributes["digest-inputs"] = {
        "step": step["name"],
        "version": declared.version,
        "options": step["options"],
        "automatic": step["automatic"],
        "mounts": {
            each["file"]: _identity(config, task, each) for each in task["worker"]["mounts"]
        },
    }
    attributes["digest"] = _hash(covered)
    if declared.parallel:
        # By this a runner finds a finished training that a larger budget can go on from.
        attributes["digest-without-budget"] = _hash(covered, BUDGET_KEYS)


def _hash(covered: dict[str, Any], left_out: Collection[str] = ()) -> str:
    """A value counts the same whether the user or mtgraph chose it."""
    chosen = covered["automatic"] | covered["options"]
    options = {key: value for key, value in chosen.items() if key not in left_out}
    hashed = {key: covered[key] for key in ("step", "version", "mounts")} | {"options": options}
    return hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()


def _identity(config: TransformConfig, task: Task, mount: dict[str, Any]) -> str:
    content = mount["content"]
    if "url" in content:
        identity = content_identity(content["url"], known_sha256(task, mount))
        stamp = task["attributes"].get("stamps", {}).get(mount["file"])
        return f"{identity} {stamp}" if stamp else identity
    dependency = content["task-id"]["task-reference"].strip("<>")
    upstream = config.kind_dependencies_tasks[task["dependencies"][dependency]]
    return f"{upstream.attributes['digest']}/{output_name(content['artifact'])}"


@transforms.add
def name_tracked_runs(config: TransformConfig, tasks: Tasks) -> Transformed:
    """Tell the steps that train where to publish their metrics, and as which run."""
    training, tasks = training_config(config.params), list(tasks)
    section, experiment = training.data.get("tracking"), training.experiment.get("name")
    prefix = f"{experiment}-" if experiment else ""
    folds = "".join(task["attributes"]["digest"] for task in tasks if "fold" in task["attributes"])
    for task in tasks:
        if section and find_step(task["step"]["name"]).trains:
            options, label = task["step"]["reporting"], prefix + task["label"]
            options |= section | {
                "tracking-name": label,
                "tracking-key": task["attributes"]["digest"],
            }
            if "fold" in task["attributes"]:
                options["tracking-group"] = label.rpartition("-")[0]
                options["tracking-group-key"] = hashlib.sha256(folds.encode()).hexdigest()
        yield task


@transforms.add
@per_task
def reuse_finished_task(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    """Let a finished task of an earlier group stand in for this one."""
    attributes = task["attributes"]
    offers = config.params.get("reusable_tasks", {}).get(task["label"], [])
    fitting = (o for o in offers if o["forced"] or o.get("digest") == attributes["digest"])
    if not (offer := next(fitting, None)):
        return
    task_id = attributes["reused-task"] = offer["task-id"]
    if offer.get("digest") != attributes["digest"]:
        log.warning(f"{task['label']}: reusing {task_id}, made from other settings or data.")
    # Later tasks build on what was really made, so they must not be indexed as if it
    # followed this config.
    attributes["digest"] = offer.get("digest", hashlib.sha256(task_id.encode()).hexdigest())
    # Another pipeline's task, or an earlier mtgraph's, lacks some of these.
    for name in _OPTIONAL_OUTPUTS.difference(offer.get("outputs", ())):
        attributes["outputs"].pop(name, None)
    if "outputs" not in offer:
        attributes["outputs"].get("model", {}).pop(RECORD, None)
    attributes["artifact-prefix"] = offer.get("artifact-prefix", PUBLIC)
    attributes["outputs"] |= offer.get("outputs", {})
    # Taskgraph replaces a task only if it replaces all that the task depends on.
    task["dependencies"] = {}
    task["worker"]["mounts"] = []


@transforms.add
@per_task
def index_by_digest(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    """Let later graphs find the finished task: in the index, or by what its definition says."""
    attributes = task["attributes"]
    found_by = {key: attributes[key] for key in ("digest", "outputs", "artifact-prefix")}
    task.setdefault("extra", {})["mtgraph"] = found_by
    # A public task and a private one have other names for their files.
    pair = f"{attributes['src']}-{attributes['trg']}"
    name = pair if attributes["artifact-prefix"] == PUBLIC else f"{pair}-private"
    add_optimization(config, task, config.kind, name, digest=attributes["digest"])
