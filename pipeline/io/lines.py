"""The one reader of line-based text. It streams, and it never shifts a line.

A line ends at LF or CRLF, or at CR in a file with no LF at all. Nothing else ends one. Bytes
that are not UTF-8 stay in their line as lone surrogates: see `is_damaged`.
"""

import codecs
import itertools
import re
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from mtgraph.pipeline.io.compression import peek, read_chunks
from mtgraph.pipeline.spec.encoding import detect_encoding
from mtgraph.pipeline.spec.errors import MtgraphError

MAX_LINE_CHARACTERS = 16_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_NOT_A_CORPUS = {
    "a web page or a server's error message": re.compile(
        r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html[\s>]|head>|error>\s*<code>)"
        r"|\s*(40[0-4]|50[0-4]):? [a-z ]{5,25}\s*\Z|\s*\{\s*.(error|message).\s*:[^\n]*\}\s*\Z",
        re.IGNORECASE | re.DOTALL,
    ),
    "a Git LFS pointer": re.compile(r"version https://git-lfs"),
    "a zip archive or an office document": re.compile("PK\x03\x04"),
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
        text = _CONTROL.sub(" ", text).replace("\ufeff", "")
    return text.strip()


def _decode(chunks: Iterator[bytes], name: str) -> Iterator[str]:
    head, chunks = peek(chunks, 512)
    encoding = detect_encoding(head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    try:
        yield from codecs.iterdecode(chunks, encoding, errors)
    except UnicodeError:
        raise MtgraphError(
            f"{name}: the {encoding.upper()} text is cut off or damaged. Save it again as UTF-8."
        ) from None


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
        pending += text
        if not ending and len(pending) > MAX_LINE_CHARACTERS:
            ending = "\r"
        if ending and (ending in text or len(pending) > MAX_LINE_CHARACTERS):
            has_returns = "\r" in pending
            *lines, pending = pending.split(ending)
            count += len(lines)
            yield [line.removesuffix("\r") for line in lines] if has_returns else lines
        if len(pending) > MAX_LINE_CHARACTERS:
            raise MtgraphError(
                f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                "Give a text file with one sentence a line."
            )
    if pending:
        pending = pending.removesuffix("\r")
        yield [pending] if ending else pending.split("\r")


def read_blocks(stream: BufferedIOBase, name: str, *, vet: bool = False) -> Iterator[list[str]]:
    """The lines of a stream, in lists, as soon as they arrive.

    `vet` refuses what is plainly no corpus, such as a saved error page.
    """
    texts = _decode(read_chunks(stream, name), name)
    return _split(_refuse_other_content(texts, name) if vet else texts, name)


def read_lines(path: Path, name: str | None = None, *, vet: bool = False) -> Iterator[str]:
    """The lines of a file. Messages call it `name`."""
    with path.open("rb") as stream:
        for block in read_blocks(stream, name or str(path), vet=vet):
            yield from block
