"""Turn a step into a generic-worker command that runs it in a container."""

from pathlib import PurePosixPath
from typing import Any

from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, In, Optional, Required, Schema

from mtgraph.pipeline.spec.artifacts import INPUT_FOLDER, OUTPUT_FOLDER, PUBLISHED_PREFIX
from mtgraph.pipeline.spec.errors import EXIT_TRANSIENT
from mtgraph.pipeline.spec.steps import STEP_COMMAND, STEP_VERSIONS
from mtgraph.pipeline.spec.values import spell
from mtgraph.transforms import Tasks, Transformed

SCHEMA = Schema(
    {
        Required("step"): Schema(
            {
                Required("name"): In(STEP_VERSIONS),
                # Options that can change the step's results, and so enter the digest.
                Optional("options"): dict,
                # Options that cannot.
                Optional("reporting"): dict,
            }
        ),
        # A key of `pools` in config.yml; cpu by default.
        Optional("worker-type"): str,
    },
    extra=ALLOW_EXTRA,
)

_TASK_FOLDER = "/task"
_PASSED_VARIABLES = ("TASK_ID", "RUN_ID", "TASKCLUSTER_ROOT_URL")

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
def build_command(config: TransformConfig, tasks: Tasks) -> Transformed:
    for task in tasks:
        step, worker = task.pop("step"), task.setdefault("worker", {})
        pool = config.graph_config["pools"][task.setdefault("worker-type", "cpu")]
        # Each entry of inputs/ is an option of the same name.
        mounted = (PurePosixPath(mount["file"]).parts[1] for mount in worker.get("mounts", []))
        options = {name: f"{INPUT_FOLDER}/{name}" for name in mounted}
        options |= step.get("options", {}) | step.get("reporting", {})
        # One word per option, so that no value can pass for an option itself.
        words = [f"--{key}={spell(value)}" for key, value in options.items()]
        prefix = _container_prefix(pool)
        worker.update(
            {
                "command": [[*prefix, *STEP_COMMAND, step["name"], *words]],
                "artifacts": [
                    {"type": "directory", "path": OUTPUT_FOLDER, "name": PUBLISHED_PREFIX}
                ],
                "max-run-time": pool["max-run-time"],
                "retry-exit-status": [EXIT_TRANSIENT],
            }
        )
        task.setdefault("extra", {})["container"] = {"prefix": prefix}
        task["attributes"].update(step=step["name"], gpu=pool["gpu"])
        yield task


def _container_prefix(pool: dict[str, Any]) -> list[str]:
    return [
        *("docker", "run", "--rm", "--init"),
        *(f"--volume=.:{_TASK_FOLDER}", f"--workdir={_TASK_FOLDER}"),
        *(f"--env={name}" for name in _PASSED_VARIABLES),
        *(["--gpus=all"] if pool["gpu"] else []),
        pool["image"],
    ]
