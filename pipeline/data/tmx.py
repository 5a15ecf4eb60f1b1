"""Translation memories (TMX), read as a stream. No entity is expanded, and no DTD fetched."""

import codecs
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn
from xml.parsers import expat

from mtgraph.pipeline.data import locales
from mtgraph.pipeline.data.importing import Import, Row
from mtgraph.pipeline.io.compression import peek, read_chunks
from mtgraph.pipeline.io.lines import MAX_LINE_CHARACTERS
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.encoding import detect_encoding
from mtgraph.pipeline.spec.errors import MtgraphError

# These hold the original document's markup, not its text.
_NATIVE_CODE = frozenset(("bpt", "ept", "it", "ph", "ut"))
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
# XML forbids control codes, even as references, and yet tools export them.
_FORBIDDEN = re.compile(
    "[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]|&#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\\d|3[01]));",
    re.IGNORECASE,
)
_UNFINISHED_REFERENCE = re.compile(r"&[#\w]{0,12}\Z")
_SURROGATE = re.compile("[\ud800-\udfff]")
# A noncharacter that XML allows. It carries an invalid byte through the parser.
_DAMAGE = "\ufdd0"


class _Units:
    """Collects each translation unit's segments by language."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._finished: list[dict[str, str]] = []
        self._unit: dict[str, str] = {}
        self._pieces: list[str] | None = None
        self._language, self._in_code, self._rooted, self._unfinished = "", 0, False, 0
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._entity

    def feed(self, text: str, last: bool = False) -> list[dict[str, str]]:
        try:
            self._parser.Parse(text, last)
        except expat.ExpatError as error:
            cause = "the file is cut off" if last else expat.ErrorString(error.code)
            self._fail(f"not well-formed XML ({cause}). Export or download it again")
        finished, self._finished = self._finished, []
        self._unfinished = 0 if finished else self._unfinished + len(text)
        if self._unfinished > MAX_LINE_CHARACTERS:
            self._fail(f"no <tu> ends within {MAX_LINE_CHARACTERS:,} characters. Export it again")
        return finished

    def _fail(self, cause: str) -> NoReturn:
        raise MtgraphError(
            f"{self._name}, line {self._parser.CurrentLineNumber}: {cause}."
        ) from None

    def _entity(self, name: str, *_: Any) -> None:
        self._fail(f"uses the entity &{name};, and none is expanded. Write its text in its place")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self._rooted and tag != "tmx":
            self._fail(f"starts with <{tag}>, not <tmx>. Give a translation memory")
        self._rooted = True
        if tag == "tuv":
            self._language = (attributes.get("xml:lang") or attributes.get("lang", "")).strip()
        elif tag == "seg":
            self._pieces = []
        elif tag in _NATIVE_CODE:
            self._in_code += 1

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "seg":
            text = "".join(self._pieces or ()).replace(_DAMAGE, "\udcff")
            if "\n" in text:
                text = " ".join(filter(None, map(str.strip, text.split("\n"))))
            self._unit.setdefault(self._language, text)
            self._pieces = None
        elif tag == "tu":
            self._finished.append(self._unit)
            self._unit = {}
        elif tag in _NATIVE_CODE:
            self._in_code -= 1

    def _text(self, text: str) -> None:
        if self._pieces is not None and not self._in_code:
            self._pieces.append(text)


def _decode(chunks: Iterator[bytes], name: str) -> Iterator[str]:
    head, chunks = peek(chunks, 512)
    encoding = detect_encoding(head)
    declared = _DECLARED.match(head)
    # A file that was saved again as UTF-8 often still says UTF-16.
    if declared and not declared[1].lower().startswith(b"utf"):
        encoding = declared[1].decode()
    errors = "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    try:
        b"<".decode(encoding, "ignore")  # Refuses codecs that are not for text.
        yield from codecs.iterdecode(chunks, encoding, errors)
    except (LookupError, UnicodeError):
        raise MtgraphError(f"{name} cannot be read as {encoding}. Save it as UTF-8.") from None


def _units(path: Path, name: str) -> Iterator[dict[str, str]]:
    units, held = _Units(name), ""
    with path.open("rb") as stream:
        texts = _decode(read_chunks(stream, name), name)
        for text in itertools.chain([next(texts, "").lstrip()], texts):
            text = held + text
            cut = _UNFINISHED_REFERENCE.search(text[-13:])
            held = cut[0] if cut else ""
            text = _FORBIDDEN.sub(" ", text.removesuffix(held))
            yield from units.feed(_SURROGATE.sub(_DAMAGE, text))
    yield from units.feed(held, last=True)


def tmx_rows(path: Path, job: Import) -> Iterator[Row]:
    """One row for each unit, so messages count units."""
    assign = functools.lru_cache(maxsize=256)(locales.assign)
    seen, found, lacking = set[str](), 0, 0
    for unit in _units(path, job.name):
        codes = assign(job.languages, tuple(unit))
        if None not in codes:
            found += 1
            yield tuple(unit[code] for code in codes if code is not None)
        else:
            lacking += 1
            if len(seen) < 50:
                seen.update(unit)
            job.statistics.drop("other-languages", tuple(unit.values())[:2])
            yield ()
    wanted = " and ".join(job.languages)
    if lacking and not found:
        raise MtgraphError(
            f"{job.name} has no unit with {wanted}. Its languages are: "
            f"{', '.join(sorted(filter(None, seen))) or 'not stated'}. Check src and trg."
        )
    if lacking:
        log.info(f"{job.name}: {lacking:,} units do not hold {wanted}.")
