"""Connect a task to the upstream tasks that offer what it reads, as dependencies and mounts."""

from taskgraph.task import Task as Upstream
from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, Optional, Required, Schema

from mtgraph.pipeline.spec.artifacts import INPUT_FOLDER, PUBLISHED_PREFIX
from mtgraph.transforms import Task, Tasks, Transformed

SCHEMA = Schema(
    {
        # Keyed by the step's option, which is also the folder under inputs/.
        Optional("inputs"): {
            str: Schema(
                {
                    # What an upstream task must offer (outputs.py).
                    Required("output"): str,
                    # Attributes in which that task must agree with this one.
                    Optional("same"): [str],
                    # Take every such task, if any, into folders numbered from 1.
                    Optional("all"): bool,
                }
            )
        },
    },
    extra=ALLOW_EXTRA,
)

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
def mount_inputs(config: TransformConfig, tasks: Tasks) -> Transformed:
    for task in tasks:
        for name, wanted in task.pop("inputs", {}).items():
            output, attributes = wanted["output"], task["attributes"]
            offers = [
                upstream
                for upstream in config.kind_dependencies_tasks.values()
                if output in upstream.attributes.get("outputs", {})
                and all(
                    upstream.attributes.get(k) == attributes.get(k) for k in wanted.get("same", [])
                )
            ]
            if wanted.get("all"):
                for number, upstream in enumerate(offers, 1):
                    _connect(task, f"{name}-{number}", upstream, output, f"{name}/{number}")
            elif len(offers) == 1:
                _connect(task, offers[0].kind, offers[0], output, name)
            else:
                raise ValueError(f"{task['label']}: {len(offers)} tasks offer its {name}, not one")
        yield task


def _connect(task: Task, dependency: str, upstream: Upstream, output: str, folder: str) -> None:
    task.setdefault("dependencies", {})[dependency] = upstream.label
    task.setdefault("worker", {}).setdefault("mounts", []).extend(
        {
            "file": f"{INPUT_FOLDER}/{folder}/{name}",
            "content": {
                "task-id": {"task-reference": f"<{dependency}>"},
                "artifact": f"{PUBLISHED_PREFIX}/{artifact}",
            },
        }
        for name, artifact in upstream.attributes["outputs"][output].items()
    )
