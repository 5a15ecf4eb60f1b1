"""Choose the sentences that a translator should do next."""

import argparse
from pathlib import Path

from mtgraph.pipeline.spec.selection import SelectionSettings
from mtgraph.pipeline.steps.options import add_settings
from mtgraph.pipeline.steps.resumable import add_time_limit


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", type=Path, help="holds the committee's members 1, 2, ...")
    parser.add_argument("--pool", type=Path, required=True, help="untranslated text")
    parser.add_argument("--pool-name", help="what messages call the pool")
    parser.add_argument("--labelled", type=Path, help="holds the training corpora 1, 2, ...")
    parser.add_argument("--rounds", type=Path, help="holds the earlier rounds 1, 2, ...")
    add_time_limit(parser)
    add_settings(parser, SelectionSettings)
