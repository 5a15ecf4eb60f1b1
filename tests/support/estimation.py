"""Quality labels on the toy language pair, and models small enough to learn them in seconds."""

import random
import shutil

import pytest

from mtgraph.pipeline.io.corpus import pair_files, write_pairs
from mtgraph.pipeline.quality.estimation.rows import Rows
from mtgraph.pipeline.steps.main import main
from support import toy

PREDICTOR = {
    "depth": 1,
    "dim_emb": 32,
    "transformer_heads": 2,
    "spm_vocab_size": 100,
    "learn_rate": 0.01,
    "dropout": 0,
    "after": "50u",
}
ESTIMATOR = {"hidden_size": 16, "learn_rate": 0.01, "max_length": 48}


def step(name, output, expect=0, **options):
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main([name, "--src=en", "--trg=de", f"--output={output}", *words]) == expect
    shutil.rmtree(output.parent / "scratch", ignore_errors=True)
    return output


def write_corpus(folder, count, seed=9):
    write_pairs(pair_files(folder, "en", "de"), toy.pairs(count, seed))
    return folder


def spoiled_rows(count, seed=0):
    """Translations with some wrong words, or without their last one. Scores are HTER."""
    generator, pairs = random.Random(seed), []
    labels = {"words": [], "gaps": [], "source": [], "sentence": []}
    for source, target in toy.pairs(count, seed):
        right = target.split()
        absent = [word for word in toy.TARGET_WORDS if word not in right]
        words = [generator.choice(absent) if generator.random() < 0.2 else w for w in right]
        cut = generator.random() < 0.35
        words = words[: len(words) - cut]
        tags = [float(word != wanted) for word, wanted in zip(words, right, strict=False)]
        pairs.append((source, " ".join(words)))
        labels["words"].append(tags)
        labels["gaps"].append([0.0] * len(words) + [float(cut)])
        labels["source"].append(tags + [1.0] * cut)
        labels["sentence"].append([(sum(tags) + cut) / len(right)])
    return Rows(pairs, labels, "hter")


def write_encoder(folder):
    import torch

    transformers = pytest.importorskip("transformers")
    torch.manual_seed(1)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *toy.SOURCE_WORDS, *toy.TARGET_WORDS]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=24,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=40,
    )
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "BertTokenizer", "do_lower_case": false}'
    )
    return folder
