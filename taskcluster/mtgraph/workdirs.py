"""Look at a work directory, and tidy it. `mtgraph.api` exports these functions."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from taskgraph.taskgraph import TaskGraph

from mtgraph.config import TrainingConfig
from mtgraph.config.paths import ALL_STAGES
from mtgraph.loading import DEFAULT_WORKDIR, Config, PathLike
from mtgraph.pipeline.io.files import write_bytes
from mtgraph.pipeline.spec.errors import UsageError, describe_os_error
from mtgraph.runner.jobs import Job, make_jobs
from mtgraph.runner.journal import journals
from mtgraph.runner.status import RunStatus, read_status
from mtgraph.runner.tidying import Cleaning, tidy
from mtgraph.runner.workdir import WorkDirectory
from mtgraph.runs import config_file, request, select

REPORT = "report.html"


def status(workdir: PathLike = DEFAULT_WORKDIR) -> RunStatus:
    """How the live run stands, or else the last one. Takes no lock and writes nothing."""
    return read_status(WorkDirectory(Path(workdir)))


def report(workdir: PathLike = DEFAULT_WORKDIR, output: PathLike | None = None) -> Path:
    """Write that run's HTML page, by default as report.html in the work directory."""
    from mtgraph.report.page import render  # Slow to import.

    page, path = render(status(workdir)), Path(output or Path(workdir, REPORT))
    content = page.encode(errors="backslashreplace")
    try:
        if path.exists() and not path.is_file():  # A pipe must not be replaced.
            path.write_bytes(content)
        else:
            write_bytes(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise UsageError(
            f"{describe_os_error(error)}. Choose another file with --output."
        ) from None
    return path


def clean(
    configs: Config | Sequence[Config],
    workdir: PathLike = DEFAULT_WORKDIR,
    *,
    dry_run: bool = False,
) -> Cleaning:
    """Delete the tasks that neither these configs, as they now are, nor a live run needs."""
    if configs is None or isinstance(configs, str | os.PathLike | TrainingConfig):
        configs = [configs]
    if not configs:
        raise UsageError("Name the configs whose tasks are to stay.")
    directory = WorkDirectory(Path(workdir))
    directory.require()
    jobs: list[Job] = []
    inputs: list[str] = []
    for config in configs:
        for loaded, graph in _graphs(config, directory):
            own = make_jobs(graph, directory)
            jobs += own
            inputs += request(loaded, None, own).inputs
    return tidy(directory, jobs, inputs, dry_run=dry_run)


def _graphs(config: Config, directory: WorkDirectory) -> Iterator[tuple[TrainingConfig, TaskGraph]]:
    """Its own target, all that it could make, and the stages that it was lately run with."""
    loaded, graph = select(config, None)
    yield loaded, graph
    file = config_file(config)
    used = {run.request.stage for run in journals(directory) if run.request.config == file}
    for stage in sorted({ALL_STAGES, *used} - {loaded.target_stage}):
        with contextlib.suppress(UsageError):  # The config has no data for that stage.
            yield select(config, stage)
