"""Join the datasets into a training corpus, and hold out the dev or test set if it is missing."""

import argparse

from mtgraph.pipeline.data.merging import merge
from mtgraph.pipeline.steps.corpus_options import add_cap, add_set, corpora


def add_options(parser: argparse.ArgumentParser) -> None:
    for role in ("train", "devtest", "test"):
        add_set(parser, role, required=role == "train")
    add_cap(parser)


def run(options: argparse.Namespace) -> None:
    train, devtest, test = (
        corpora(folder, options) for folder in (options.train, options.devtest, options.test)
    )
    merge(train, devtest, test, options.src, options.trg, options.output, options.max_sentences)
