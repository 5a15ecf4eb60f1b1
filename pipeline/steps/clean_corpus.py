"""Drop the pairs of one dataset that cannot be good translations."""

import argparse
from pathlib import Path

from mtgraph.pipeline.data.cleaning import clean
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_pairs
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.cleaning import CleaningSettings
from mtgraph.pipeline.steps.options import add_settings


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--name", default="The dataset", help="what messages call the dataset")
    add_settings(parser, CleaningSettings)


def run(options: argparse.Namespace) -> None:
    settings, statistics = CleaningSettings.from_options(vars(options)), Statistics()
    pairs = read_pairs(pair_files(options.corpus, options.src, options.trg))
    files = pair_files(options.output, options.src, options.trg)
    write_pairs(files, clean(pairs, settings, statistics))
    statistics.publish(options.output, options.name)
    if not statistics.kept:
        log.warning(f"{options.name} adds nothing to the corpus: {statistics.describe()}.")
