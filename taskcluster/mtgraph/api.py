"""The Python interface. Each command of `mtgraph` is a thin call of one of these functions.

Bad input raises `MtgraphError`, whose message says what, where and how to put it right.
"""

import dataclasses
import importlib.metadata
import importlib.util
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taskgraph.taskgraph import TaskGraph

from mtgraph.config import TrainingConfig, load_config
from mtgraph.config.locations import is_remote
from mtgraph.config.paths import DEFAULT_CONFIG, stages
from mtgraph.config.unused import unused_keys
from mtgraph.graph.generation import target_graph
from mtgraph.pipeline.io.corpus import in_blocks
from mtgraph.pipeline.io.lines import repair, to_segment
from mtgraph.pipeline.spec.catalogs import install_advice
from mtgraph.pipeline.spec.errors import MtgraphError, UsageError, suggest
from mtgraph.pipeline.spec.record import MODEL_ID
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
    "score",
    "serve",
    "translate",
]

PathLike = str | os.PathLike[str]
Models = PathLike | Sequence[PathLike]
Config = PathLike | TrainingConfig | None

DEFAULT_WORKDIR = "work"
_LINES_AT_ONCE = 2000
_TASKCLUSTER_KEYS = ("previous-group-ids", "start-stage", "existing-tasks")
# The modules that each extra brings.
_EXTRAS = {
    "comet": ["transformers"],
    "corpora": ["huggingface_hub", "mtdata", "pyarrow"],
    "ctranslate2": ["ctranslate2"],
    "dask": ["distributed"],
    "encoders": ["transformers"],
    "serve": ["fastapi", "uvicorn"],
}

log = logging.getLogger(__name__)


def check(config: PathLike) -> TrainingConfig:
    """Validate a config file without using the network."""
    return load_config(config)


def graph(config: Config = None, *, target: str | None = None, offline: bool = False) -> TaskGraph:
    """The tasks that a config asks for. No config means the default experiment."""
    return target_graph(_load(config, target, offline=offline), offline=offline)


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


def load_translator(
    model: Models, *, beam_size: int | None = None, store: PathLike | None = None
) -> "TextTranslator":
    """An object whose `translate(lines)` can be called many times."""
    from mtgraph.pipeline.decoding.loading import open_translator  # Slow to import.

    several = [model] if isinstance(model, str | os.PathLike) else model
    return open_translator([_locate(each, store) for each in several], _decoding(beam_size))


def translate(
    model: Models,
    lines: Iterable[str],
    *,
    beam_size: int | None = None,
    store: PathLike | None = None,
) -> Iterator[str]:
    """Translate line for line with any model directory, Marian's too, or a stored model's id.

    Several models decode together.
    """
    translator = load_translator(model, beam_size=beam_size, store=store)
    blocks = in_blocks([lines] if isinstance(lines, str) else lines, _LINES_AT_ONCE)
    return (line for block in blocks for line in translator.translate(block))


def score(
    model: Models, pairs: Iterable[tuple[str, str]], *, store: PathLike | None = None
) -> Iterator[float]:
    """The natural logarithm of each translation's probability, given its source."""
    translator = load_translator(model, store=store)

    def cleaned() -> Iterator[tuple[str, str]]:
        for number, (source, target) in enumerate(pairs, 1):
            pair = to_segment(repair(source)), to_segment(repair(target))
            if not translator.is_scored_whole(pair):
                log.warning(f"Line {number} is too long, and only its start is scored.")
            yield pair

    blocks = in_blocks(cleaned(), _LINES_AT_ONCE)
    return (each for block in blocks for each in translator.score(block))


def serve(
    model: PathLike,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    beam_size: int | None = None,
    store: PathLike | None = None,
    on_ready: Callable[[str], None] = log.info,
    **limits: Any,
) -> None:
    """Serve a model over HTTP until interrupted. `on_ready` is told the address.

    The limits are `body_bytes`, `queued_inputs` and `seconds`.
    """
    _require_extra("serve", "Serving")
    from mtgraph.pipeline.serving import app, server

    folder, decoding = _locate(model, store), _decoding(beam_size)
    server.serve(folder, decoding, (host, port), app.Limits(**limits), on_ready)


def _decoding(beam_size: int | None) -> dict[str, int]:
    return {} if beam_size is None else {"beam-size": beam_size}


def _locate(model: PathLike, store: PathLike | None) -> Path:
    if os.path.exists(model) or not MODEL_ID.fullmatch(os.fspath(model)):  # noqa: PTH110
        return Path(model)
    from mtgraph import models

    try:
        return models.fetch(os.fspath(model), store)
    except UsageError as error:
        raise UsageError(f"{model} does not exist. {error}") from None


def _require_extra(extra: str, subject: str) -> None:
    if not all(map(importlib.util.find_spec, _EXTRAS[extra])):
        raise UsageError(
            f"{subject} needs mtgraph's `{extra}` extra. Install it: pip install '.[{extra}]' in "
            "its checkout."
        )


def _load(config: Config, target: str | None, *, offline: bool = False) -> TrainingConfig:
    if not isinstance(config, TrainingConfig):
        config = load_config(DEFAULT_CONFIG if config is None else config)
    elif unused := unused_keys(config.plan):  # A file's are reported with their lines.
        log.warning(f"No task of this graph needs {', '.join(unused)}.")
    config = config.with_target(target)
    _check_stage(config.target_stage)
    if target is not None:  # A target can ask for a model that the config has no data for.
        config = TrainingConfig.from_mapping(config.data)
    if not all(is_remote(url) for entry in config.pretrained.values() for url in entry["urls"]):
        from mtgraph.stored import with_stored_models  # Slow to import.

        config = with_stored_models(config, offline=offline)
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
    _require_extra("dask", "--scheduler")
    from mtgraph.runner.dask_cluster import DaskWorkers

    return DaskWorkers(address)


def _check_packages(jobs: Sequence[Job]) -> None:
    for job in jobs:
        if (extra := job.attributes.get("extra")) and not job.cached():
            _require_extra(extra, job.label)
        if (package := job.attributes.get("package")) and not job.cached():
            try:
                importlib.metadata.version(package)
            except importlib.metadata.PackageNotFoundError:
                raise UsageError(
                    f"The config reads the package {package}, which is not installed. "
                    f"{install_advice(package)}"
                ) from None
