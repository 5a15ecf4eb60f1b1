"""From bytes to text. A byte that does not fit the encoding stays, as a lone surrogate."""

import codecs
import itertools
import re
from collections.abc import Iterator

from mtgraph.pipeline.io.compression import peek
from mtgraph.pipeline.spec.encoding import detect_encoding
from mtgraph.pipeline.spec.errors import MtgraphError

_EVIDENCE_BYTES = 1 << 16
_INVALID = re.compile("[\udc80-\udcff]")
# These spell every character with ASCII's bytes.
_SEVEN_BIT = ("iso2022", "hz", "utf-7")


def decode(chunks: Iterator[bytes], name: str, stated: str | None = None) -> Iterator[str]:
    """Unicode is read as what it is, whatever is `stated`: a setting covers many files, and a
    file's own declaration is often stale."""
    head, chunks = peek(chunks, 512)
    encoding = detect_encoding(head)
    if stated and encoding == "utf-8":
        if stated.startswith(_SEVEN_BIT):
            encoding = stated
        elif stated.startswith(("utf-16", "utf-32")):
            if b"\0" in head or b"\n" not in head:
                encoding = stated if stated.endswith("e") else f"{stated}-le"
        elif not stated.startswith("utf-8"):
            for chunk in chunks:
                if not chunk.isascii():
                    chunks = itertools.chain([chunk], chunks)
                    break
                yield chunk.decode()
            head, chunks = _evidence(chunks)
            encoding = encoding if _is_utf8(head) else stated
    errors = "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    try:
        yield from codecs.iterdecode(chunks, encoding, errors)
    except UnicodeError:
        raise MtgraphError(
            f"{name}: the {encoding.upper()} text is cut off or damaged. Save it again as UTF-8."
        ) from None


def _evidence(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < _EVIDENCE_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head, itertools.chain([head], chunks)


def _is_utf8(content: bytes) -> bool:
    """It may be damaged. Of a legacy encoding, at most about half passes for UTF-8 by chance."""
    text = content.decode(errors="surrogateescape")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 5 * len(_INVALID.findall(text)) <= beyond_ascii
