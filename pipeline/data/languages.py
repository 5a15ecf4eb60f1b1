"""Language identification with CLD2. A line is foreign only if there is little doubt of it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pycld2

from mtgraph.pipeline.data.lengths import measure
from mtgraph.pipeline.io.corpus import Row
from mtgraph.pipeline.io.logs import log

# Fewer say too little about a line's language.
FEWEST_LETTERS = 20
SWAP_SAMPLE = 1000

_KNOWN = {code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
_SPELLINGS = {"he": "iw", "jv": "jw", "nb": "no", "fil": "tl", "cmn": "zh", "bho": "bh"}
# CLD2 takes these for one another too often to tell them apart line by line.
_RELATIVES = [
    {"es", "gl", "pt"},
    {"ca", "oc"},
    {"da", "nn", "no"},
    {"bs", "hr", "sr", "sr-ME"},
    {"bg", "mk"},
    {"mk", "sr"},
    {"cs", "sk"},
    {"id", "ms"},
    {"af", "nl"},
    {"zh", "zh-Hant"},
    {"bh", "hi", "mr", "ne"},
    {"as", "bn"},
    {"bo", "dz"},
    {"am", "ti"},
    {"rn", "rw"},
    {"nr", "ss", "xh", "zu"},
    {"nso", "st", "tn"},
]
# CLD2 knows these in each script that is in wide use, and most others in just one.
_IN_ANY_SCRIPT = {"zh", "sr", "uz"}
# A line with this much of its own language is a sentence that quotes another, or names names.
_OWN_PERCENT = 25
# CLD2's score, which is near 1,000 for typical text, times the bytes of the line.
_LEAST_EVIDENCE = 25_000
_FEWEST_SWAPPED = 0.2
# Placeholders, tags, addresses and identifiers look English in every language.
_CODE = re.compile(
    r"%\(\w*\)\w|\{[^{}]*\}|<[^<>]*>|\b(https?://|www\.)[!-~]+|\b[a-z0-9]+[_@][\w.]+", re.ASCII
)
_KANA = re.compile("[\u3041-\u30fa]")


def _code(language: str) -> str | None:
    """CLD2's name for a language that it knows."""
    base, *subtags = re.split("[-_]", language.lower())
    code = _SPELLINGS.get(base, base)
    names_script = any(len(tag) == 4 and tag.isalpha() for tag in subtags)
    return code if code in _KNOWN and (code in _IN_ANY_SCRIPT or not names_script) else None


def _family(code: str) -> set[str]:
    return {code}.union(*(group for group in _RELATIVES if code in group))


def are_relatives(first: str, second: str) -> bool:
    one, other = (re.split("[-_]", language.lower())[0] for language in (first, second))
    return _SPELLINGS.get(one, one) in _family(_SPELLINGS.get(other, other))


def _detect(line: str, hint: str | None = None) -> Any:
    """Up to three (name, code, percent, score), the likeliest first. None if it is unsure."""
    try:
        reliable, _, found = pycld2.detect(line, isPlainText=True, hintLanguage=hint)
    except pycld2.error:  # It refuses control codes and non-characters.
        printable = "".join(filter(str.isprintable, line))
        return _detect(printable, hint) if printable != line else None
    return found if reliable else None


class Identifier:
    """Finds the lines that are not in one language."""

    def __init__(self, language: str) -> None:
        self._code = _code(language)
        self.knows_language = self._code is not None
        self._family = _family(self._code or "")

    def is_foreign(self, line: str) -> bool:
        if not self._seems_foreign(line):
            return False
        prose = _CODE.sub(" ", line)
        return prose == line or (
            measure([prose])[1][0] >= FEWEST_LETTERS and self._seems_foreign(prose)
        )

    def _seems_foreign(self, line: str) -> bool:
        found = _detect(line, self._code)
        if not found or found[0][1] in self._family or found[0][1] == "un":
            return False
        if found[0][3] * len(line.encode()) < _LEAST_EVIDENCE:
            return False
        # Han characters alone could be either language.
        if {found[0][1][:2], self._code} == {"ja", "zh"} and not _KANA.search(line):
            return False
        return sum(percent for _, code, percent, _ in found if code in self._family) < _OWN_PERCENT


def warn_if_swapped(sample: Iterable[Row], languages: Sequence[str], name: str) -> bool:
    """Here relatives are told apart too: a vote can bear the mistakes that a filter cannot."""
    src, trg = languages
    codes = [_code(src), _code(trg)]
    if codes[0] == codes[1]:
        return False
    straight = swapped = 0
    for pair in sample:
        found = [each[0][1].split("-")[0] if each else "un" for each in map(_detect, pair)]
        straight += all(code in (None, seen) for code, seen in zip(codes, found, strict=True))
        swapped += all(code in (None, seen) for code, seen in zip(codes, found[::-1], strict=True))
    share = 0.5 if None in codes or are_relatives(src, trg) else _FEWEST_SWAPPED
    if seems_swapped := swapped > share * (straight + swapped):
        log.warning(
            f"{name}: source and target seem to be swapped. In {swapped:,} of "
            f"{straight + swapped:,} pairs identified, the {src} side is in {trg} and the {trg} "
            f"side is in {src}. Exchange the two files or columns."
        )
    return seems_swapped
