"""The native kernels against torch's own operations, and how they are built."""

import copy
import dataclasses
import logging
import os
import platform
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mtgraph.pipeline.decoding.search import beam_search
from mtgraph.pipeline.model.incremental import fastest_decoder
from mtgraph.pipeline.model.native.library import SWITCH, kernels_for
from mtgraph.pipeline.model.native.modules import with_fast_products
from mtgraph.pipeline.model.native.transformer import fastest_transformer
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.settings.groups import DecodingSettings
from support.commands import command
from support.models import (
    CPU,
    PAIRS,
    PLAIN,
    SIZE,
    architectures,
    loss_and_gradient,
    needs_compiler,
    random_row,
    sentences,
)


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@needs_compiler
@given(
    architectures,
    st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4),
    st.sampled_from([(), (0.3,), (0.1, 0.0, 0.2), (0.1, 0.2, 0.0)]),
)
def test_the_kernels_give_torchs_loss_and_gradient(architecture, pairs, rates):
    (loss, gradient), (expected_loss, expected) = (
        loss_and_gradient(make, architecture, pairs, rates=rates)
        for make in (fastest_transformer, Transformer)
    )
    assert loss.item() == pytest.approx(expected_loss.item(), rel=1e-4)
    assert (gradient - expected).norm() < 1e-3 * expected.norm()


@needs_compiler
def test_threads_share_the_work_and_repeat_their_bits(three_threads):
    first, again = (loss_and_gradient(fastest_transformer, PLAIN, PAIRS * 3)[1] for _ in range(2))
    assert torch.equal(first, again)
    expected = loss_and_gradient(Transformer, PLAIN, PAIRS * 3)[1]
    assert (first - expected).norm() < 1e-4 * expected.norm()


@needs_compiler
def test_bfloat16_kernels_follow_float32():
    rounded = loss_and_gradient(fastest_transformer, PLAIN, PAIRS, torch.bfloat16, (0.1,))
    exact = loss_and_gradient(Transformer, PLAIN, PAIRS, rates=(0.1,))
    assert rounded[0].item() == pytest.approx(exact[0].item(), rel=0.01)
    assert 0.99 < torch.cosine_similarity(rounded[1], exact[1], dim=0) < 1


@needs_compiler
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "name",
    ["encoder_l1_self_Wq", "encoder_l1_ffn_b1", "decoder_l2_context_bk", "decoder_ff_logit_out_b"],
)
def test_a_nan_anywhere_reaches_the_loss(name, dtype):
    assert loss_and_gradient(fastest_transformer, PLAIN, PAIRS, dtype, spoil=name)[0].isnan()


@needs_compiler
@given(
    architectures, st.lists(sentences, min_size=1, max_size=4), st.randoms(use_true_random=False)
)
@torch.no_grad()
def test_steps_agree_however_the_beam_is_reordered(architecture, sources, random):
    layout, row = random_row(architecture)
    decoders = [
        fastest_decoder(make(architecture, layout.views(row)), Packed.from_lists(sources, CPU))
        for make in (fastest_transformer, Transformer)
    ]
    tokens, count, width = None, len(sources), 1
    # A wider beam than was announced, so that the caches must grow.
    for _ in range(14):
        torch.testing.assert_close(*(each.step(tokens) for each in decoders), rtol=1e-3, atol=1e-3)
        staying = random.sample(range(count), count - (count > 1 and random.randrange(5) == 0))
        rows = [n * width + random.randrange(width) for n in staying for _ in range(3)]
        for decoder in decoders:
            decoder.keep(torch.tensor(rows), torch.tensor(staying))
        count, width = len(staying), 3
        tokens = torch.tensor([random.randrange(SIZE) for _ in rows])


@needs_compiler
@given(
    architectures,
    st.lists(sentences, min_size=1, max_size=20),
    st.sampled_from([1, 2, 4, 13]),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_the_search_keeps_torchs_rules(architecture, sources, beam_size, has_shortlist, random):
    layout, row = random_row(architecture)
    starts = [random.sample(range(1, SIZE), random.choice([0, 0, 2])) for _ in sources]
    allowed = [[*{0, *s, *random.sample(range(SIZE), 3)}] for s in starts if has_shortlist]
    settings = DecodingSettings(beam_size=beam_size, max_length_factor=0.3)
    ours, torchs = (
        beam_search(
            make(architecture, layout.views(row)), sources, settings, 0, [1], (), starts, allowed
        )
        for make in (fastest_transformer, Transformer)
    )
    for beam, expected in zip(ours, torchs, strict=True):
        assert [each.score for each in beam] == pytest.approx([e.score for e in expected], abs=2e-3)
        if len(beam) == 1 or beam[0].score - beam[1].score > 0.01:
            assert beam[0].tokens == expected[0].tokens


def first_scores(architecture, sources, int8):
    layout, row = random_row(architecture)
    model = fastest_transformer(architecture, layout.views(row), int8=int8)
    with torch.no_grad():
        return fastest_decoder(model, Packed.from_lists(sources, CPU)).step(None)


@needs_compiler
@given(architectures, st.lists(sentences, min_size=1, max_size=8))
def test_8_bit_products_follow_float32_whatever_the_batch(architecture, sources):
    rounded, exact = (first_scores(architecture, sources, int8) for int8 in (True, False))
    spread = (exact - exact.mean(dim=1, keepdim=True)).norm()
    assert 0 < (rounded - exact).norm() < 0.25 * spread
    assert torch.equal(first_scores(architecture, sources[-1:], True), rounded[-1:])


@needs_compiler
@given(architectures, sentences, st.permutations(range(SIZE)))
def test_a_shortlist_of_all_tokens_changes_no_8_bit_score(architecture, source, tokens):
    layout, row = random_row(architecture)
    model = fastest_transformer(architecture, layout.views(row), int8=True)
    settings = DecodingSettings(max_length_factor=0.3)
    (listed,), (whole,) = (
        beam_search(model, [source], settings, 0, allowed=each) for each in ([tokens], ())
    )
    assert [each.score for each in listed] == pytest.approx([e.score for e in whole], abs=1e-4)


@pytest.mark.slow
@needs_compiler
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
@pytest.mark.parametrize("without", ["avx512vnni", "avx512f", "avx"])
def test_older_processors_get_the_same_8_bit_products(without, monkeypatch):
    architecture = dataclasses.replace(PLAIN, dim_emb=96, transformer_dim_ffn=150)
    sources = [[n, 0] for n in range(1, 21)]
    expected = first_scores(architecture, sources, True)
    monkeypatch.setenv("CXX", f"g++ -mno-{without}")
    errors = (first_scores(architecture, sources, True) - expected).abs().amax(dim=1)
    # In a few rows, another last bit of a float tips the rounding to a byte.
    assert errors.median() < 1e-4


@needs_compiler
@given(
    st.tuples(*[st.sampled_from([1, 5, 6, 17, 64, 65, 300])] * 3), st.tuples(*[st.booleans()] * 3)
)
def test_a_product_of_any_shape_is_torchs(shape, choices):
    (rows, depth, columns), (*transposed, adds) = shape, choices
    left, right = (
        torch.randn(size[::-1]).T if turned else torch.randn(size)
        for size, turned in zip([(rows, depth), (depth, columns)], transposed, strict=True)
    )
    result = torch.randn(rows, columns)
    expected = left @ right + adds * result
    factors = left, *left.stride(), right, *right.stride()
    kernels_for(CPU, torch.float32).run("product", *shape, *factors, result, adds)
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-4)


@needs_compiler
def test_torchs_own_layers_give_the_same_with_the_kernels_products(monkeypatch):
    monkeypatch.setattr(kernels_for(CPU, torch.float32), "multiplies", True)
    plain = nn.Sequential(nn.Linear(70, 9), nn.Tanh(), nn.Linear(9, 130))
    fast, inputs = with_fast_products(copy.deepcopy(plain)), torch.randn(3, 5, 70)
    ours, torchs = (
        torch.autograd.grad(each(inputs).square().sum(), list(each.parameters()))
        for each in (fast, plain)
    )
    assert type(fast[0]) is not nn.Linear and fast.state_dict().keys() == plain.state_dict().keys()
    torch.testing.assert_close(ours, torchs, rtol=1e-4, atol=1e-4)


@needs_compiler
def test_a_search_on_several_threads_finds_what_torch_finds(three_threads):
    layout, row = random_row(PLAIN)
    sources = [source for source, _ in PAIRS] * 3
    found = [
        beam_search(make(PLAIN, layout.views(row)), sources, DecodingSettings(), eos_id=0)
        for make in (fastest_transformer, Transformer)
    ]
    ours, torchs = ([best.tokens for best, *_ in each] for each in found)
    assert ours == torchs


@needs_compiler
def test_under_a_callers_autocast_torch_serves():
    layout, row = random_row(PLAIN)
    models = [make(PLAIN, layout.views(row)) for make in (fastest_transformer, Transformer)]
    source = Packed.from_lists([source for source, _ in PAIRS], CPU)
    with torch.autocast("cpu"):
        assert torch.equal(*(model.encode(source) for model in models))
    with pytest.raises(TypeError, match="bfloat16"):
        models[0].kernels.run("rectify", 1, 1, row[:1].bfloat16(), row[:1])


def test_the_switch_turns_the_kernels_off(monkeypatch):
    monkeypatch.setenv(SWITCH, "0")
    assert kernels_for(CPU, torch.float32) is None


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "'unclosed"])
def test_without_a_compiler_torch_serves_and_the_log_says_so_once(monkeypatch, caplog, compiler):
    monkeypatch.delenv(SWITCH, raising=False)
    monkeypatch.setenv("CXX", compiler)
    layout, row = random_row(PLAIN)
    with caplog.at_level(logging.INFO):
        models = [fastest_transformer(PLAIN, layout.views(row)) for _ in range(2)]
    assert [model.kernels for model in models] == [None, None]
    assert caplog.text.count("Install g++") == 1


@needs_compiler
def test_the_cache_may_be_unwritable_or_damaged(tmp_path):
    def builds(cache):
        script = "from mtgraph.pipeline.model.native.library import *;"
        script += "kernels = kernels_for(torch.device('cpu'), torch.float32);"
        script += "print(kernels.run('attention_room', 1, 1) > 0)"
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        return command(sys.executable, "-c", script, env=environment).stdout == "True\n"

    assert builds(tmp_path)
    (library,) = (tmp_path / "mtgraph").iterdir()
    whole = library.read_bytes()
    library.write_bytes(whole[: len(whole) // 2])
    assert builds(tmp_path)
    assert library.stat().st_size == len(whole)
    assert builds(library)
