"""Recognize the words that head a column or a file: `de-DE`, `German`, `Source text`."""

import functools
import re
from collections.abc import Sequence

import pycld2

from mtgraph.pipeline.data import locales

_PAIRS = (
    ("source", "target"),
    ("src", "trg"),
    ("src", "tgt"),
    ("source", "translation"),
    ("source", "reference"),
    ("src", "ref"),
    ("original", "translation"),
    ("source", "translated"),
    ("original", "translated"),
    ("text", "translation"),
    ("input", "output"),
    ("msgid", "msgstr"),
)
_ROLES = {role for pair in _PAIRS for role in pair}
_FILLERS = {"text", "sentence", "sentences", "segment", "string"}
_OWN_NAMES = (
    "ar:العربية bg:български ca:català cs:čeština da:dansk de:deutsch el:ελληνικά es:español "
    "et:eesti fa:فارسی fi:suomi fr:français he:עברית hi:हिन्दी hr:hrvatski hu:magyar it:italiano "
    "ja:日本語 ko:한국어 lt:lietuvių lv:latviešu nl:nederlands no:norsk pl:polski pt:português "
    "ro:română ru:русский sk:slovenčina sl:slovenščina sv:svenska th:ไทย tr:türkçe uk:українська "
    "vi:tiếng_việt zh:中文"
)
_CODES = {
    name.casefold(): code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES
} | {name.casefold(): code for code, name in (each.split(":") for each in _OWN_NAMES.split())}
_REMARK = re.compile(r"[(\[].*")
_LONGEST = 60


def fold(label: str) -> str:
    return label.strip(' \t\r\xa0\ufeff"').casefold()


def _core(label: str) -> str:
    """A language's code or a role, if that is what the label says."""
    if len(label) > _LONGEST:
        return ""
    words = re.findall(r"[^\s_:#]+", _REMARK.sub("", fold(label)))
    core = "_".join(word for word in words if word not in _FILLERS) or "text" * bool(words)
    return _CODES.get(core, core)


@functools.lru_cache(maxsize=256)
def find_sides(labels: tuple[str, ...], languages: tuple[str, ...]) -> tuple[int, ...] | None:
    """Where each language stands among a header's or a record's labels. None if that is unclear."""
    cores = list(map(_core, labels))
    remarks = [fold(label)[:_LONGEST].partition("(")[2].rstrip(")") for label in labels]
    candidates: list[tuple[list[str], Sequence[str | None]]] = [
        (cores, locales.assign(languages, cores)),
        (remarks, locales.assign(languages, remarks)),
        *((cores, roles) for roles in (_PAIRS if len(languages) == 2 else [["text"]])),
    ]
    for words, wanted in candidates:
        if all(words.count(word) == 1 if word else False for word in wanted):
            return tuple(words.index(str(word)) for word in wanted)
    return None


def names_language(label: str, language: str) -> bool:
    return locales.distance(language, _core(label)) is not None


def names_any_language(label: str) -> bool:
    return re.split("[-_]", _core(label))[0] in _CODES.values()


def is_heading(label: str, language: str) -> bool:
    """Whether a file's first line may stand above its text."""
    return _core(label) in _ROLES or names_language(label, language)
