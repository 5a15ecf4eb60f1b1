"""Offer a training the finished ones that differ from it only in their budget."""

from pathlib import Path

from mtgraph.pipeline.io.files import link_or_copy, write_text
from mtgraph.pipeline.spec.artifacts import OTHER_BUDGETS_FOLDER
from mtgraph.runner.jobs import Job
from mtgraph.runner.workdir import TaskFolder

_KEY = "digest-without-budget"


def mount_other_budgets(job: Job, inputs: dict[str, str], run: Path) -> None:
    """The step decides whether it can go on from one."""
    if not (key := job.attributes.get(_KEY)):
        return
    write_text(job.folder.path / _KEY, key)
    for marker in job.folder.path.parent.glob(f"{job.kind}-*/{_KEY}"):
        other = TaskFolder(marker.parent)
        done = other.completion() if other != job.folder and marker.read_text() == key else None
        if done and done.inputs == inputs:
            destination = run / OTHER_BUDGETS_FOLDER / other.task_id
            for name in done.outputs:
                link_or_copy(other.artifacts(done.run_id) / name, destination / name)
