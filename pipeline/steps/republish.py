"""Check a pretrained model, and publish it as this task's own."""

import argparse

from mtgraph.pipeline.io.files import copy_file
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.artifacts import MANIFEST
from mtgraph.pipeline.steps.options import add_pretrained
from mtgraph.pipeline.store.directory import open_model
from mtgraph.pipeline.store.integrity import verify_hashes, write_manifest


def add_options(parser: argparse.ArgumentParser) -> None:
    add_pretrained(parser)


def run(options: argparse.Namespace) -> None:
    verify_hashes(options.pretrained, options.sha256)
    model = open_model(options.pretrained / options.weights, (options.src, options.trg))
    model.check_direction(options.src, options.trg)
    for path in options.pretrained.iterdir():
        if path.name != MANIFEST:
            copy_file(path, options.output / path.name)
    write_manifest(options.output, options.src, options.trg)
    log.info(f"Republished the pretrained model, with its weights in {options.weights}")
