"""What a task's earlier runs left behind."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mtgraph.pipeline.io.files import link_or_copy
from mtgraph.pipeline.spec.artifacts import OUTPUT_FOLDER
from mtgraph.pipeline.spec.errors import MtgraphError


class EarlierRuns(Protocol):
    """Names are relative to a run's output folder."""

    @property
    def run_id(self) -> int:
        """The current run's id. The earlier ones count down from it to 0."""

    def names(self, run_id: int) -> list[str]: ...

    def fetch(self, run_id: int, name: str, destination: Path) -> None:
        """Raises FileNotFoundError if the file is gone for good."""


def run_folder(task_folder: Path, run_id: int) -> Path:
    return task_folder / "runs" / str(run_id)


@dataclass(frozen=True)
class DirectoryRuns:
    """The runs of a task in a work directory."""

    task_folder: Path
    run_id: int

    def _output(self, run_id: int) -> Path:
        return run_folder(self.task_folder, run_id) / OUTPUT_FOLDER

    def names(self, run_id: int) -> list[str]:
        output = self._output(run_id)
        return [path.relative_to(output).as_posix() for path in output.rglob("*") if path.is_file()]

    def fetch(self, run_id: int, name: str, destination: Path) -> None:
        link_or_copy(self._output(run_id) / name, destination)


def earlier_runs(environment: Mapping[str, str] = os.environ) -> EarlierRuns | None:
    """The earlier runs of the task that this process is a step of, or None in its first run."""
    run_id = int(environment.get("RUN_ID") or 0)
    if run_id == 0:
        return None
    root = urlsplit(environment.get("TASKCLUSTER_ROOT_URL", ""))
    if root.scheme != "file" or "TASK_ID" not in environment:
        raise MtgraphError(
            f"RUN_ID is {run_id}, but earlier runs can only be read from a work directory: set "
            "TASK_ID, and TASKCLUSTER_ROOT_URL to the file:// address of its tasks folder."
        )
    return DirectoryRuns(Path(url2pathname(root.path), environment["TASK_ID"]), run_id)
