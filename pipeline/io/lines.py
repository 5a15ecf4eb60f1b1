"""The one reader of line-based text. It streams, and it never shifts a line.

A line ends at LF or CRLF, or at CR in a file with no LF at all. Nothing else ends one. Bytes
that are not UTF-8 stay in their line as lone surrogates: see `is_damaged`.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from mtgraph.pipeline.io.characters import decode
from mtgraph.pipeline.io.compression import read_chunks
from mtgraph.pipeline.spec.errors import MtgraphError

MAX_LINE_CHARACTERS = 16_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")
_NOT_A_CORPUS = {
    "a web page or a server's error message": re.compile(
        r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html[\s>]|head>|error>\s*<code>)"
        r"|\s*(40[0-4]|50[0-4]):? [a-z ]{5,25}\s*\Z|\s*\{\s*.(error|message).\s*:[^\n]*\}\s*\Z",
        re.IGNORECASE | re.DOTALL,
    ),
    "a Git LFS pointer": re.compile(r"version https://git-lfs"),
    "a zip archive or an office document": re.compile(
        "PK\x03\x04|.{1,2}\x11.{1,3}\x1a|\\{\\\\rtf1|%PDF-1"
    ),
    "a Parquet table": re.compile("PAR1\x15"),
    "a translation memory or XLIFF under another name": re.compile(
        r"\s*(<[?!][^>]*>\s*)*<(tmx|xliff)[\s>]"
    ),
    "a tar archive": re.compile(".{150,257}\0ustar", re.DOTALL),
    "binary data": re.compile("[^\0]{0,1000}\0\0\0\0"),
}


def is_damaged(line: str) -> bool:
    return not line.isascii() and _SURROGATE.search(line) is not None


def repair(line: str) -> str:
    return _SURROGATE.sub("\ufffd", line)


def to_segment(text: str) -> str:
    """`text` with nothing in it that any other tool could take for a line or field break."""
    if not text.isprintable():
        text = _CONTROL.sub(" ", _COLOUR.sub("", text)).replace("\ufeff", "")
    return text.strip()


def _refuse_other_content(texts: Iterator[str], name: str) -> Iterator[str]:
    head = next(texts, "")
    for content, pattern in _NOT_A_CORPUS.items():
        if pattern.match(head[:4096]):
            raise MtgraphError(
                f"{name} holds {content}, not a corpus. Give a text file with one sentence a line."
            )
    return itertools.chain([head], texts)


def _split(texts: Iterator[str], name: str) -> Iterator[list[str]]:
    # `ending` stays unknown until an LF turns up, or until too much text has passed without one.
    ending, count, pending = "", 0, ""
    for text in texts:
        if "\n" in text:
            if ending == "\r":
                raise MtgraphError(
                    f"{name}, after line {count}: lines end in CR at first and in LF later. "
                    "Convert the file to one kind of line end."
                )
            ending = "\n"
        carried = len(pending)
        pending += text
        if not ending and len(pending) > MAX_LINE_CHARACTERS:
            ending = "\r"
        if ending and (ending in text or len(pending) > MAX_LINE_CHARACTERS):
            has_returns = "\r" in pending
            *lines, pending = pending.split(ending)
            count += len(lines)
            if len(text) + carried > MAX_LINE_CHARACTERS:
                _check_lengths(lines, count - len(lines), name)
            yield [line.removesuffix("\r") for line in lines] if has_returns else lines
        _check_lengths([pending], count, name)
    if pending:
        pending = pending.removesuffix("\r")
        yield [pending] if ending else pending.split("\r")


def _check_lengths(lines: list[str], before: int, name: str) -> None:
    for number, line in enumerate(lines, before + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise MtgraphError(
                f"{name}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                "Give a text file with one sentence a line."
            )


def read_blocks(
    stream: BufferedIOBase, name: str, *, vet: bool = False, encoding: str | None = None
) -> Iterator[list[str]]:
    """The lines of a stream, in lists, as soon as they arrive.

    `vet` refuses what is plainly no corpus, such as a saved error page or a compression bomb.
    `encoding` applies if the text is not Unicode.
    """
    texts = decode(read_chunks(stream, name, limited=vet), name, encoding)
    return _split(_refuse_other_content(texts, name) if vet else texts, name)


def read_lines(
    path: Path, name: str | None = None, *, vet: bool = False, encoding: str | None = None
) -> Iterator[str]:
    """The lines of a file. Messages call it `name`."""
    with path.open("rb") as stream:
        for block in read_blocks(stream, name or str(path), vet=vet, encoding=encoding):
            yield from block


def look_ahead(lines: Iterable[str], count: int) -> tuple[list[str], Iterator[str]]:
    """The first lines, fewer if they are very long, and all of the lines."""
    head, size, rest = [], 0, iter(lines)
    for line in itertools.islice(rest, count):
        head.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARACTERS:
            break
    return head, itertools.chain(head, rest)
