"""Translate a test set and score the result."""

import argparse
from pathlib import Path

from mtgraph.pipeline.decoding.parts import translate_in_parts
from mtgraph.pipeline.decoding.translator import Translator
from mtgraph.pipeline.evaluation.metrics import score
from mtgraph.pipeline.evaluation.report import write_report
from mtgraph.pipeline.io.corpus import pair_files, read_pairs
from mtgraph.pipeline.io.files import file_sha256
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.model.device import prepare_device
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.settings import DecodingSettings
from mtgraph.pipeline.steps.options import add_settings
from mtgraph.pipeline.steps.resumable import add_time_limit, resumable_run
from mtgraph.pipeline.store.directory import open_model


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--test", type=Path, required=True)
    add_time_limit(parser)
    add_settings(parser, DecodingSettings)


def run(options: argparse.Namespace) -> None:
    pairs = list(read_pairs(pair_files(options.test, options.src, options.trg)))
    if not pairs:
        raise MtgraphError("The test set holds no pairs. Fill it, or remove it from the config.")
    stored = open_model(options.model, (options.src, options.trg))
    model = Transformer.from_weights(stored.weights, prepare_device())
    translator = Translator(
        model, stored.vocabularies, DecodingSettings.from_options(vars(options))
    )
    sources, model_hash = (source for source, _ in pairs), file_sha256(stored.path)
    with resumable_run(options) as (task_run, _):
        translations = list(
            translate_in_parts(translator, model_hash, sources, options.output, task_run)
        )
    scores = score(translations, [reference for _, reference in pairs], options.trg)
    write_report(options.output, pairs, translations, scores)
    log.info(f"BLEU {scores.bleu:.2f}, chrF {scores.chrf:.2f} on {len(pairs):,} lines")
