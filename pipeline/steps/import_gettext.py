"""Import a corpus from the gettext catalogs of a folder or an installed package."""

import argparse
from pathlib import Path

from mtgraph.pipeline.data.catalogs import catalog_pairs, folder_catalogs, package_catalogs
from mtgraph.pipeline.data.importing import import_pairs
from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import pair_files, write_pairs


def add_options(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("--catalogs", type=Path, help="a folder of catalogs")
    origin.add_argument("--package", help="an installed package, as NAME==VERSION")
    parser.add_argument("--name", help="what messages call the dataset")


def run(options: argparse.Namespace) -> None:
    if options.package:
        package, _, version = options.package.partition("==")
        files = package_catalogs(package, version)
    else:
        files = folder_catalogs(options.catalogs)
    name, statistics = options.name or options.package or str(options.catalogs), Statistics()
    pairs = catalog_pairs(files, options.src, options.trg, name)
    outputs = pair_files(options.output, options.src, options.trg)
    write_pairs(outputs, import_pairs(pairs, (name, name), statistics))
    statistics.publish(options.output, name)
