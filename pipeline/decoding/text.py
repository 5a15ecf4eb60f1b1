"""From lines of text to token ids and back, around any decoder."""

import abc
from collections.abc import Sequence

from mtgraph.pipeline.io.lines import repair, to_segment
from mtgraph.pipeline.spec.settings import DecodingSettings
from mtgraph.pipeline.vocab.vocabulary import Vocabularies, Vocabulary

Tokens = list[int]

_SENTENCE_ENDS = tuple(".!?。！？؟।")
_WORD_START = "▁"


class TextTranslator(abc.ABC):
    def __init__(self, vocabularies: Vocabularies, settings: DecodingSettings) -> None:
        self.vocabularies = vocabularies
        self.settings = settings

    @abc.abstractmethod
    def search(self, sources: Sequence[Tokens]) -> list[list[Tokens]]:
        """Each source's translations, the best first. Only sources end in the end token."""

    def translate(self, lines: Sequence[str]) -> list[str]:
        """One line out for each line in. Blank lines stay blank; long ones go in parts."""
        return [self.vocabularies.target.decode(found[0]) for found in self._candidates(lines)]

    def alternatives(self, lines: Sequence[str]) -> list[list[str]]:
        """Each line's n-best list. A line that goes in parts has only its best translation."""
        decode = self.vocabularies.target.decode
        return [list(map(decode, found)) for found in self._candidates(lines)]

    def _candidates(self, lines: Sequence[str]) -> list[list[Tokens]]:
        source = self.vocabularies.source
        encoded = source.encode([to_segment(repair(line)) for line in lines])
        # Every part gets the language token of a multilingual model.
        prefix = source.prefix_ids
        limit = max(1, self.settings.max_length - 1 - len(prefix))
        parts = [_split_long(ids[len(prefix) : -1], limit, source) for ids in encoded]
        sources = [[*prefix, *part, source.eos_id] for line in parts for part in line]
        results = iter(self.search(sources))
        by_line = ([next(results) or [[]] for _ in line] for line in parts)
        return [
            found[0] if len(found) == 1 else [[token for part in found for token in part[0]]]
            for found in by_line
        ]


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
