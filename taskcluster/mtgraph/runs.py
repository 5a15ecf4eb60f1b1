"""Run a config, or say what a run would do. `mtgraph.api` exports these functions."""

import dataclasses
import importlib.metadata
import logging
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from taskgraph.taskgraph import TaskGraph

from mtgraph.config import TrainingConfig
from mtgraph.config.paths import DEFAULT_CONFIG, stages
from mtgraph.graph.generation import target_graph
from mtgraph.graph.targets import leading_to, stages_of_label
from mtgraph.loading import DEFAULT_WORKDIR, Config, PathLike, check_stage, load, require_extra
from mtgraph.pipeline.spec.catalogs import install_advice
from mtgraph.pipeline.spec.errors import UsageError, nearest_spelling, suggest
from mtgraph.pipeline.spec.settings import VocabularySettings
from mtgraph.pipeline.spec.tracking import TrackingSettings
from mtgraph.runner.containers import find_engine
from mtgraph.runner.jobs import Job, make_jobs
from mtgraph.runner.journal import Request, keeping_journal
from mtgraph.runner.local import LocalWorkers
from mtgraph.runner.reasons import Explanation, explain_jobs
from mtgraph.runner.scheduler import Observer, Observers, Scheduler, Workers
from mtgraph.runner.space import DiskFull, explaining_full_disk
from mtgraph.runner.summary import RunSummary
from mtgraph.runner.workdir import WorkDirectory

_TASKCLUSTER_KEYS = ("previous-group-ids", "start-stage", "existing-tasks")

log = logging.getLogger(__name__)


def explain(
    config: Config = None,
    workdir: PathLike = DEFAULT_WORKDIR,
    *,
    target: str | None = None,
    rerun: Collection[str] = (),
) -> dict[str, Explanation]:
    """For each task, dependencies first, whether `run` would run it and why. Writes nothing."""
    directory = WorkDirectory(Path(workdir))
    _, jobs = _jobs(config, directory, target, rerun)
    return explain_jobs(jobs, directory, config_file(config))


def plan(
    config: Config = None,
    workdir: PathLike = DEFAULT_WORKDIR,
    *,
    target: str | None = None,
    rerun: Collection[str] = (),
) -> dict[str, bool]:
    """For each task, dependencies first, whether `run` would find it cached. Writes nothing."""
    explained = explain(config, workdir, target=target, rerun=rerun)
    return {label: each.state == "cached" for label, each in explained.items()}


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

    `target` and each of `rerun` is a stage or a task's label. `scheduler` is the address of a Dask
    scheduler; without one, tasks run on this machine.
    A failed task raises nothing, unless the disk is full: see the summary's `succeeded`. After a
    KeyboardInterrupt the same call goes on where this one stopped.
    """
    directory, file = WorkDirectory(Path(workdir)), config_file(config)
    config, jobs = _jobs(config, directory, target, rerun, containers)
    if not scheduler and containers:
        find_engine()
    elif not scheduler:
        _check_packages(jobs)
        for tracker in TrackingSettings.from_options(config.data.get("tracking", {})).trackers:
            require_extra(tracker, "tracking")
    if publishes := "store" in config.data and config.data.get("publish", True):
        from mtgraph import stored  # Slow to import.

        stored.check_store(config)
    explained = explain_jobs(jobs, directory, file)
    jobs = [
        dataclasses.replace(
            job,
            reasons=explained[job.label].reasons,
            command=_command(job, file, directory, scheduler) if file else None,
        )
        for job in jobs
    ]
    directory.create()
    workers = _dask_workers(scheduler) if scheduler else LocalWorkers()
    with (
        explaining_full_disk(directory.path),
        keeping_journal(directory, request(config, file, jobs), jobs) as journal,
    ):
        running = Scheduler(jobs, workers, Observers(journal, observer or Observer()))
        try:
            running.run()
        finally:
            summary = RunSummary.collect(jobs, running.states, running.errors)
            summary.write(directory.path)
        if running.disk_is_full:
            raise DiskFull(directory.path)
        summary.link_model(directory.path, config.local_inputs())
        if publishes:
            summary = dataclasses.replace(summary, stored=stored.publish(summary, config))
            summary.write(directory.path)
    return summary


def config_file(config: Config) -> str | None:
    if isinstance(config, TrainingConfig):
        return None
    return str(Path(DEFAULT_CONFIG if config is None else config).absolute())


def request(config: TrainingConfig, file: str | None, jobs: Sequence[Job]) -> Request:
    named = {*config.local_inputs(), *(origin for job in jobs for origin in job.origins.values())}
    named.add(config.data.get("store", ""))
    inputs = sorted(path for path in named if Path(path).is_absolute())
    name = config.experiment.get("name")
    return Request(name, config.src, config.trg, file, config.target_stage, inputs)


def select(config: Config, target: str | None) -> tuple[TrainingConfig, TaskGraph]:
    """The config, and the tasks that a stage or a label needs."""
    if target is None or target in stages():
        loaded = load(config, target)
        return loaded, target_graph(loaded)
    candidates: Sequence[str | None] = stages_of_label(target)
    for stage in candidates or [None]:
        loaded, graph = select(config, stage)
        if target in graph.tasks:
            return loaded, leading_to(target, graph)
    raise _unknown(target, graph)


def _unknown(name: str, graph: TaskGraph) -> UsageError:
    names = [*stages(), *graph.tasks]
    advice = suggest(name, names if nearest_spelling(name, names) else stages())
    return UsageError(f"'{name}' is not a stage, nor the label of a task of this target. {advice}")


def _jobs(
    config: Config,
    directory: WorkDirectory,
    target: str | None,
    rerun: Collection[str],
    containers: bool = False,
) -> tuple[TrainingConfig, list[Job]]:
    rerun = [rerun] if isinstance(rerun, str) else rerun
    loaded, graph = select(config, target)
    for name in rerun:
        if name in stages():
            check_stage(name)
        elif name not in graph.tasks:
            raise _unknown(name, graph)
    jobs = make_jobs(graph, directory, rerun, containers)
    _say_what_is_left_out(loaded, jobs, rerun)
    return loaded, jobs


def _command(job: Job, file: str, directory: WorkDirectory, scheduler: str | None) -> str:
    words = ["mtgraph", "run", file, "--workdir", str(directory.path), "--target", job.label]
    if job.first_valid_run:  # Its earlier result would do otherwise.
        words += ["--rerun", job.label]
    if scheduler:
        words += ["--scheduler", scheduler]
    return shlex.join([*words, *["--containers"] * job.in_container])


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
