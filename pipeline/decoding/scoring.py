"""How likely a model finds given translations."""

import math
from collections.abc import Sequence

import torch

from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.model.packing import Packed, group_by_length
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.vocab.vocabulary import Vocabularies

_BATCH_SLOTS = {"cpu": 2000, "cuda": 16_000}
# Attention over a stray document would exhaust the memory.
_LONGEST_SCORED = 1000


@torch.no_grad()
def score_pairs(
    model: Transformer, vocabularies: Vocabularies, pairs: Sequence[Pair]
) -> list[float]:
    """Each pair's mean log-probability per target token. One with a blank side gets -inf."""
    sides = [
        [ids[:_LONGEST_SCORED] for ids in vocabulary.encode([pair[side] for pair in pairs])]
        for side, vocabulary in enumerate((vocabularies.source, vocabularies.target))
    ]
    lengths = [max(map(len, pair)) for pair in zip(*sides, strict=True)]
    scores = [-math.inf] * len(pairs)
    for batch in group_by_length(lengths, _BATCH_SLOTS[model.device.type]):
        source, target = (
            Packed.from_lists([side[index] for index in batch], model.device) for side in sides
        )
        logits = model.logits(model.decode(target, model.encode(source), source))
        per_token = logits.log_softmax(dim=1).gather(1, target.tokens[:, None])[:, 0]
        grid = per_token[target.row_of_slot].view(target.sentences, -1) * target.slot_is_token
        means = grid.sum(dim=1) / target.slot_is_token.sum(dim=1)
        for index, mean in zip(batch, means.tolist(), strict=True):
            if all(pairs[index]):
                scores[index] = mean
    return scores
