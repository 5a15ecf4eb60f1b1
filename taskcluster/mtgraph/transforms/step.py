"""The end of every kind's chain: from a described step to a generic-worker task definition."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from taskgraph.transforms import task as taskgraph_task
from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, Optional, Required, Schema

from mtgraph.config import TrainingConfig
from mtgraph.contract.artifacts import INPUT_FOLDER, OUTPUT_FOLDER, PUBLIC, PUBLISHED
from mtgraph.contract.errors import EXIT_TRANSIENT, UsageError, suggest
from mtgraph.contract.tasks import STEP_COMMAND
from mtgraph.contract.values import spell
from mtgraph.graph import container, software
from mtgraph.graph.decision import REUSE_STRATEGY
from mtgraph.graph.renewal import RENEWAL
from mtgraph.project_steps import find_step
from mtgraph.transforms import Task, digest, downloads, settings
from mtgraph.transforms.description import offer, per_task

_STEP: dict[Any, Any] = {
    # A key of STEPS, or a project's module.
    Required("name"): str,
    # description.py says what these are.
    **dict.fromkeys(("options", "automatic", "reporting"), dict),
    # Options that name several files, and are given once for each.
    "repeated": {str: [str]},
}
SCHEMA = Schema(
    {
        Required("step"): Schema(_STEP),
        # Those of its step's outputs that the task offers to later ones.
        Optional("outputs"): [str],
        # A key of `pools` in config.yml; cpu by default.
        Optional("pool"): str,
    },
    extra=ALLOW_EXTRA,
)


@per_task
def offer_outputs(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    attributes, declared = task["attributes"], find_step(task["step"]["name"]).outputs
    is_public = training.get("taskcluster.public-artifacts")
    private = f"project/{config.graph_config['trust-domain']}"
    attributes["artifact-prefix"] = PUBLIC if is_public else private
    for name in task.pop("outputs", []):
        if name not in declared:
            raise UsageError(f"Its step has no output {name}. {suggest(name, declared)}")
        files = declared[name]
        pairs = files.items() if isinstance(files, Mapping) else zip(files, files, strict=True)
        offer(task, name, {a.format_map(attributes): b.format_map(attributes) for a, b in pairs})


@per_task
def build_command(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    step, worker, attributes = task["step"], task["worker"], task["attributes"]
    declared, pool_name = find_step(step["name"]), task.pop("pool", "cpu")
    pools = config.graph_config["pools"]
    if not (pool := pools.get(pool_name)):
        raise UsageError(f"There is no pool {pool_name}. {suggest(pool_name, pools)}")
    task["worker-type"] = f"{pool_name}-{_worker_class(training, config)}"
    # Each entry of inputs/ is an option of the same name.
    mounted = (PurePosixPath(mount["file"]).parts[1] for mount in worker["mounts"])
    options = {name: f"{INPUT_FOLDER}/{name}" for name in mounted}
    options |= step["options"] | step["reporting"] | {"step-version": declared.version}
    image = software.image_reference(pool["image"], config.params, config.graph_config)
    if declared.records:
        options["image"] = image
        if re.fullmatch("[0-9a-f]{40}", config.params["head_rev"]):
            options["commit"] = config.params["head_rev"]
    if declared.resumable:
        options["max-run-time"] = pool["max-run-time"]
        options["artifact-prefix"] = attributes["artifact-prefix"]
        worker["taskcluster-proxy"] = True
    if not config.params["local"]:
        options["artifact-prefix"] = attributes["artifact-prefix"]  # For its events.
        options["part-size"] = round(config.graph_config["part-megabytes"] * 1e6)
        worker["taskcluster-proxy"] = True  # For the parts of its inputs.
        downloads.download_in_step(task, training.get("taskcluster.secret"))
    # One word per option, so that no value can pass for an option itself.
    given = {key: [value] for key, value in options.items()} | task.pop("step")["repeated"]
    words = [f"--{key}={spell(value)}" for key, each in given.items() for value in each]
    prefix = container.prefix(image, gpu=pool["gpu"])
    published = f"{attributes['artifact-prefix']}/{PUBLISHED}"
    worker |= {
        "command": [[*prefix, *STEP_COMMAND, step["name"], *words]],
        "artifacts": [{"type": "directory", "path": OUTPUT_FOLDER, "name": published}],
        "max-run-time": pool["max-run-time"],
        "os-groups": list(config.graph_config["os-groups"]),
        "retry-exit-status": [EXIT_TRANSIENT, *container.TRANSIENT_STATUSES],
    }
    if declared.parallel and pool["gpu"]:
        worker["retry-exit-status"].append(container.ABORTED)
    task["extra"]["container"] = {"prefix": prefix}
    task["extra"][RENEWAL] = {"resumes": declared.resumable, "trains": declared.trains}
    attributes.update(
        step=step["name"], gpu=pool["gpu"], retries=pool["retries"], image=pool["image"]
    )
    if options.get("processes"):
        attributes["processes"] = options["processes"]
    if declared.trains:
        attributes["trains"] = True


def _worker_class(training: TrainingConfig, config: TransformConfig) -> str:
    """A kind's own class wins over a default, and then the experiment's over the deployment's."""
    chosen = training.get("taskcluster.worker-classes") or {}
    tables = (chosen, config.graph_config["worker-classes"])
    return next(table[key] for key in (config.kind, "default") for table in tables if key in table)


@per_task
def link_to_source(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    """Taskgraph's own link holds the path that mtgraph is installed at."""
    folder, here = Path(config.path), Path.cwd()
    is_projects = str(folder.parent) in training.kind_folders and folder.is_relative_to(here)
    name = folder.relative_to(here).as_posix() if is_projects else f"kinds/{config.kind}"
    source = config.params.file_url(f"{name}/kind.yml", pretty=True)
    task["task"]["metadata"]["source"] = source


@per_task
def finish_definition(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    """Set what Taskgraph's task transform has no keys for."""
    attributes, definition = task["attributes"], task["task"]
    mounts, own = definition["payload"].get("mounts", []), attributes["artifact-prefix"]
    # The worker refuses a file that is no longer the one that the digest was taken of.
    for mount in mounts:
        identity = attributes["digest-inputs"]["mounts"][mount["file"]]
        if re.fullmatch("[0-9a-f]{64}", identity):
            mount["content"]["sha256"] = identity
    definition["retries"] = attributes["retries"]
    # A worker mounts a private artifact with the task's scopes.
    names = (mount["content"].get("artifact", "") for mount in mounts)
    prefixes = {name.partition(f"/{PUBLISHED}/")[0] for name in names if name}
    definition["scopes"].append({"task-reference": "queue:get-task:<self>"})
    if find_step(attributes["step"]).resumable:
        prefixes.add(own)
        definition["scopes"].append({"task-reference": "queue:list-artifacts:<self>:*"})
    definition["scopes"] += [f"queue:get-artifact:{each}/*" for each in sorted(prefixes)]
    # Logs may quote the corpus.
    definition["payload"]["logs"] = {
        "live": f"{own}/logs/live.log",
        "backing": f"{own}/logs/live_backing.log",
    }
    if task_id := attributes.get("reused-task"):
        task["optimization"] = {REUSE_STRATEGY: task_id}


@per_task
def bring_software(task: Task, training: TrainingConfig, config: TransformConfig) -> None:
    attributes, definition, code = task["attributes"], task["task"], config.params.get("code")
    if not code or "reused-task" in attributes:
        return
    label = f"{software.IMAGE_KIND}-{attributes['image']}"
    reference = definition["extra"]["container"]["prefix"][-1]
    software.equip(definition["payload"], code, reference, {"task-reference": f"<{label}>"})
    definition["scopes"].append(software.IMAGE_SCOPE)
    # Taskgraph runs a cached task again if any dependency runs, but for a soft one.
    if attributes["image"] in config.params["built_images"]:
        task["dependencies"][label] = label
    else:
        task["soft-dependencies"].append(label)


transforms = TransformSequence()
transforms.add_validate(SCHEMA)
for _transform in (
    settings.transforms,
    downloads.transforms,
    offer_outputs,
    digest.transforms,
    build_command,
    taskgraph_task.transforms,
    link_to_source,
    finish_definition,
    bring_software,
):
    transforms.add(_transform)
