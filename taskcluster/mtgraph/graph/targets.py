"""Target stages: which tasks a config asks for. Their dependencies follow by themselves."""

from collections.abc import Mapping
from typing import Any

from taskgraph.config import GraphConfig
from taskgraph.target_tasks import register_target_task
from taskgraph.taskgraph import TaskGraph

from mtgraph.config.paths import ALL_STAGES
from mtgraph.pipeline.spec.errors import UsageError, suggest

TARGET_METHOD = "stage"


@register_target_task(TARGET_METHOD)
def target_stage(
    graph: TaskGraph, parameters: Mapping[str, Any], graph_config: GraphConfig
) -> list[str]:
    """A stage is a kind. `all` is every task that makes, scores or exports a model."""
    for label in parameters["training_config"].get("existing-tasks") or ():
        if label not in graph.tasks:
            raise UsageError(
                f"existing-tasks: no task is called {label}. {suggest(label, graph.tasks)}"
            )
    stage = parameters["training_config"].get("target-stage") or ALL_STAGES
    return [
        label
        for label, task in graph.tasks.items()
        if task.kind == stage or (stage == ALL_STAGES and "model" in task.attributes)
    ]
