"""Record what a task offers to later ones, in its attribute `outputs`.

An output maps the name under which a reader sees each file to the name of the artifact.
"""

from typing import Any

from taskgraph.transforms.base import TransformConfig, TransformSequence
from voluptuous import ALLOW_EXTRA, In, Optional, Schema

from mtgraph.config import TrainingConfig
from mtgraph.config.datasets import HELD_OUT
from mtgraph.graph.parameters import training_config
from mtgraph.pipeline.spec import artifacts
from mtgraph.pipeline.spec.settings import METRICS
from mtgraph.transforms import Tasks, Transformed

# Outputs that are parallel text, and the stem of their artifacts' names.
_CORPORA = {
    "train-set": artifacts.CORPUS,
    "devtest-set": artifacts.CORPUS,
    "test-set": artifacts.CORPUS,
    "cleaned-set": artifacts.CORPUS,
    "corpus": artifacts.CORPUS,
    "devset": artifacts.DEVSET,
}

SCHEMA = Schema(
    {Optional("outputs"): [In([*_CORPORA, "held-out-test-set", "vocabulary", "model"])]},
    extra=ALLOW_EXTRA,
)

transforms = TransformSequence()
transforms.add_validate(SCHEMA)


@transforms.add
def record_outputs(config: TransformConfig, tasks: Tasks) -> Transformed:
    training = training_config(config.params)
    for task in tasks:
        attributes = task["attributes"]
        offered = attributes["outputs"] = {}
        for name in task.pop("outputs", []):
            if name in _CORPORA:
                offered[name] = _corpus(_CORPORA[name], training)
            elif name == "vocabulary":
                offered[name] = _vocabulary(attributes, training)
            elif name == "model":
                offered[name] = _weights(attributes, training) | _vocabulary(attributes, training)
            elif not training.datasets("test"):
                offered["test-set"] = _corpus(artifacts.HELD_OUT_TEST, training)
                attributes["dataset"] = HELD_OUT
        yield task


def _corpus(stem: str, training: TrainingConfig) -> dict[str, str]:
    seen, published = (
        artifacts.corpus_files(name, training.src, training.trg)
        for name in (artifacts.CORPUS, stem)
    )
    return dict(zip(seen, published, strict=True))


def _vocabulary(attributes: dict[str, Any], training: TrainingConfig) -> dict[str, str]:
    own = artifacts.vocabulary_files(
        attributes["src"], attributes["trg"], training.split_vocabulary
    )
    return {name: name for name in attributes.get("pretrained", {}).get("vocabulary", own)}


def _weights(attributes: dict[str, Any], training: TrainingConfig) -> dict[str, str]:
    pretrained = attributes.get("pretrained", {})
    if pretrained.get("mode") == "use":
        # The parent chose its weights by its own metric, and an export must not claim another.
        chosen = (
            metric
            for metric in METRICS
            if pretrained["weights"].endswith(artifacts.best_weights(metric))
        )
        attributes["best-model"] = next(chosen, training.best_metric)
        return {artifacts.MODEL: pretrained["weights"]}
    return {artifacts.MODEL: artifacts.final_weights(training.best_metric)}
