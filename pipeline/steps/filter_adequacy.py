"""Drop the pairs of one dataset whose sides do not mean the same."""

import argparse
import itertools
from pathlib import Path

from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import pair_files, read_rows, write_rows
from mtgraph.pipeline.quality.adequacy import filter_adequacy
from mtgraph.pipeline.spec.cleaning import AdequacySettings
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.values import integer
from mtgraph.pipeline.steps.options import add_settings


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--name", default="The dataset", help="what messages call the dataset")
    parser.add_argument("--chunk", type=integer(1), default=1, help="the first pair to take")
    parser.add_argument("--chunks", type=integer(1), default=1, help="take every Nth pair")
    add_settings(parser, AdequacySettings)


def run(options: argparse.Namespace) -> None:
    chunk, chunks = options.chunk, options.chunks
    if chunk > chunks:
        raise UsageError(f"There is no chunk {chunk} of {chunks}. Give --chunk 1 to {chunks}.")
    settings, statistics = AdequacySettings.from_options(vars(options)), Statistics()
    name = options.name if chunks == 1 else f"{options.name} (chunk {chunk} of {chunks})"
    corpus = read_rows(pair_files(options.corpus, options.src, options.trg))
    pairs = itertools.islice(corpus, chunk - 1, None, chunks)
    files = pair_files(options.output, options.src, options.trg)
    write_rows(files, filter_adequacy(pairs, settings, statistics, name))
    statistics.publish(options.output, name)
