"""From lines of text to token ids and back, around any decoder."""

import abc
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.io.lines import repair, to_segment
from mtgraph.pipeline.spec.settings import DecodingSettings
from mtgraph.pipeline.vocab.vocabulary import Vocabularies, Vocabulary

Tokens = list[int]


@dataclass(frozen=True)
class Hypothesis:
    tokens: Tokens
    """Without the end-of-sentence token."""
    score: float
    """The log-probability, divided by the length to the power `normalize`."""


# Tokens a side. Attention over a stray document would exhaust the memory.
LONGEST_SCORED = 600

_SENTENCE_ENDS = tuple(".!?。！？؟।")
_WORD_START = "▁"


class TextTranslator(abc.ABC):
    def __init__(self, vocabularies: Vocabularies, settings: DecodingSettings) -> None:
        self.vocabularies = vocabularies
        self.settings = settings

    @abc.abstractmethod
    def search(self, sources: Sequence[Tokens], starts: Sequence[Tokens]) -> list[list[Hypothesis]]:
        """Each source's translations, the best first, all beginning with its start."""

    @abc.abstractmethod
    def score(self, pairs: Sequence[Pair]) -> list[float]:
        """Each pair's log-probability, the end of the sentence included."""

    def is_scored_whole(self, pair: Pair) -> bool:
        sides = zip(pair, (self.vocabularies.source, self.vocabularies.target), strict=True)
        return all(
            # No token is shorter than a byte, but for the word start and the end.
            len(text.encode()) + 3 <= LONGEST_SCORED
            or len(side.encode([text])[0]) <= LONGEST_SCORED
            for text, side in sides
        )

    def share_cores(self, callers: int) -> None:  # noqa: B027 (CTranslate2 has a pool of its own)
        """Prepare for so many threads that translate at once."""

    def with_settings(self, settings: DecodingSettings) -> Self:
        """The same model, which is not loaded again."""
        other = copy.copy(self)
        other.settings = settings
        return other

    def translate(self, lines: Sequence[str]) -> list[str]:
        """One line out for each line in. Blank lines stay blank; long ones go in parts."""
        return [self.vocabularies.target.decode(each[0].tokens) for each in self.hypotheses(lines)]

    def alternatives(self, lines: Sequence[str]) -> list[list[str]]:
        decode = self.vocabularies.target.decode
        return [[decode(found.tokens) for found in each] for each in self.hypotheses(lines)]

    def hypotheses(
        self, lines: Sequence[str], starts: Sequence[str] | None = None
    ) -> list[list[Hypothesis]]:
        """Each line's n-best list. A blank line, or one that goes in parts, has just one entry."""
        source, target = self.vocabularies.source, self.vocabularies.target
        encoded = source.encode([to_segment(repair(line)) for line in lines])
        # Every part gets the language token of a multilingual model.
        prefix = source.prefix_ids
        limit = max(1, self._longest_input() - 1 - len(prefix))
        parts = [_split_long(ids[len(prefix) : -1], limit, source) for ids in encoded]
        sources = [[*prefix, *part, source.eos_id] for line in parts for part in line]
        given = target.encode([to_segment(repair(start)) for start in starts or [""] * len(lines)])
        forced = [
            [] if number else ids[:-1]
            for line, ids in zip(parts, given, strict=True)
            for number in range(len(line))
        ]
        results = iter(self.search(sources, forced))
        by_line = ([next(results) or [Hypothesis([], 0.0)] for _ in line] for line in parts)
        return [found[0] if len(found) == 1 else [_joined(found)] for found in by_line]

    def _longest_input(self) -> int:
        return self.settings.max_length


def _joined(parts: Sequence[Sequence[Hypothesis]]) -> Hypothesis:
    tokens = [token for part in parts for token in part[0].tokens]
    return Hypothesis(tokens, sum(part[0].score for part in parts) / max(1, len(parts)))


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
