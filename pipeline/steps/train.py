"""Train a translation model, or resume the task's earlier run."""

import argparse
from pathlib import Path

from mtgraph.pipeline.io.corpus import pair_files
from mtgraph.pipeline.spec.architecture import Architecture
from mtgraph.pipeline.spec.artifacts import MODEL
from mtgraph.pipeline.spec.settings import STUDENTS, TrainingSettings
from mtgraph.pipeline.steps.options import add_best_model, add_pretrained, add_settings
from mtgraph.pipeline.steps.resumable import add_time_limit, resumable_run
from mtgraph.pipeline.store.integrity import verify_hashes
from mtgraph.pipeline.training.job import TrainingJob
from mtgraph.pipeline.training.trainer import train


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--mixed-in", type=Path, help="a second corpus, for the first stage")
    parser.add_argument("--student-model", choices=STUDENTS)
    parser.add_argument("--devset", type=Path, required=True)
    parser.add_argument("--vocabulary", type=Path)
    parser.add_argument("--mode", choices=("init", "continue"), default="init")
    add_pretrained(parser)
    add_best_model(parser)
    add_time_limit(parser)
    add_settings(parser, Architecture, TrainingSettings)


def run(options: argparse.Namespace) -> None:
    with resumable_run(options) as (task_run, scratch):
        if options.pretrained:
            verify_hashes(options.pretrained, options.sha256)
        job = TrainingJob(
            src=options.src,
            trg=options.trg,
            corpus=pair_files(options.corpus, options.src, options.trg),
            devset=pair_files(options.devset, options.src, options.trg),
            output=options.output,
            scratch=scratch,
            options=Architecture.select(vars(options)) | TrainingSettings.select(vars(options)),
            best_metric=options.best_model,
            vocabulary=options.vocabulary,
            pretrained=options.pretrained and options.pretrained / (options.weights or MODEL),
            continues=options.mode == "continue",
            mixed_in=options.mixed_in and pair_files(options.mixed_in, options.src, options.trg),
            student=options.student_model,
        )
        train(job, task_run)
