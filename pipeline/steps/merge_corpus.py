"""Join the datasets into a training corpus and a development set."""

import argparse
from pathlib import Path

from mtgraph.pipeline.data.merging import merge
from mtgraph.pipeline.io.corpus import PairFiles, pair_files


def add_options(parser: argparse.ArgumentParser) -> None:
    for role in ("train", "devtest", "test"):
        parser.add_argument(
            f"--{role}", type=Path, required=role == "train", help="holds datasets 1, 2, ..."
        )


def run(options: argparse.Namespace) -> None:
    def datasets(folder: Path | None) -> list[PairFiles]:
        numbered = sorted(folder.iterdir(), key=lambda path: int(path.name)) if folder else []
        return [pair_files(path, options.src, options.trg) for path in numbered]

    roles = datasets(options.train), datasets(options.devtest), datasets(options.test)
    merge(*roles, options.src, options.trg, options.output)
