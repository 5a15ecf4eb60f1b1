"""Import a corpus from two line-aligned files."""

import argparse
from pathlib import Path

from mtgraph.pipeline.data.importing import import_pairs
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_pairs


def add_options(parser: argparse.ArgumentParser) -> None:
    for side in ("source", "target"):
        parser.add_argument(f"--{side}", type=Path, required=True)
        parser.add_argument(f"--{side}-name", help="what messages call the file")


def run(options: argparse.Namespace) -> None:
    names = options.source_name or str(options.source), options.target_name or str(options.target)
    pairs, statistics = read_pairs((options.source, options.target), names, vet=True), Statistics()
    files = pair_files(options.output, options.src, options.trg)
    write_pairs(files, import_pairs(pairs, names, statistics))
    statistics.publish(options.output, names[0])
