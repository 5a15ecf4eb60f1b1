"""Sentence pairs from gettext catalogs (.po and .mo)."""

import importlib.metadata
import re
import struct
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

import polib

from mtgraph.pipeline.io.characters import decode
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec import catalogs, reading
from mtgraph.pipeline.spec.errors import MtgraphError

# A catalog is read whole.
MAX_CATALOG_BYTES = 256 << 20

# A message's context, its msgid and its plural form.
Key = tuple[str, str, int]

# Zope and Plone use keys as msgids, and keep the English in a comment.
_DEFAULT_COMMENT = re.compile(r'Default:\s*"(.*)"', re.DOTALL)
_CODE = re.compile(r"[a-z]{2,3}([-_@][^\W_]+)*", re.IGNORECASE)
_CHARSET = re.compile(rb"content-type:[^\n]{0,80}charset= *([\w.:-]+)", re.IGNORECASE)
_KEY = re.compile(r"[a-z0-9]+(_[A-Za-z0-9-]+)+")


def folder_catalogs(folder: Path) -> dict[str, Path]:
    paths = (p for p in folder.rglob("*") if p.suffix.lower() in catalogs.CATALOG_SUFFIXES)
    return {path.relative_to(folder).as_posix(): path for path in paths}


def package_catalogs(package: str, version: str) -> dict[str, Path]:
    try:
        installed = importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        advice = catalogs.install_advice(package)
        raise MtgraphError(f"The package {package} is not installed. {advice}") from None
    if installed.version != version:
        raise MtgraphError(
            f"The task was made for {package} {version}, but {installed.version} is installed "
            f"here. Install {package}=={version}."
        )
    files = (file for file in installed.files or () if file.suffix in catalogs.CATALOG_SUFFIXES)
    return {file.as_posix(): Path(file.locate()) for file in files}


def catalog_pairs(files: Mapping[str, Path], src: str, trg: str, origin: str) -> Iterator[Pair]:
    """English is the catalogs' own source text. Two other languages are joined through it."""
    if catalogs.is_english(src):
        for _, english, text in _messages(files, trg, origin):
            yield english, text
    elif catalogs.is_english(trg):
        for _, english, text in _messages(files, src, origin):
            yield text, english
    else:
        sources = {key: text for key, _, text in _messages(files, src, origin)}
        for key, _, text in _messages(files, trg, origin):
            if key in sources:
                yield sources[key], text


def catalog_texts(files: Mapping[str, Path], language: str, origin: str) -> Iterator[str]:
    """One language's messages. English is every catalog's source text, each message once."""
    if not catalogs.is_english(language):
        yield from (text for _, _, text in _messages(files, language, origin))
        return
    seen = set[str]()
    for name in sorted(files):
        if not _is_compiled_copy(name, files):
            for entry in _read(files[name], f"{origin}: {name}"):
                for _, english, _ in _forms(entry):
                    if english not in seen:
                        seen.add(english)
                        yield english


def _is_compiled_copy(name: str, names: Container[str]) -> bool:
    """A .mo is compiled from the .po beside it, and has lost the comments."""
    sources = (name[:-3] + suffix for suffix in (".po", ".PO"))
    return name.lower().endswith(".mo") and any(source in names for source in sources)


def _messages(
    files: Mapping[str, Path], language: str, origin: str
) -> Iterator[tuple[Key, str, str]]:
    names = catalogs.catalogs_by_path(files, language) or _by_header(files, language, origin)
    if not names:
        raise MtgraphError(
            f"{origin} has no .po or .mo catalog for the language {language}. Catalogs are found "
            f"by path ({language}/LC_MESSAGES/*.po, {language}.po) or by their Language header."
        )
    for name in names:
        if _is_compiled_copy(name, names):
            continue
        catalog = _read(files[name], f"{origin}: {name}")
        stated = _language(catalog)
        if _CODE.fullmatch(stated) and not catalogs.same_language(stated, language):
            log.warning(f"{origin}: passing over {name}, whose header says `Language: {stated}`.")
            continue
        log.info(f"Reading {name}")
        for entry in catalog:
            yield from _forms(entry)


def _by_header(files: Mapping[str, Path], language: str, origin: str) -> list[str]:
    headers = {name: _language(_read(files[name], f"{origin}: {name}")) for name in sorted(files)}
    chosen = catalogs.matching_locales(language, headers.values())
    return [name for name, locale in headers.items() if locale in chosen]


def _language(catalog: polib.POFile | polib.MOFile) -> str:
    return next((code for key, code in catalog.metadata.items() if key.lower() == "language"), "")


def _read(path: Path, name: str) -> polib.POFile | polib.MOFile:
    if path.stat().st_size > MAX_CATALOG_BYTES:
        raise MtgraphError(f"{name} is over {MAX_CATALOG_BYTES >> 20} MiB. Split it with msggrep.")
    content = path.read_bytes()
    try:
        if path.suffix.lower() == ".mo":
            _check_tables(content)
            return polib.mofile(str(path))
        text = "".join(decode(iter([content]), name, _charset(content)))
        # polib splits text at every kind of Unicode line break, so only the real ones may stay.
        text = re.sub("[\v\f\x1a\x1c-\x1e\x85\u2028\u2029]", " ", text).replace("\ufeff", "")
        # The line end keeps polib from taking the text for a file's name.
        return polib.pofile(f"{text}\n", encoding="utf-8")
    except (AttributeError, LookupError, OSError, TypeError, ValueError, struct.error) as error:
        cause = str(error).replace(str(path), "").replace("  ", " ")
        raise MtgraphError(
            f"{name} is not a readable gettext catalog: {cause}. Check it with `msgfmt -c`."
        ) from None


def _charset(content: bytes) -> str | None:
    try:
        return reading.encoding(found[1].decode()) if (found := _CHARSET.search(content)) else None
    except ValueError:  # A template says CHARSET.
        return None


def _check_tables(content: bytes) -> None:
    """Entries that share their bytes could make a small .mo file any size in memory."""
    order = ">" if content.startswith(b"\x95") else "<"
    count, *starts = struct.unpack_from(f"{order}3I", content, 8)
    for start in starts:
        table = struct.iter_unpack(f"{order}2I", content[start : start + 8 * count])
        if sum(length for length, _ in table) > 10 * len(content):
            raise ValueError("its messages are longer than the file")


def _forms(entry: polib.POEntry | polib.MOEntry) -> Iterator[tuple[Key, str, str]]:
    if entry.obsolete or "fuzzy" in getattr(entry, "flags", ()):
        return
    default = _DEFAULT_COMMENT.search(getattr(entry, "comment", ""))
    if not default and _KEY.fullmatch(entry.msgid):
        return
    forms = [(default[1] if default else entry.msgid, entry.msgstr)]
    if entry.msgid_plural:
        # Only where a language has two forms is it certain which English one each translates.
        plurals = [text for _, text in sorted(entry.msgstr_plural.items())]
        english = [entry.msgid, entry.msgid_plural]
        forms = list(zip(english, plurals, strict=True)) if len(plurals) == 2 else []
    for number, (source, text) in enumerate(forms):
        if text.strip():
            yield (entry.msgctxt or "", entry.msgid, number), _unwrap(source), _unwrap(text)


def _unwrap(text: str) -> str:
    return re.sub(r"[ \t\r\n]+", " ", text)
