"""The `mtgraph` command."""

import argparse
import contextlib
import importlib.metadata
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from mtgraph import api
from mtgraph.cli_models import add_models_commands, add_store_option
from mtgraph.graph.formats import FORMATS
from mtgraph.pipeline.io.corpus import read_pairs
from mtgraph.pipeline.io.lines import is_damaged, read_blocks
from mtgraph.pipeline.spec import errors

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    _show_messages()
    # Whatever ends a command politely gets what Ctrl-C gets.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return options.command(options)
    except errors.MtgraphError as error:
        log.error(error)
        return error.exit_status
    except KeyboardInterrupt:
        return errors.EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted. Keep Python from failing again as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        log.error(f"{errors.describe_os_error(error)}. Put that right, then run this again.")
        return errors.EXIT_FAILED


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


def _check(options: argparse.Namespace) -> int:
    status = 0
    for path in options.configs:
        try:
            api.check(path)
            print(f"{path}: valid")
        except errors.UsageError as error:
            log.error(error)
            status = error.exit_status
    return status


def _graph(options: argparse.Namespace) -> int:
    graph = api.graph(options.config, target=options.target, offline=options.offline)
    print(FORMATS[options.format](graph))
    return 0


def _translate(options: argparse.Namespace) -> int:
    try:
        translator = api.load_translator(
            options.models, beam_size=options.beam_size, store=options.store
        )
    except errors.MtgraphError as error:
        raise errors.UsageError(str(error)) from None
    seen = 0
    # Blocks as they arrive, so that someone typing gets each answer at once.
    for block in read_blocks(cast(io.BufferedIOBase, sys.stdin.buffer), "standard input"):
        for number, line in enumerate(block, seen + 1):
            if is_damaged(line):
                log.warning(f"standard input, line {number}: bytes that are not UTF-8 are skipped.")
        seen += len(block)
        sys.stdout.buffer.write(
            "".join(f"{line}\n" for line in translator.translate(block)).encode()
        )
        sys.stdout.buffer.flush()
    return 0


def _score(options: argparse.Namespace) -> int:
    files = options.source, options.target
    for _ in read_pairs(files, vet=True):  # Sides of unequal length give no output at all.
        pass
    for value in api.score(options.models, read_pairs(files), store=options.store):
        print(f"{value:.6f}")
    return 0


def _serve(options: argparse.Namespace) -> int:
    given = {name: getattr(options, name) for name in ("body_bytes", "queued_inputs", "seconds")}
    api.serve(
        options.model,
        options.host,
        options.port,
        beam_size=options.beam_size,
        store=options.store,
        on_ready=lambda address: print(f"Serving at {address}", flush=True),
        **{name: value for name, value in given.items() if value},
    )
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mtgraph", description="Train machine translation models as a task graph."
    )
    version = f"mtgraph {importlib.metadata.version('mtgraph')}"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        name: str, command: Callable[[argparse.Namespace], int], summary: str
    ) -> argparse.ArgumentParser:
        # No abbreviations: a new option must never change what an old command line means.
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(command=command)
        return added

    run = add("run", _run, "train, evaluate and export what a config asks for")
    check = add("check", _check, "validate configs, offline")
    graph = add("graph", _graph, "print the tasks that a config asks for")
    translate = add("translate", _translate, "translate standard input, line for line")
    score = add("score", _score, "print the log-probability of each given translation")
    serve = add("serve", _serve, "serve a model over HTTP")
    add_models_commands(commands.add_parser("models", help="manage the model store"))

    for command in (run, graph):
        command.add_argument(
            "config", metavar="CONFIG", nargs="?", help="default: an English-French demo"
        )
        command.add_argument("--target", metavar="STAGE", help="a kind's name, or all")
    run.add_argument(
        "--workdir", metavar="DIR", default=api.DEFAULT_WORKDIR, help="default: %(default)s"
    )
    run.add_argument(
        "--rerun", metavar="STAGE", action="append", default=[], help="run it even if it is cached"
    )
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    run.add_argument("--containers", action="store_true", help="run each task in its image")
    run.add_argument("--dry-run", action="store_true", help="only list what would run")
    check.add_argument("configs", metavar="CONFIG", nargs="+")
    graph.add_argument("--offline", action="store_true", help="ask no server about models")
    graph.add_argument("--format", choices=FORMATS, default="labels")
    model = "a model directory, Marian's too, or a stored model's id"
    for command in (translate, score):
        command.add_argument(
            "models", metavar="MODEL", nargs="+", help=f"{model}; or an ensemble's"
        )
    serve.add_argument("model", metavar="MODEL", help=model)
    for command in (translate, serve):
        command.add_argument(
            "--beam-size", metavar="N", type=_positive, help="default: the model's"
        )
    for command in (translate, score, serve):
        add_store_option(command)
    score.add_argument("--source", metavar="FILE", type=Path, required=True)
    score.add_argument("--target", "--translation", metavar="FILE", type=Path, required=True)
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", metavar="N", type=int, default=8000, help="default: %(default)s")
    for flag, name, summary in (
        ("--max-body", "body_bytes", "the largest request, in bytes"),
        ("--max-queue", "queued_inputs", "how many inputs may wait"),
        ("--timeout", "seconds", "how many seconds a request may take"),
    ):
        serve.add_argument(flag, dest=name, metavar="N", type=_positive, help=summary)
    return parser


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return f"{level}{record.getMessage()}"


def _show_messages() -> None:
    # A terminal that cannot show a corpus's script must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("mtgraph")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
