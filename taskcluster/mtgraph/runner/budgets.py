"""Offer a training the finished ones that differ from it only in their budget."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mtgraph.pipeline.io.files import link_or_copy, write_text
from mtgraph.pipeline.spec.artifacts import OTHER_BUDGETS_FOLDER
from mtgraph.runner.jobs import Job
from mtgraph.runner.workdir import BUDGET_KEY, Completion, TaskFolder


def other_budgets(folder: TaskFolder, key: str | None) -> Iterator[tuple[TaskFolder, Completion]]:
    kind = folder.task_id.rpartition("-")[0]
    for marker in folder.path.parent.glob(f"{kind}-*/{BUDGET_KEY}") if key else ():
        other = TaskFolder(marker.parent)
        with contextlib.suppress(FileNotFoundError):  # `mtgraph clean` may be at work.
            if other != folder and marker.read_text() == key and (done := other.completion()):
                yield other, done


def mount_other_budgets(job: Job, inputs: dict[str, str], run: Path) -> None:
    """The step decides whether it can go on from one."""
    if not (key := job.attributes.get(BUDGET_KEY)):
        return
    write_text(job.folder.path / BUDGET_KEY, key)
    for other, done in other_budgets(job.folder, key):
        if done.inputs == inputs:
            destination = run / OTHER_BUDGETS_FOLDER / other.task_id
            for name in done.outputs:
                link_or_copy(other.artifacts(done.run_id) / name, destination / name)
