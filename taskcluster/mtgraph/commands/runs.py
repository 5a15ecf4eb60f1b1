"""The commands that run a config, and those that look at a work directory."""

import argparse
import contextlib
import logging
from typing import Any

from mtgraph import api
from mtgraph.commands.parsing import Commands, add_command
from mtgraph.loading import Config, PathLike
from mtgraph.pipeline.spec import errors
from mtgraph.runner.summary import RunSummary

log = logging.getLogger(__name__)


def add_commands(commands: Commands) -> None:
    run = add_command(commands, "run", _run, "train, evaluate and export what a config asks for")
    run.add_argument("config", metavar="CONFIG", nargs="?", help="default: an English-French demo")
    run.add_argument("--target", metavar="STAGE", help="a kind's name, or all")
    run.add_argument(
        "--workdir", metavar="DIR", default=api.DEFAULT_WORKDIR, help="default: %(default)s"
    )
    run.add_argument(
        "--rerun", metavar="STAGE", action="append", default=[], help="run it even if it is cached"
    )
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    run.add_argument("--containers", action="store_true", help="run each task in its image")
    run.add_argument("--dry-run", action="store_true", help="only list what would run")


def run_with_display(config: Config, workdir: PathLike, **options: Any) -> RunSummary:
    """`api.run`, with its progress and failures on standard error."""
    # Here, so that the other commands start sooner.
    from rich.console import Console

    from mtgraph.runner.display import Display

    try:
        with contextlib.closing(Display(Console(stderr=True))) as display:
            return api.run(config, workdir, observer=display, **options)
    except KeyboardInterrupt:
        log.info("Stopped. The same command goes on from here.")
        raise


def _run(options: argparse.Namespace) -> int:
    from rich.console import Console

    from mtgraph.runner.closing import print_closing

    selection = {"target": options.target, "rerun": options.rerun}
    if options.dry_run:
        for label, cached in api.plan(options.config, options.workdir, **selection).items():
            print(f"{'cached' if cached else 'would run':11}{label}")
        return 0
    where = {"scheduler": options.scheduler, "containers": options.containers}
    summary = run_with_display(options.config, options.workdir, **selection, **where)
    print_closing(summary, Console())
    return 0 if summary.succeeded else errors.EXIT_FAILED
