"""Small random models and batches, for comparing ways to compute one Transformer."""

import dataclasses
import os
import shutil

import pytest
import torch
from hypothesis import strategies as st

from mtgraph.pipeline.model.dropout import Dropout
from mtgraph.pipeline.model.loss import cross_entropy
from mtgraph.pipeline.model.native.library import SWITCH
from mtgraph.pipeline.model.native.transformer import fastest_transformer
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.parameters import ParameterLayout
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.settings.architecture import Architecture

needs_compiler = pytest.mark.skipif(
    not shutil.which("g++") or os.environ.get(SWITCH) == "0", reason="the kernels need g++"
)
CPU, SIZE = torch.device("cpu"), 37
KINDS = (
    {},
    {"transformer_preprocess": "n", "transformer_postprocess": "da", "output_omit_bias": True},
    {"transformer_decoder_autoreg": "rnn"},
    {"dialect": "transformers", "transformer_ffn_activation": "swish"},
)
PLAIN = Architecture(
    enc_depth=1,
    dec_depth=2,
    dim_emb=16,
    transformer_heads=2,
    transformer_dim_ffn=21,
    transformer_ffn_activation="relu",
)
# Heads narrower and wider than a vector, and sentences that end on either side of a block's edge.
architectures = st.builds(
    lambda kind, heads, width: dataclasses.replace(
        PLAIN, **kind, transformer_heads=heads, dim_emb=heads * width
    ),
    st.sampled_from(KINDS),
    st.sampled_from([2, 4]),
    st.sampled_from([3, 8, 16, 21, 35]),
)
sentences = st.sampled_from([0, 1, 3, 7, 8, 15, 16, 18, 33]).flatmap(
    lambda n: st.lists(st.integers(1, SIZE - 1), min_size=n, max_size=n).map(lambda ids: [*ids, 0])
)
PAIRS = [([3, 4, 5, 0], [7, 0]), ([6, 0], [2, 3, 9, 0]), ([8] * 20 + [0], [5, 6] * 9 + [0])]


def random_row(architecture):
    layout = ParameterLayout(architecture, (SIZE, SIZE))
    noise = torch.randn(layout.length, generator=torch.Generator().manual_seed(3))
    return layout, layout.initialize(1) + noise * architecture.dim_emb**-0.5


def loss_and_gradient(make, architecture, pairs, dtype=torch.float32, rates=(), spoil=None):
    layout, row = random_row(architecture)
    if spoil:
        layout.views(row)[spoil][0, 0] = torch.nan
    model = make(architecture, layout.views(row.requires_grad_()), dtype, Dropout(*rates))
    assert bool(model.kernels) == (make is fastest_transformer)
    source, target = (Packed.from_lists(side, CPU) for side in zip(*pairs, strict=True))
    loss = cross_entropy(model, source, target, 0.1, torch.arange(len(pairs)) + 0.5)
    return loss.detach(), torch.autograd.grad(loss, row)[0]


def plain_transformer(weights):
    arrays = weights.arrays.items()
    return Transformer(weights.architecture, {name: torch.tensor(each) for name, each in arrays})
