"""The commands that run a config, and those that look at a work directory."""

import argparse
import contextlib
import logging

from mtgraph import api
from mtgraph.commands.parsing import Commands, add_command
from mtgraph.pipeline.spec import errors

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


def _run(options: argparse.Namespace) -> int:
    # Here, so that the other commands start sooner.
    from rich.console import Console

    from mtgraph.runner.closing import print_closing
    from mtgraph.runner.display import Display

    selection = {"target": options.target, "rerun": options.rerun}
    if options.dry_run:
        for label, cached in api.plan(options.config, options.workdir, **selection).items():
            print(f"{'cached' if cached else 'would run':11}{label}")
        return 0
    try:
        with contextlib.closing(Display(Console(stderr=True))) as display:
            summary = api.run(
                options.config,
                options.workdir,
                scheduler=options.scheduler,
                containers=options.containers,
                observer=display,
                **selection,
            )
    except KeyboardInterrupt:
        log.info("Stopped. The same command goes on from here.")
        raise
    print_closing(summary, Console())
    return 0 if summary.succeeded else errors.EXIT_FAILED
