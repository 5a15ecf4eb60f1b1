"""The commands that read or write a config and run nothing."""

import argparse
import logging

from mtgraph import api
from mtgraph.commands.parsing import Commands, add_command
from mtgraph.graph.formats import FORMATS
from mtgraph.pipeline.spec import errors

log = logging.getLogger(__name__)


def add_commands(commands: Commands) -> None:
    check = add_command(commands, "check", _check, "validate configs, offline")
    check.add_argument("configs", metavar="CONFIG", nargs="+")
    graph = add_command(commands, "graph", _graph, "print the tasks that a config asks for")
    graph.add_argument(
        "config", metavar="CONFIG", nargs="?", help="default: an English-French demo"
    )
    graph.add_argument("--target", metavar="STAGE", help="a kind's name, or all")
    graph.add_argument("--offline", action="store_true", help="ask no server about models")
    graph.add_argument("--format", choices=FORMATS, default="labels")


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
