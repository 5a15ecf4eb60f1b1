"""Ensembles, n-best lists, sampling, scoring and quantized models."""

import dataclasses
import math
import shutil
from collections import Counter

import numpy as np
import pytest
import requests
import torch

from mtgraph import api
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.decoding.drawing import Sampler
from mtgraph.pipeline.decoding.search import beam_search
from mtgraph.pipeline.decoding.translator import Translator
from mtgraph.pipeline.folders.compiled import write_compiled
from mtgraph.pipeline.folders.directory import open_model
from mtgraph.pipeline.io.corpus import pair_files, read_pairs, write_lines, write_pairs
from mtgraph.pipeline.io.lines import read_lines
from mtgraph.pipeline.steps.main import main
from mtgraph.pipeline.training.trainer import train
from mtgraph.pipeline.training.validation import Validator
from mtgraph.settings.groups import DecodingSettings
from support import toy
from support.commands import mtgraph
from support.models import needs_compiler, plain_transformer
from support.service import service

CPU = torch.device("cpu")
PAIRS = list(toy.pairs(100, seed=7))
LINES = [source for source, _ in PAIRS]


def step(name, output, **options):
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main([name, "--src=en", "--trg=de", f"--output={output}", *words]) == 0
    return output


def agreement(first, second):
    return np.mean([a == b for a, b in zip(first, second, strict=True)])


def loaded(folder):
    stored = open_model(folder)
    return plain_transformer(stored.weights), stored.vocabularies


def mean_scores(folder, pairs):
    return [total / tokens for total, tokens in Translator.load(folder).likelihoods(pairs)]


@pytest.fixture(scope="module")
def weak(make_job):
    """A model that is still unsure, so that its hypotheses differ."""
    job = make_job(toy.LEARNED | {"after": "40u", "seed": 2})
    train(job)
    return job.output


def test_an_ensemble_scores_by_its_members_mean(models, weak):
    (first, vocabularies), (second, _) = loaded(models["joint"]), loaded(weak)
    for source in LINES[:10]:
        ids = vocabularies.source.encode([source])
        best = beam_search([first, second], ids, DecodingSettings(), 0)[0][0]
        pair = source, vocabularies.target.decode(best.tokens)
        alone = [mean_scores(model, [pair])[0] for model in (models["joint"], weak)]
        assert abs(alone[0] - alone[1]) > 0.01
        assert best.score == pytest.approx(np.mean(alone), abs=1e-4)


def test_models_with_different_vocabularies_do_not_decode_together(models):
    with pytest.raises(MtgraphError, match="different vocabularies"):
        api.translate([models["joint"], models["split"]], LINES)


def test_n_best_lists_start_with_the_translation_and_keep_blank_lines(weak):
    translator, lines = Translator.load(weak, 3), [*LINES[:5], "", "cat " * 300]
    found = translator.alternatives(lines)
    assert [each[0].text for each in found] == translator.translate(lines)
    assert [len({found.text for found in each}) for each in found] == [3, 3, 3, 3, 3, 1, 1]


def test_chunks_cover_the_corpus_and_the_closest_hypothesis_beats_the_likeliest(weak, tmp_path):
    write_pairs(pair_files(tmp_path, "en", "de"), PAIRS)

    def translated(name, **options):
        output = step("translate", tmp_path / name, model=weak, corpus=tmp_path, **options)
        return list(read_pairs(pair_files(output, "en", "de")))

    likeliest = translated("whole")
    chunks = [translated(f"c{n}", keep="closest", chunk=n + 1, chunks=3) for n in range(3)]
    closest = [chunks[n % 3][n // 3] for n in range(sum(map(len, chunks)))]
    assert [pair[0] for pair in closest] == [pair[0] for pair in likeliest] == LINES
    assert agreement(closest, PAIRS) > agreement(likeliest, PAIRS)
    assert translated("beyond", chunk=101, chunks=200) == []


def test_sampling_follows_the_distribution():
    chances = torch.tensor([0.1, 0.5, 0.15, 0.25])

    def shares(*method):
        drawn = Sampler(method, [[1]], CPU).perturb(chances.log().expand(20_000, -1)).argmax(dim=1)
        return [Counter(drawn.tolist())[token] / len(drawn) for token in range(4)]

    assert shares("full", "1.0") == pytest.approx(chances.tolist(), abs=0.015)
    assert shares("topk", "2", "0.5") == pytest.approx([0, 0.8, 0, 0.2], abs=0.015)


def test_sampled_translations_vary_but_repeat(weak, tmp_path):
    write_lines(tmp_path / "corpus.en.zst", LINES[:1] * 30)
    options = {"model": weak, "corpus": tmp_path, "beam_size": 1, "output_sampling": "topk,10"}
    first, second = (
        list(read_lines(step("translate", tmp_path / name, **options) / "corpus.de.zst"))
        for name in "ab"
    )
    assert first == second
    assert len(set(first)) > 5


@needs_compiler
def test_8_bit_products_are_used_where_they_are_asked_for(weak, tmp_path):
    lines = [source for source, _ in toy.pairs(500, seed=8)]
    exact, rounded = (list(api.translate(weak, lines, int8=int8)) for int8 in (False, True))
    assert 0.7 < agreement(exact, rounded) < 1
    assert (
        mtgraph("translate", weak, "--int8", input="\n".join(lines)).stdout.splitlines() == rounded
    )
    with service(weak, "--int8") as served:
        body = {"src": [{"text": line} for line in lines]}
        answers = requests.post(served.url + "translate", json=body, timeout=60).json()["tgt"]
    assert [best["text"] for (best,) in answers] == rounded
    write_lines(tmp_path / "corpus.en.zst", lines)
    output = step("translate", tmp_path / "out", model=weak, corpus=tmp_path, precision="int8")
    assert list(read_lines(output / "corpus.de.zst")) == rounded


def test_scores_are_cross_entropies_and_expose_wrong_pairs(models, tmp_path):
    too_long = "cat " * 700, "Katze " * 700
    wrong = list(zip(LINES, (target for _, target in PAIRS[1:]), strict=False))
    write_pairs(pair_files(tmp_path, "en", "de"), [*PAIRS, *wrong, ("cat", ""), too_long])
    output = step("score", tmp_path / "out", model=models["joint"], corpus=tmp_path)
    *scores, blank, refused = map(float, read_lines(output / "scores.zst"))
    assert min(scores[:100]) > np.median(scores[100:]) > blank == refused == -math.inf
    entropy = Validator(PAIRS[:1], ("en", "de")).cross_entropy(*loaded(models["joint"]))
    assert scores[0] == pytest.approx(-entropy, abs=1e-4)


@pytest.mark.parametrize("vocabulary", ["joint", "split"])
@pytest.mark.parametrize("form", ["ctranslate2", "marian"])
def test_an_exported_8_bit_model_translates_like_its_source(models, tmp_path, vocabulary, form):
    quantized = step("quantize", tmp_path / "q", model=models[vocabulary], format=form)
    exported = step("export", tmp_path / "e", model=quantized, beam_size=1)
    shutil.rmtree(quantized)
    lines = [*LINES, "", "cat " * 700]
    found = list(api.translate(exported, lines))
    # So narrow a model is unsure of its repeated words, and rounding flips some.
    assert agreement(found, api.translate(models[vocabulary], lines, beam_size=1)) >= 0.85
    assert api.load_translator(exported).settings.beam_size == 1
    if form == "marian":
        arrays = open_model(exported).weights.arrays
        assert len(np.unique(arrays["encoder_l1_ffn_W1"])) <= 255
    else:
        (exported / "model.bin").unlink()
        (exported / "model.bin").write_bytes(b"damaged")
        with pytest.raises(MtgraphError, match="checksum"):
            api.translate(exported, lines)


PRE_NORM = {
    "transformer-preprocess": "n",
    "transformer-postprocess": "da",
    "transformer-postprocess-top": "n",
}


@pytest.mark.parametrize(
    "shape",
    [
        {"transformer-ffn-activation": "gelu", "transformer-postprocess-emb": "nd"},
        {"transformer-ffn-activation": "swish", "tied-embeddings-src": True, **PRE_NORM},
        {"output-omit-bias": True, "dec-depth": 2},
    ],
)
def test_ctranslate2_computes_the_same_model(make_job, tmp_path, shape):
    import ctranslate2

    job = make_job(toy.TINY | shape | {"after": "40u", "valid-freq": 40})
    train(job)
    write_compiled(stored := open_model(job.output), tmp_path, quantization=None)
    pieces = stored.vocabularies.source.pieces
    sides = [
        [[pieces[n] for n in ids[:-1]] for ids in stored.vocabularies.source.encode(side)]
        for side in zip(*PAIRS, strict=True)
    ]
    theirs = [
        np.mean(r.log_probs) for r in ctranslate2.Translator(str(tmp_path)).score_batch(*sides)
    ]
    assert theirs == pytest.approx(mean_scores(job.output, PAIRS), abs=1e-4)


def test_a_student_that_cannot_be_exported_is_refused_before_training(make_job):
    job = make_job(toy.TINY | {"after": "2u", "transformer-dim-ffn": 32}, student="tiny")
    train(job)
    assert open_model(job.output).weights.architecture.has_ssru
    again = make_job({"after": "2u"}, pretrained=job.output, student="shallow")
    with pytest.raises(MtgraphError, match="SSRU decoder"):
        train(again)
    train(dataclasses.replace(again, student="tiny"))


def test_compiling_leaves_the_model_as_it_was(models, tmp_path):
    write_compiled(stored := open_model(models["joint"]), tmp_path)
    for name, array in open_model(models["joint"]).weights.arrays.items():
        assert np.array_equal(stored.weights.arrays[name], array), name
