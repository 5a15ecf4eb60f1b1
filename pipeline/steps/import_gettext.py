"""Import a corpus from the gettext catalogs of a folder or an installed package."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from mtgraph.pipeline.data.catalogs import (
    catalog_pairs,
    catalog_texts,
    folder_catalogs,
    package_catalogs,
)
from mtgraph.pipeline.data.importing import Import, Row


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
    job = Import(options.name or options.package or str(options.catalogs), options.src, options.trg)
    if job.mono:
        rows: Iterable[Row] = zip(catalog_texts(files, options.src, job.name))
    else:
        rows = catalog_pairs(files, options.src, options.trg, job.name)
    job.publish(rows, options.output, place="message")
