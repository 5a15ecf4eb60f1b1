"""The Python interface. Each command of `mtgraph` is a thin call of one of these functions.

Bad input raises `MtgraphError`, whose message says what, where and how to put it right.
"""

import importlib.metadata
import importlib.util
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from taskgraph.taskgraph import TaskGraph

from mtgraph.config import TrainingConfig, load_config
from mtgraph.config.paths import DEFAULT_CONFIG, stages
from mtgraph.graph.generation import target_graph
from mtgraph.pipeline.spec.catalogs import install_advice
from mtgraph.pipeline.spec.errors import MtgraphError, UsageError, suggest
from mtgraph.pipeline.spec.settings import VocabularySettings
from mtgraph.runner.containers import find_engine
from mtgraph.runner.jobs import Job, make_jobs
from mtgraph.runner.local import LocalWorkers
from mtgraph.runner.scheduler import Observer, Scheduler, Workers
from mtgraph.runner.summary import RunSummary
from mtgraph.runner.workdir import WorkDirectory

if TYPE_CHECKING:
    from mtgraph.pipeline.decoding.text import TextTranslator

__all__ = [
    "MtgraphError",
    "RunSummary",
    "UsageError",
    "check",
    "graph",
    "load_translator",
    "plan",
    "run",
    "translate",
]

PathLike = str | os.PathLike[str]
Config = PathLike | TrainingConfig | None

DEFAULT_WORKDIR = "work"
_LINES_AT_ONCE = 2000
_TASKCLUSTER_KEYS = ("previous-group-ids", "start-stage", "existing-tasks")
# The modules that each extra brings, for the tasks that name one.
_EXTRAS = {
    "comet": ["transformers"],
    "corpora": ["huggingface_hub", "mtdata", "pyarrow"],
    "ctranslate2": ["ctranslate2"],
    "encoders": ["transformers"],
}

log = logging.getLogger(__name__)


def check(config: PathLike) -> TrainingConfig:
    """Validate a config file without using the network."""
    return load_config(config)


def graph(config: Config = None, *, target: str | None = None, offline: bool = False) -> TaskGraph:
    """The tasks that a config asks for. No config means the default experiment."""
    return target_graph(_load(config, target), offline=offline)


def plan(
    config: Config = None,
    workdir: PathLike = DEFAULT_WORKDIR,
    *,
    target: str | None = None,
    rerun: Collection[str] = (),
) -> dict[str, bool]:
    """For each task, dependencies first, whether `run` would find it cached. Writes nothing."""
    cached: dict[str, bool] = {}
    for job in _jobs(_load(config, target), WorkDirectory(Path(workdir)), rerun):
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
    config = _load(config, target)
    jobs = _jobs(config, directory, rerun, containers)
    if not scheduler and containers:
        find_engine()
    elif not scheduler:
        _check_packages(jobs)
    directory.create()
    workers = _dask_workers(scheduler) if scheduler else LocalWorkers()
    running = Scheduler(jobs, workers, observer or Observer())
    try:
        running.run()
    finally:
        summary = RunSummary.collect(jobs, running.states, running.errors)
        summary.write(directory.path)
    summary.link_model(directory.path, config.local_inputs())
    return summary


def load_translator(
    model: PathLike | Sequence[PathLike], *, beam_size: int | None = None
) -> "TextTranslator":
    """An object whose `translate(lines)` can be called many times."""
    from mtgraph.pipeline.decoding.loading import open_translator  # Slow to import.

    models = [model] if isinstance(model, str | os.PathLike) else model
    options = {} if beam_size is None else {"beam-size": beam_size}
    return open_translator([Path(each) for each in models], options)


def translate(
    model: PathLike | Sequence[PathLike], lines: Iterable[str], *, beam_size: int | None = None
) -> Iterator[str]:
    """Translate line for line with any model directory, Marian's too. Several decode together."""
    translator = load_translator(model, beam_size=beam_size)
    remaining = iter([lines] if isinstance(lines, str) else lines)
    blocks = iter(lambda: list(islice(remaining, _LINES_AT_ONCE)), [])
    return (line for block in blocks for line in translator.translate(block))


def _load(config: Config, target: str | None) -> TrainingConfig:
    if not isinstance(config, TrainingConfig):
        config = load_config(DEFAULT_CONFIG if config is None else config)
    elif unused := config.plan.unused():  # A file's are reported with their lines.
        log.warning(f"No task of this graph needs {', '.join(unused)}.")
    config = config.with_target(target)
    _check_stage(config.target_stage)
    if target is not None:  # A target can ask for a model that the config has no data for.
        config = TrainingConfig.from_mapping(config.data)
    return config


def _check_stage(stage: str) -> None:
    if stage == "docker-image":
        raise UsageError(
            "Images are built by `make images` or on Taskcluster, not by this command."
        )
    if stage not in stages():
        raise UsageError(f"'{stage}' is not a stage. {suggest(stage, stages())}")


def _jobs(
    config: TrainingConfig,
    directory: WorkDirectory,
    rerun: Collection[str],
    containers: bool = False,
) -> list[Job]:
    rerun = [rerun] if isinstance(rerun, str) else rerun
    for stage in rerun:
        _check_stage(stage)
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
    if not importlib.util.find_spec("distributed"):
        raise UsageError(
            "--scheduler needs Dask. Install mtgraph's `dask` extra: pip install '.[dask]' in "
            "its checkout."
        )
    from mtgraph.runner.dask_cluster import DaskWorkers

    return DaskWorkers(address)


def _check_packages(jobs: Sequence[Job]) -> None:
    for job in jobs:
        extra = job.attributes.get("extra")
        if extra and not all(map(importlib.util.find_spec, _EXTRAS[extra])) and not job.cached():
            raise UsageError(
                f"{job.label} needs mtgraph's `{extra}` extra. Install it: "
                f"pip install '.[{extra}]' in its checkout."
            )
        if (package := job.attributes.get("package")) and not job.cached():
            try:
                importlib.metadata.version(package)
            except importlib.metadata.PackageNotFoundError:
                raise UsageError(
                    f"The config reads the package {package}, which is not installed. "
                    f"{install_advice(package)}"
                ) from None
