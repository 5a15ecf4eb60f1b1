"""Words in scripts with and without spaces: what a sentence costs, and how much it would teach."""

import itertools
import unicodedata
import zlib

import numpy as np
import regex

# How much of a word one character is, so that a text counts about as its English version does.
_SHARES = {
    "Han": 0.55,
    "Hiragana": 0.3,
    "Katakana": 0.3,
    "Yi": 0.55,
    "Thai": 0.17,
    "Lao": 0.17,
    "Khmer": 0.14,
    "Myanmar": 0.12,
    "Tibetan": 0.19,
}
_IN_WORD = r"[\p{L}\p{M}\p{N}]"
# Script_Extensions, so that the long-vowel mark is kana; but no accent that Latin uses too.
_RUNS = {name: rf"[\p{{scx={name}}}&&{_IN_WORD}--\p{{scx=Latin}}]+" for name in _SHARES}
_UNSPACED = regex.compile("|".join(f"(?P<{name}>{run})" for name, run in _RUNS.items()), regex.V1)
_WORD = regex.compile(f"{_IN_WORD}+")
# Terms are counted by their hash, so that the memory is fixed. A collision only blurs a rank.
_BUCKETS = 1 << 23


def count_words(text: str) -> int:
    """What a translator is paid for. Punctuation on its own is no word."""
    unspaced = 0.0
    if not text.isascii():
        unspaced = sum(
            len(run[0]) * _SHARES[str(run.lastgroup)] for run in _UNSPACED.finditer(text)
        )
        text = _UNSPACED.sub(" ", text.replace("\u1361", " "))  # Ethiopic's own word space.
    spaced = sum(any(map(str.isalnum, word)) for word in text.split())
    return spaced + (max(1, round(unspaced)) if unspaced else 0)


def plain(text: str) -> str:
    """Without the case and punctuation that tell copies of one sentence apart."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def terms(plain_text: str) -> set[str]:
    """The words and pairs of words. Without spaces, each stretch of about a word's length."""
    found: set[str] = set()
    if not plain_text.isascii():
        for run in _UNSPACED.finditer(plain_text):
            size = round(1 / _SHARES[str(run.lastgroup)])
            found.update(run[0][n : n + size] for n in range(max(1, len(run[0]) - size + 1)))
        plain_text = _UNSPACED.sub(" ", plain_text)
    words = plain_text.split()
    return found.union(words, map(" ".join, itertools.pairwise(words)))


def _buckets(plain_text: str) -> list[int]:
    return sorted({zlib.crc32(term.encode()) % _BUCKETS for term in terms(plain_text)})


class Coverage:
    """A sentence gains by terms that the pool uses often, and the training data seldom.

    The gain is what it adds to the sum, over the pool's terms, of the log of their counts in the
    training data. That sum is highest when both have the same mix.
    """

    def __init__(self) -> None:
        self._in_pool, self._translated = np.zeros((2, _BUCKETS), dtype=np.uint32)

    def add_untranslated(self, plain_text: str) -> None:
        self._in_pool[_buckets(plain_text)] += 1

    def add_translated(self, plain_text: str) -> None:
        self._translated[_buckets(plain_text)] += 1

    def gain(self, plain_text: str) -> float:
        """Adding translated text can only lower it."""
        buckets = _buckets(plain_text)
        # A term that only this sentence has may well never come again.
        uses = (self._in_pool[buckets] - 0.9).clip(min=0.01)
        return float((uses * np.log1p(1 / (1.0 + self._translated[buckets]))).sum())
