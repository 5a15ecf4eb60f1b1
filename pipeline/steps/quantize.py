"""Round a model's weights to 8 bits, for CTranslate2 or for Marian."""

import argparse
from pathlib import Path

from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec import artifacts
from mtgraph.pipeline.store.compiled import write_compiled
from mtgraph.pipeline.store.directory import open_model
from mtgraph.pipeline.store.integrity import write_manifest
from mtgraph.pipeline.store.quantization import quantized


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--format", choices=("ctranslate2", "marian"), required=True)


def run(options: argparse.Namespace) -> None:
    languages = options.src, options.trg
    model = open_model(options.model, languages)
    if options.format == "ctranslate2":
        write_compiled(model, options.output)
    else:
        quantized(model.weights).save(options.output / artifacts.MODEL)
    model.vocabularies.save(options.output, *languages)
    write_manifest(options.output, *languages)
    count = sum(array.size for array in model.weights.arrays.values())
    log.info(f"Quantized a model of {count:,} parameters for {options.format}")
