"""Run one step: a module with `run(options)`, whose options its `Step` declares.

The module may add further ones in `add_options(parser)`.
"""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from mtgraph.contract import values
from mtgraph.contract.artifacts import DEFAULT_PREFIX, OUTPUT_FOLDER
from mtgraph.contract.errors import (
    EXIT_FAILED,
    OUT_OF_MEMORY,
    MtgraphError,
    describe_os_error,
    means_out_of_memory,
)
from mtgraph.contract.tasks import STEP_COMMAND
from mtgraph.pipeline.io.cores import launched_rank
from mtgraph.pipeline.io.download import download
from mtgraph.pipeline.io.large_files import split_large_files
from mtgraph.pipeline.io.logs import log, step_log
from mtgraph.pipeline.io.task_run import end_with_the_run, join_mounted_files, publishing_events
from mtgraph.pipeline.steps.options import add_settings
from mtgraph.project_steps import find_step, project_module, source_sha256
from mtgraph.sources import network
from mtgraph.steps import STEPS, Step

_PROGRAM = " ".join(STEP_COMMAND)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    chooser = argparse.ArgumentParser(prog=_PROGRAM)
    chooser.add_argument("step", help=f"a project's module, or one of: {', '.join(STEPS)}")
    name = chooser.parse_args(arguments[:1]).step
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--artifact-prefix", default=DEFAULT_PREFIX)
    with publishing_events(early.parse_known_args(arguments)[0].artifact_prefix), step_log():
        try:
            _run(name, arguments[1:])
        except MtgraphError as error:
            log.error(error)
            return error.exit_status
        except OSError as error:
            log.error(f"{describe_os_error(error)}. Put that right, then run the task again.")
            return EXIT_FAILED
        except (MemoryError, RuntimeError) as error:
            if not means_out_of_memory(repr(error)):
                raise
            log.error(OUT_OF_MEMORY)
            return EXIT_FAILED
    return 0


def _run(name: str, arguments: Sequence[str]) -> None:
    module, step = _import(name, arguments), find_step(name)
    parser = _parser(name, step, module)
    around: Any = contextlib.nullcontext
    if step.trains:
        from mtgraph.pipeline.steps import tracking  # A step imports only what it runs.

        tracking.add_tracking(parser)
        around = tracking.tracked
    options = parser.parse_args(arguments)
    options.languages = options.src, options.trg
    given = [key for key in step.one_of if getattr(options, key.replace("-", "_")) is not None]
    if step.one_of and len(given) != 1:
        parser.error(f"give exactly one of --{' and --'.join(step.one_of)}")

    # Another version's results would be cached under this one's digest.
    if options.step_version != step.version:
        raise MtgraphError(
            f"The task needs version {options.step_version} of the step {name}, but this image or "
            f"worker has version {step.version}. Install the mtgraph that made the graph there."
        )
    if options.step_sha256 and options.step_sha256 != source_sha256(module):
        raise MtgraphError(
            f"{module.__file__} differs from the step {name} that the graph was made with. "
            "Install the same code in this image or on this worker."
        )
    if step.parallel and launched_rank():
        from mtgraph.pipeline.training.team import follow  # Started by torchrun.

        follow()
        return
    end_with_the_run()
    join_mounted_files()
    # What a worker cannot mount, because it takes credentials or scopes to read.
    if options.secret:
        network.use_secret(options.secret)
    for file, _, url in (entry.partition("=") for entry in options.download):
        download(url, Path(file))
    options.output.mkdir(parents=True, exist_ok=True)
    try:
        with around(options):
            module.run(options)
    finally:  # The worker uploads the output however the step ends.
        if options.part_size:
            split_large_files(options.output, options.part_size)


def _import(name: str, arguments: Sequence[str]) -> ModuleType:
    if name in STEPS:
        return importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--step-code", type=Path)
    if folder := early.parse_known_args(arguments)[0].step_code:
        sys.path.insert(0, str(folder.absolute()))
    return project_module(name)


def _parser(name: str, step: Step, module: ModuleType) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{_PROGRAM} {name}", description=module.__doc__, allow_abbrev=False
    )
    if hasattr(module, "add_options"):
        module.add_options(parser)
    add = parser.add_argument
    add("--src", required=True, type=values.language)
    add("--trg", required=True, type=values.language)
    add("--output", type=Path, default=Path(OUTPUT_FOLDER))
    for key in (*step.inputs, *step.optional_inputs):
        add(f"--{key}", type=Path, required=key in step.inputs)
    for key, option in step.options.items():
        form = {"default": option.default, "choices": option.choices, "help": option.help}
        add(f"--{key}", type=option.parse, required=option.required, **form)
    add_settings(parser, *step.settings)
    add("--step-version", type=int, default=step.version)
    add("--step-code", help="the folder that holds a project's step")
    add("--step-sha256", help="the hash that a project's installed step must have")
    add("--artifact-prefix", default=DEFAULT_PREFIX, help="on a queue")
    add("--part-size", type=int, help="the most bytes that one artifact may have")
    add("--secret", help="the Taskcluster secret with the downloads' credentials")
    add("--download", action="append", default=[], metavar="FILE=URL")
    if step.records:
        add("--image", help="the image that the task names, for the record")
        add("--commit", help="the commit that made the task, for the record")
    if step.resumable:
        add("--max-run-time", type=float, help="the task's limit in seconds; stop before it")
        about = "a task that ran out of time or retries, and whose runs this one goes on from"
        add(
            "--earlier-task",
            action="append",
            default=[],
            type=_task_and_runs,
            metavar="ID:RUNS",
            help=about,
        )
    return parser


def _task_and_runs(text: str) -> tuple[str, int]:
    task_id, _, runs = text.partition(":")
    return task_id, int(runs)
