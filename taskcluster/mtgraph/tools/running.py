"""Run one section of a config."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtgraph import runs
from mtgraph.config import TrainingConfig
from mtgraph.config.tools import missing_paths
from mtgraph.loading import DEFAULT_WORKDIR, PathLike
from mtgraph.pipeline.spec.errors import MtgraphError, UsageError, suggest
from mtgraph.pipeline.spec.estimation import UNNAMED_LANGUAGES
from mtgraph.pipeline.spec.settings import Settings
from mtgraph.runner.scheduler import Observer

# Apart from a training's, whose summary and status stay as they are.
TOOLS_WORKDIR = f"{DEFAULT_WORKDIR}/tools"


class TaskFailed(MtgraphError):
    """The observer has been told the details."""


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where such a command runs. The same call finds its results there, or goes on."""

    workdir: PathLike = TOOLS_WORKDIR
    scheduler: str | None = None
    observer: Observer | None = None

    def run(
        self, sections: Mapping[str, Any], languages: tuple[str, str] | None
    ) -> dict[str, Path]:
        """Each task's artifacts, by its label without the languages."""
        src, trg = languages or UNNAMED_LANGUAGES
        config = TrainingConfig.from_mapping({"experiment": {"src": src, "trg": trg}, **sections})
        for problem in missing_paths(config.data):
            raise UsageError(f"{problem.message}.")
        summary = runs.run(config, self.workdir, scheduler=self.scheduler, observer=self.observer)
        if not summary.succeeded:
            raise TaskFailed("\n".join(t.error for t in summary.tasks.values() if t.error))
        pair = f"-{config.src}-{config.trg}"
        return {label.removesuffix(pair): t.artifacts for label, t in summary.tasks.items()}


def as_file(path: PathLike) -> str:
    """A pipe would be emptied by hashing it."""
    if not os.path.isfile(path):  # noqa: PTH113
        what = "is not a regular file" if os.path.exists(path) else "does not exist"  # noqa: PTH110
        raise UsageError(f"{os.fspath(path)} {what}. Give a text file.")
    return str(Path(path).absolute())


def as_section(given: Mapping[str, Any], *groups: type[Settings]) -> dict[str, Any]:
    """Keyword arguments as a config has them."""
    section = {key.replace("_", "-"): value for key, value in given.items() if value is not None}
    known = [key for group in groups for key in group.parsers()]
    for key in section.keys() - known:
        raise UsageError(f"There is no setting {key}. {suggest(key, known)}")
    return section
