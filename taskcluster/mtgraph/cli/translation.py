"""The commands that use a translation model."""

import argparse
import io
import logging
import sys
from pathlib import Path
from typing import Any, cast

from rich.console import Console
from rich.progress import Progress

from mtgraph import api
from mtgraph.cli.models import add_store_option
from mtgraph.cli.output import print_lines
from mtgraph.cli.parsing import Commands, add_command, positive
from mtgraph.contract import errors

log = logging.getLogger(__name__)


def add_commands(commands: Commands) -> None:
    translate = add_command(
        commands, "translate", _translate, "translate a file, or standard input line for line"
    )
    score = add_command(
        commands, "score", _score, "print the log-probability of each given translation"
    )
    serve = add_command(commands, "serve", _serve, "serve a model over HTTP")
    model = "a model directory, Marian's too, or a stored model's id"
    for command in (translate, score):
        command.add_argument(
            "models", metavar="MODEL", nargs="+", help=f"{model}; or an ensemble's"
        )
    serve.add_argument("model", metavar="MODEL", help=model)
    for command in (translate, serve):
        command.add_argument("--beam-size", metavar="N", type=positive, help="default: the model's")
        command.add_argument("--int8", action="store_true", help="faster on a CPU, and less exact")
        command.add_argument("--glossary", metavar="FILE", help="terms to use, as TSV or CSV")
    for command in (translate, score, serve):
        add_store_option(command)
    translate.add_argument("--input", metavar="FILE", help="PO, XLIFF, HTML, Markdown or text")
    translate.add_argument("--output", metavar="FILE", help="where its translation goes")
    translate.add_argument(
        "--quality",
        metavar="DIR",
        help="an estimator, whose score follows each line after a tab, or is noted in a catalog",
    )
    serve.add_argument("--quality", metavar="DIR", help="an estimator, for requests that ask")
    score.add_argument("--source", metavar="FILE", type=Path, required=True)
    score.add_argument("--target", "--translation", metavar="FILE", type=Path, required=True)
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", metavar="N", type=int, default=8000, help="default: %(default)s")
    serve.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        default=[],
        help="a name by which clients reach the service, beside localhost and its addresses",
    )
    for flag, name, summary in (
        ("--max-body", "body_bytes", "the largest request, in bytes"),
        ("--max-queue", "queued_inputs", "how many inputs of one client may wait"),
        ("--timeout", "seconds", "how many seconds a request may take"),
    ):
        serve.add_argument(flag, dest=name, metavar="N", type=positive, help=summary)


def _translate(options: argparse.Namespace) -> int:
    names = "beam_size", "int8", "store", "glossary", "quality"
    given = {name: getattr(options, name) for name in names}
    if options.input or options.output:
        return _translate_file(options, given)
    if not sys.stdin:
        raise errors.UsageError("Standard input is closed. Give the text there.")
    stream = cast(io.BufferedIOBase, sys.stdin.buffer)
    for lines in api.translate_stream(options.models, stream, "standard input", **given):
        print_lines(lines)
    return 0


def _translate_file(options: argparse.Namespace, given: dict[str, Any]) -> int:
    if not (options.input and options.output):
        raise errors.UsageError("A file needs both --input and --output. They may be the same.")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Translating", total=None)
        count = api.translate_file(
            options.models,
            options.input,
            options.output,
            on_progress=lambda done, total: progress.update(bar, completed=done, total=total),
            **given,
        )
    log.info(f"Translated {count:,} text{'s' * (count != 1)} into {options.output}.")
    return 0


def _score(options: argparse.Namespace) -> int:
    scores = api.score_files(options.models, options.source, options.target, store=options.store)
    print_lines(f"{value:.6f}" for value in scores)
    return 0


def _serve(options: argparse.Namespace) -> int:
    given = {name: getattr(options, name) for name in ("body_bytes", "queued_inputs", "seconds")}
    api.serve(
        options.model,
        options.host,
        options.port,
        beam_size=options.beam_size,
        int8=options.int8,
        store=options.store,
        glossary=options.glossary,
        quality=options.quality,
        allowed_hosts=options.allow_host,
        on_ready=lambda address: print(f"Serving at {address}", flush=True),
        **{name: value for name, value in given.items() if value},
    )
    return 0
