"""The commands `sample` and `select`."""

import argparse
import collections
import json
import logging
from typing import Any

from mtgraph import api
from mtgraph.api.tools import next_step
from mtgraph.cli import parsing
from mtgraph.cli.models import add_store_option
from mtgraph.cli.output import print_lines, shown_runner
from mtgraph.cli.parsing import Commands, add_command

log = logging.getLogger(__name__)


def add_commands(commands: Commands) -> None:
    sample = add_command(commands, "sample", _sample, "draw seeded samples, or fill holes")
    sample.add_argument(
        "models", metavar="MODEL", nargs="+", help="a model directory or id; or an ensemble's"
    )
    given = sample.add_mutually_exclusive_group()
    parsing.add_option(given, "text", help="one input")
    given.add_argument("--input", metavar="FILE", help="one input a line")
    sample.add_argument("--output", metavar="DIR", help="write the samples' files there too")
    sample.add_argument("--json", action="store_true", help="with scores and stop reasons")
    parsing.add_settings(sample, "sampler", "sampling")

    select = add_command(commands, "select", _select, "choose what translators should do next")
    select.add_argument(
        "models", metavar="MODEL", nargs="*", help="the committee, or a training's checkpoints"
    )
    select.add_argument("--pool", metavar="FILE", required=True, help="untranslated text")
    select.add_argument("--output", metavar="DIR", required=True, help="keeps every round")
    labelled = "source text that has its translation"
    select.add_argument("--labelled", metavar="FILE", action="append", default=[], help=labelled)
    parsing.add_languages(select)
    parsing.add_settings(select, "selection", "selection")
    for command in (sample, select):
        add_store_option(command)
        parsing.add_runner(command)


def _sample(options: argparse.Namespace) -> int:
    with shown_runner(options) as runner:
        samples = api.sample(
            options.models,
            text=options.text,
            file=options.input,
            output=options.output,
            store=options.store,
            runner=runner,
            **parsing.given_settings(options, "sampler"),
        )
    reasons = collections.Counter[str]()

    def line(sample: dict[str, Any]) -> str:
        reasons[sample["stop"]] += 1
        return json.dumps(sample, ensure_ascii=False) if options.json else sample["text"]

    print_lines(map(line, samples))
    if reasons:
        log.info("Stopped by " + ", ".join(f"{name}: {n:,}" for name, n in reasons.most_common()))
    return 0


def _select(options: argparse.Namespace) -> int:
    settings = parsing.given_settings(options, "selection")
    with shown_runner(options) as runner:
        folder = api.select(
            options.models,
            options.pool,
            options.output,
            labelled=options.labelled,
            languages=parsing.given_languages(options),
            store=options.store,
            runner=runner,
            **settings,
        )
    print_lines([str(folder)])
    if options.models and not (settings.get("strategy") or settings.get("prefill")):
        log.info("The default strategy asks no model. --strategy disagreement lets them choose.")
    log.info(next_step(folder))
    return 0
