"""How likely a model finds given translations."""

import math
from collections.abc import Sequence

import torch

from mtgraph.pipeline.decoding.text import LONGEST_SCORED
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.model.packing import Packed, group_by_length
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.vocab.vocabulary import Vocabularies

_BATCH_SLOTS = {"cpu": 2000, "cuda": 16_000}


def score_pairs(
    model: Transformer, vocabularies: Vocabularies, pairs: Sequence[Pair]
) -> list[float]:
    """Each pair's mean log-probability per target token. One with a blank side gets -inf."""
    found = zip(pairs, log_probabilities(model, vocabularies, pairs), strict=True)
    return [total / tokens if all(pair) else -math.inf for pair, (total, tokens) in found]


@torch.no_grad()
def log_probabilities(
    model: Transformer, vocabularies: Vocabularies, pairs: Sequence[Pair]
) -> list[tuple[float, int]]:
    """Each pair's log-probability, and its count of target tokens."""
    sides = [
        [ids[:LONGEST_SCORED] for ids in vocabulary.encode([pair[side] for pair in pairs])]
        for side, vocabulary in enumerate((vocabularies.source, vocabularies.target))
    ]
    lengths = [max(map(len, pair)) for pair in zip(*sides, strict=True)]
    scores = [(0.0, 0)] * len(pairs)
    for batch in group_by_length(lengths, _BATCH_SLOTS[model.device.type]):
        source, target = (
            Packed.from_lists([side[index] for index in batch], model.device) for side in sides
        )
        logits = model.logits(model.decode(target, model.encode(source), source))
        per_token = logits.log_softmax(dim=1).gather(1, target.tokens[:, None])[:, 0]
        grid = per_token[target.row_of_slot].view(target.sentences, -1) * target.slot_is_token
        for index, total in zip(batch, grid.sum(dim=1).tolist(), strict=True):
            scores[index] = total, len(sides[1][index])
    return scores
