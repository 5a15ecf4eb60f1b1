"""Run one section of a config, and hand its files over."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtgraph import runs
from mtgraph.config import TrainingConfig
from mtgraph.config.tools import missing_paths
from mtgraph.loading import DEFAULT_WORKDIR, PathLike
from mtgraph.pipeline.io.files import copy_file
from mtgraph.pipeline.spec.artifacts import MANIFEST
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


def check_output(output: Path, names: Collection[str], inputs: Iterable[str]) -> None:
    """Before the work, and not after it."""
    for path in map(Path, inputs):
        if path.name in names and path.parent.resolve() == output.resolve():
            raise UsageError(f"The results would overwrite {path}. Give another output folder.")
    existing = next(folder for folder in (output, *output.parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UsageError(f"{existing} is not a folder to write in. Give another output folder.")


def deliver(source: Path, output: Path, names: Collection[str] | None = None) -> None:
    """Copy a folder's files, or those of `names`, of which no older one stays. Manifests go last,
    so a folder that was left half done does not verify."""
    files = [p for p in source.rglob("*") if p.is_file() and (names is None or p.name in names)]
    for name in {*(names or ())} - {path.name for path in files}:
        (output / name).unlink(missing_ok=True)
    for path in sorted(files, key=lambda path: (path.name == MANIFEST, -len(path.parts))):
        destination = output / path.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        copy_file(path, destination)


def deliver_whole(source: Path, output: Path, names: Collection[str] | None = None) -> None:
    """Like `deliver`, but the folder appears at once, in the place of any that was there."""
    new, old = (output.with_name(f".{output.name}.{os.getpid()}.{end}") for end in ("new", "old"))
    try:
        deliver(source, new, names)
        if output.exists():
            output.rename(old)
        new.rename(output)
    finally:
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)
