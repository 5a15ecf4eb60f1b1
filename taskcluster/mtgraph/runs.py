"""Run a config, or say what a run would do. `mtgraph.api` exports these functions."""

import dataclasses
import importlib.metadata
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from mtgraph.config import TrainingConfig
from mtgraph.graph.generation import target_graph
from mtgraph.loading import DEFAULT_WORKDIR, Config, PathLike, check_stage, load, require_extra
from mtgraph.pipeline.spec.catalogs import install_advice
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.settings import VocabularySettings
from mtgraph.runner.containers import find_engine
from mtgraph.runner.jobs import Job, make_jobs
from mtgraph.runner.local import LocalWorkers
from mtgraph.runner.scheduler import Observer, Scheduler, Workers
from mtgraph.runner.summary import RunSummary
from mtgraph.runner.workdir import WorkDirectory

_TASKCLUSTER_KEYS = ("previous-group-ids", "start-stage", "existing-tasks")

log = logging.getLogger(__name__)


def explain(config: Config = None, workdir: PathLike = DEFAULT_WORKDIR) -> dict[str, bool]:
    """For each task, whether `run` would find it cached."""
    return plan(config, workdir)


def plan(
    config: Config = None,
    workdir: PathLike = DEFAULT_WORKDIR,
    *,
    target: str | None = None,
    rerun: Collection[str] = (),
) -> dict[str, bool]:
    """For each task, dependencies first, whether `run` would find it cached. Writes nothing."""
    cached: dict[str, bool] = {}
    for job in _jobs(load(config, target), WorkDirectory(Path(workdir)), rerun):
        cached[job.label] = all(map(cached.get, job.dependencies)) and job.cached() is not None
    return cached


def run(
    config: Config = None,
    workdir: PathLike = DEFAULT_WORKDIR,
    *,
    target: str | None = None,
    rerun: Collection[str] = (),
    scheduler: str | None = None,
    containers: bool = False,
    observer: Observer | None = None,
) -> RunSummary:
    """Run what the work directory does not hold yet, and write its summary.json.

    `scheduler` is the address of a Dask scheduler; without one, tasks run on this machine.
    A failed task raises nothing: see the summary's `succeeded`. After a KeyboardInterrupt the
    same call goes on where this one stopped.
    """
    directory = WorkDirectory(Path(workdir))
    config = load(config, target)
    jobs = _jobs(config, directory, rerun, containers)
    if not scheduler and containers:
        find_engine()
    elif not scheduler:
        _check_packages(jobs)
    if publishes := "store" in config.data and config.data.get("publish", True):
        from mtgraph import stored  # Slow to import.

        stored.check_store(config)
    directory.create()
    workers = _dask_workers(scheduler) if scheduler else LocalWorkers()
    running = Scheduler(jobs, workers, observer or Observer())
    try:
        running.run()
    finally:
        summary = RunSummary.collect(jobs, running.states, running.errors)
        summary.write(directory.path)
    summary.link_model(directory.path, config.local_inputs())
    if publishes:
        summary = dataclasses.replace(summary, stored=stored.publish(summary, config))
        summary.write(directory.path)
    return summary


def _jobs(
    config: TrainingConfig,
    directory: WorkDirectory,
    rerun: Collection[str],
    containers: bool = False,
) -> list[Job]:
    rerun = [rerun] if isinstance(rerun, str) else rerun
    for stage in rerun:
        check_stage(stage)
    jobs = make_jobs(target_graph(config), directory, rerun, containers)
    _say_what_is_left_out(config, jobs, rerun)
    return jobs


def _say_what_is_left_out(
    config: TrainingConfig, jobs: Sequence[Job], rerun: Collection[str]
) -> None:
    for stage in sorted(set(rerun)):
        if not any(job.belongs_to(stage) for job in jobs):
            log.warning(f"There is no {stage} task to run again: the target does not need one.")
    if unused := [key for key in _TASKCLUSTER_KEYS if config.data.get(key)]:
        log.warning(f"Only Taskcluster's `train` action applies {' and '.join(unused)}.")
    vocabulary = VocabularySettings.select(config.experiment)
    if vocabulary and config.pretrained and all(job.kind != "build-vocab" for job in jobs):
        log.info(f"Not applying {', '.join(vocabulary)}: a pretrained model has its vocabulary.")
    if skipped := [kind for kind, entry in config.pretrained.items() if not entry.get("evaluate")]:
        log.info(
            f"Skipping the evaluations of {' and '.join(skipped)}, which has a pretrained model. "
            "Set `evaluate: true` on its entry to keep them."
        )


def _dask_workers(address: str) -> Workers:
    require_extra("dask", "--scheduler")
    from mtgraph.runner.dask_cluster import DaskWorkers

    return DaskWorkers(address)


def _check_packages(jobs: Sequence[Job]) -> None:
    for job in jobs:
        if (extra := job.attributes.get("extra")) and not job.cached():
            require_extra(extra, job.label)
        if (package := job.attributes.get("package")) and not job.cached():
            try:
                importlib.metadata.version(package)
            except importlib.metadata.PackageNotFoundError:
                raise UsageError(
                    f"The config reads the package {package}, which is not installed. "
                    f"{install_advice(package)}"
                ) from None
