"""Rules that drop pairs which cannot be good translations."""

import re
from collections.abc import Iterable, Iterator

from mtgraph.pipeline.data.statistics import Statistics
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.spec.cleaning import CleaningSettings

_LETTER = re.compile(r"[^\W\d_]")
# Each of these characters is a syllable or a word: Han, kana, Hangul and Ethiopic.
_SYLLABIC = re.compile(
    "[\u1200-\u137f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)
_SYLLABLE_LENGTH = 2.5
# Short texts differ in length by chance, so this is added to both sides of the ratio.
_RATIO_SLACK = 10


def clean(
    pairs: Iterable[Pair], settings: CleaningSettings, statistics: Statistics
) -> Iterator[Pair]:
    for pair in pairs:
        if reason := _fault(pair, settings):
            statistics.drop(reason, pair)
        else:
            statistics.kept += 1
            yield pair


def _fault(pair: Pair, settings: CleaningSettings) -> str | None:
    if max(map(len, pair)) > settings.max_characters:
        return "too-long"
    if bool(_LETTER.search(pair[0])) != bool(_LETTER.search(pair[1])):
        return "letters-on-one-side"
    shorter, longer = sorted(_length(side) + _RATIO_SLACK for side in pair)
    if longer > settings.max_length_ratio * shorter:
        return "length-ratio"
    return None


def _length(text: str) -> float:
    syllables = 0 if text.isascii() else len(_SYLLABIC.findall(text))
    return len(text) + (_SYLLABLE_LENGTH - 1) * syllables
