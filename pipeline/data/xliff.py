"""Translators' files in XLIFF 1.2 and 2.x. Each finished segment is a pair."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mtgraph.pipeline.data import drafts, locales, markup
from mtgraph.pipeline.data.importing import Import, Row
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError

_PLACEHOLDERS = markup.NATIVE_CODE | {"x", "bx", "ex", "sc", "ec"}
# A noncharacter that marks where a placeholder stood, until the spaces around it are joined.
_GAP = "\ufdd1"
_GAPS = re.compile(f"(?<![ {_GAP}]) *+{_GAP}[ {_GAP}]*+")


class _Segment(NamedTuple):
    source: str
    target: str
    state: str


def xliff_rows(path: Path, job: Import) -> Iterator[Row]:
    """One row for each segment, so messages count segments."""
    units = markup.read_units(
        path, job.name, "xliff", ("trans-unit", "unit"), job.settings.encoding_of(0)
    )
    others, found = set[str](), 0
    for unit, around in units:
        codes = _languages(unit, around)
        sides = _sides(job.languages, codes)
        found += sides is not None
        locked = unit.get("translate", around.get("translate")) == "no"
        for segment in _segments(unit):
            if sides is None:
                if len(others) < 10:
                    others.add(" to ".join(code or "?" for code in codes))
                reason = "other-languages"
            elif locked or unit.get("restype") == "x-gettext-domain-header":
                reason = "not-for-translation"
            elif 1 in sides and drafts.is_unfinished(segment.target, segment.state, job):
                reason = drafts.REASON
            else:
                yield tuple(segment[side] for side in sides)
                continue
            job.statistics.drop(reason, segment[:2])
            yield ()
    drafts.report(job, "segments")
    if others:
        cause = f"not in {' and '.join(job.languages)}, but {', '.join(sorted(others))}"
        if not found:
            raise MtgraphError(f"{job.name}: its units are {cause}. Check src and trg.")
        log.info(f"{job.name}: some units are {cause}.")


def _languages(unit: Element, around: Mapping[str, str]) -> tuple[str, str]:
    def code(tag: str, *attributes: str) -> str:
        own = "" if (side := unit.find(tag)) is None else side.get("xml:lang", "")
        return next(filter(None, (own, *map(around.get, attributes))), "").strip()

    source = code("source", "source-language", "srcLang")
    return source, code("target", "target-language", "trgLang")


@functools.lru_cache(maxsize=256)
def _sides(languages: tuple[str, ...], codes: tuple[str, str]) -> tuple[int, ...] | None:
    """0 for a language in <source>, 1 for one in <target>. One that goes unstated may be any."""
    stated = locales.assign(languages, filter(None, codes))
    unstated = (side for side, code in enumerate(codes) if not code)
    sides = [codes.index(code) if code else next(unstated, -1) for code in stated]
    return None if -1 in sides else tuple(sides)


def _segments(unit: Element) -> Iterator[_Segment]:
    """Only a unit's own children count: <alt-trans> and <matches> hold suggestions."""
    if unit.tag == "unit":
        for each in unit.iterfind("segment"):
            source, target = _text(each.find("source")), _text(each.find("target"))
            yield _Segment(source, target, each.get("state", ""))
        return
    whole = unit.find("target")
    state = "" if whole is None or unit.get("approved") == "yes" else whole.get("state", "")
    sources, targets = _marked(unit.find("seg-source")), _marked(whole)
    if sources and targets and targets.keys() <= sources.keys():
        for key, marked in sources.items():
            yield _Segment(_text(marked), _text(targets.get(key)), state)
    else:
        yield _Segment(_text(unit.find("source")), _text(whole), state)


def _marked(side: Element | None) -> dict[str, Element]:
    """XLIFF 1.2's segments, by their ids. Empty unless each has its own."""
    marks = [] if side is None else [m for m in side.iter("mrk") if m.get("mtype") == "seg"]
    by_id = {mark.get("mid", ""): mark for mark in marks}
    return by_id if len(by_id) == len(marks) else {}


def _text(element: Element | None) -> str:
    text = "" if element is None else markup.text_of(element, _stand_in)
    return _GAPS.sub(lambda gap: " " * (" " in gap[0]), text) if _GAP in text else text


def _stand_in(element: Element) -> str | None:
    if element.tag == "cp":  # A character that XML cannot hold.
        return " "
    if element.get("ctype") == "lb" or element.get("subType") == "xlf:lb":
        return f" {_GAP}"
    is_deleted = element.get("mtype", "").endswith("deleted")
    return _GAP if element.tag in _PLACEHOLDERS or is_deleted else None
