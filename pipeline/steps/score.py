"""Score each pair of a corpus with a model, and publish the corpus beside its scores."""

import argparse
from pathlib import Path

from mtgraph.pipeline.decoding.scoring import score_pairs
from mtgraph.pipeline.io.corpus import in_blocks, pair_files, read_pairs, write_lines
from mtgraph.pipeline.io.files import link_or_copy
from mtgraph.pipeline.model.device import prepare_device
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.spec.artifacts import PAIR_SCORES
from mtgraph.pipeline.store.directory import open_model


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--corpus", type=Path, required=True)


def run(options: argparse.Namespace) -> None:
    stored = open_model(options.model, (options.src, options.trg))
    model = Transformer.from_weights(stored.weights, prepare_device())
    files = pair_files(options.corpus, options.src, options.trg)
    blocks = (score_pairs(model, stored.vocabularies, b) for b in in_blocks(read_pairs(files)))
    write_lines(options.output / PAIR_SCORES, (f"{s:.5f}" for block in blocks for s in block))
    for path in files:
        link_or_copy(path, options.output / path.name)
