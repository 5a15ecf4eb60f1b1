"""Draw samples from a model: translations, continuations, or fillings of holes."""

import argparse
from pathlib import Path

from mtgraph.pipeline.spec.sampler import SamplerSettings, one_line
from mtgraph.pipeline.steps.options import add_settings
from mtgraph.pipeline.steps.resumable import add_time_limit


def add_options(parser: argparse.ArgumentParser) -> None:
    models = parser.add_mutually_exclusive_group(required=True)
    models.add_argument("--model", type=Path)
    models.add_argument("--models", type=Path, help="holds the models 1, 2, ... of an ensemble")
    given = parser.add_mutually_exclusive_group()
    given.add_argument("--input", type=Path, help="a text file, with one input a line")
    given.add_argument("--text", type=one_line, help="a single input")
    parser.add_argument("--input-name", help="what messages call the file")
    add_time_limit(parser)
    add_settings(parser, SamplerSettings)
