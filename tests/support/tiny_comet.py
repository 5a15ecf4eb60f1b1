"""Tiny COMET models in the published layout, with seeded weights.

Run with a Python that has unbabel-comet, this prints the scores that test_comet.py expects:

    python -I tests/support/tiny_comet.py
"""

import json
import random
import string
import tempfile
from pathlib import Path

import torch
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import XLMRobertaConfig, XLMRobertaModel

# The settings of Unbabel/wmt22-comet-da, but for the sizes.
SETTINGS = {
    "class_identifier": "regression_metric",
    "encoder_model": "XLM-RoBERTa",
    "activations": "Tanh",
    "final_activation": None,
    "hidden_sizes": [12, 6],
    "layer": "mix",
    "layer_norm": False,
    "layer_transformation": "sparsemax",
    "pool": "avg",
}
VARIANTS = {
    "wmt22": {},
    "softmax": {"layer_transformation": "softmax", "layer_norm": True},
    "max": {"pool": "max", "final_activation": "Sigmoid"},
    "one layer": {"pool": "cls", "layer": 2, "activations": "Sigmoid"},
}
# Source, translation, reference. One is blank, and one too long for the encoder.
SEGMENTS = [
    ("a dog runs", "ein hund rennt", "ein hund läuft"),
    ("two cats sleep in the sun " * 4, "zwei katzen " * 9, "zwei katzen schlafen"),
    ("hello", "", "hallo"),
    ("good morning", "guten morgen", "guten morgen"),
]


def _write_encoder(folder):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase, "<mask>"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    config = XLMRobertaConfig(
        vocab_size=len(pieces),
        hidden_size=8,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=50,
        type_vocab_size=1,
    )
    config.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return XLMRobertaModel(config, add_pooling_layer=False).state_dict()


def _seeded(name, shape):
    draw = random.Random(name)
    return torch.tensor([2 * draw.random() - 1 for _ in range(shape.numel())]).reshape(shape)


def write_model(folder, **changes):
    """Writes folder/model, and folder/encoder, which its settings name."""
    settings = SETTINGS | {"pretrained_model": str(folder / "encoder")} | changes
    shapes = {f"encoder.model.{k}": v.shape for k, v in _write_encoder(folder / "encoder").items()}
    for number, (rows, columns) in {0: (12, 48), 3: (6, 12), 6: (1, 6)}.items():
        shapes[f"estimator.ff.{number}.weight"] = (rows, columns)
        shapes[f"estimator.ff.{number}.bias"] = (rows,)
    if settings["layer"] == "mix":
        shapes |= {f"layerwise_attention.scalar_parameters.{n}": (1,) for n in range(4)}
        shapes |= {f"layerwise_attention.dropout_{name}": (4,) for name in ("mask", "fill")}
        shapes["layerwise_attention.gamma"] = (1,)
    checkpoint = {
        "state_dict": {name: _seeded(name, torch.Size(shape)) for name, shape in shapes.items()},
        "hyper_parameters": settings,
        "pytorch-lightning_version": "2.0.0",
    }
    (folder / "model/checkpoints").mkdir(parents=True)
    (folder / "model/hparams.yaml").write_text(yaml.safe_dump(settings))
    torch.save(checkpoint, folder / "model/checkpoints/model.ckpt")
    return folder / "model"


def _unbabel_scores(changes):
    import comet

    with tempfile.TemporaryDirectory() as folder:
        checkpoint = write_model(Path(folder), **changes) / "checkpoints/model.ckpt"
        model = comet.load_from_checkpoint(checkpoint, strict=True)
    samples = [dict(zip(("src", "mt", "ref"), segment, strict=True)) for segment in SEGMENTS]
    return [round(score, 6) for score in model.predict(samples, gpus=0, num_workers=1).scores]


if __name__ == "__main__":
    print(json.dumps({name: _unbabel_scores(changes) for name, changes in VARIANTS.items()}))
