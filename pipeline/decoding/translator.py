"""Translate lines of text."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from mtgraph.pipeline.decoding.search import beam_search
from mtgraph.pipeline.io.lines import repair, to_segment
from mtgraph.pipeline.model.device import prepare_device
from mtgraph.pipeline.model.packing import group_by_length
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.spec.settings import DecodingSettings
from mtgraph.pipeline.store.directory import open_model
from mtgraph.pipeline.vocab.vocabulary import Vocabularies, Vocabulary

_SENTENCE_ENDS = tuple(".!?。！？؟।")
_WORD_START = "▁"


class Translator:
    def __init__(
        self, model: Transformer, vocabularies: Vocabularies, settings: DecodingSettings
    ) -> None:
        self.model = model
        self.vocabularies = vocabularies
        self.settings = settings

    @classmethod
    def load(cls, location: str | os.PathLike[str], beam_size: int | None = None) -> Self:
        """Open a model directory, mtgraph's or Marian's, with the settings stored in it."""
        stored = open_model(Path(location))
        settings = stored.decoding
        if beam_size is not None:
            settings = dataclasses.replace(settings, beam_size=beam_size)
        model = Transformer.from_weights(stored.weights, prepare_device())
        return cls(model, stored.vocabularies, settings)

    def translate(self, lines: Sequence[str]) -> list[str]:
        """One line out for each line in. Blank lines stay blank; long ones go in parts."""
        source, target = self.vocabularies.source, self.vocabularies.target
        encoded = source.encode([to_segment(repair(line)) for line in lines])
        parts = [
            (number, [*part, source.eos_id])
            for number, ids in enumerate(encoded)
            for part in _split_long(ids[:-1], self.settings.max_length - 1, source)
        ]
        outputs: list[list[int]] = [[] for _ in parts]
        lengths = [len(ids) for _, ids in parts]
        for batch in group_by_length(lengths, self.settings.mini_batch_words):
            sources = [parts[index][1] for index in batch]
            found = beam_search(
                self.model, sources, self.settings, target.eos_id, target.suppressed_ids
            )
            for index, hypotheses in zip(batch, found, strict=True):
                outputs[index] = hypotheses[0].tokens if hypotheses else []
        joined: list[list[int]] = [[] for _ in lines]
        for (number, _), tokens in zip(parts, outputs, strict=True):
            joined[number] += tokens
        return [target.decode(tokens) for tokens in joined]


def _split_long(ids: list[int], limit: int, vocabulary: Vocabulary) -> list[list[int]]:
    """Parts of at most `limit` pieces: sentences where there are any, else runs of whole words."""
    if len(ids) <= limit:
        return [ids] if ids else []
    pieces = [vocabulary.pieces[token] for token in ids]
    parts, start, word_start = [], 0, 0
    for index in range(1, len(ids)):
        starts_word = pieces[index].startswith(_WORD_START)
        word_start = index if starts_word else word_start
        previous = pieces[index - 1]
        if previous.endswith(_SENTENCE_ENDS) and (starts_word or not previous[-1].isascii()):
            cut = index
        elif index - start == limit:
            cut = word_start if word_start > start else index
        else:
            continue
        parts.append(ids[start:cut])
        start = cut
    return [*parts, ids[start:]]
