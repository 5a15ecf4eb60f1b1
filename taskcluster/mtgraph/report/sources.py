"""Read what finished tasks published. A file that has gone leaves a gap, never an error."""

import json
from collections.abc import Iterator
from typing import Any

from mtgraph.runner.status import RunStatus, TaskStatus


def published(run: RunStatus, name: str) -> Iterator[tuple[TaskStatus, dict[str, Any]]]:
    """Each finished task, of whatever kind, that has a JSON artifact of this name."""
    for task in run.tasks.values():
        try:
            record = json.loads((task.artifacts / name).read_bytes()) if task.done else None
        except (OSError, ValueError):
            continue
        if isinstance(record, dict):
            yield task, record


def system_name(task: TaskStatus) -> str:
    """What a comparison calls the model that an evaluation scored."""
    parts = (task.planned.attributes.get(key) for key in ("subject", "member"))
    return "-".join(str(part) for part in parts if part) or task.planned.label
