"""Decompress a stream by its content, whatever its name says."""

import bz2
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import Any

import zstandard

from mtgraph.pipeline.spec.errors import MtgraphError

_READ_SIZE = 1 << 20
# Decompressors expand all they are given, so small helpings bound the memory. zstd can make
# 32 MiB of this much.
_HELPING = 1 << 10

_FORMATS: list[tuple[str, bytes, Callable[[], Any]]] = [
    ("gzip", rb"\x1f\x8b", lambda: zlib.decompressobj(wbits=31)),
    (
        "zstd",
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        lambda: zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj(),
    ),
    ("xz", rb"\xfd7zXZ\x00", lzma.LZMADecompressor),
    ("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.BZ2Decompressor),
]


def peek(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """The start of a stream, and the whole stream. A newline is enough: someone may be typing."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= size or head.endswith(b"\n"):
            break
    return head, itertools.chain([head], chunks)


def read_chunks(stream: BufferedIOBase, name: str) -> Iterator[bytes]:
    chunks: Iterator[bytes] = iter(lambda: stream.read1(_READ_SIZE), b"")
    # Twice, because servers sometimes gzip a file that is compressed already.
    for _ in range(2):
        head, chunks = peek(chunks, 10)
        for label, magic, decompressor in _FORMATS:
            if re.match(magic, head):
                chunks = _decompress(chunks, decompressor, f"{name}: the {label} data")
    return chunks


def _decompress(chunks: Iterator[bytes], start: Callable[[], Any], subject: str) -> Iterator[bytes]:
    member = None
    for chunk in chunks:
        for offset in range(0, len(chunk), _HELPING):
            pending = chunk[offset : offset + _HELPING]
            # Archivers pad between and after members with zeros.
            while pending := pending if member else pending.lstrip(b"\0"):
                member = member or start()
                try:
                    expanded = member.decompress(pending)
                except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
                    raise MtgraphError(
                        f"{subject} is damaged ({error}). Download or copy the file again."
                    ) from None
                yield expanded
                pending = b""
                if member.eof:
                    pending, member = member.unused_data, None
    if member:
        raise MtgraphError(f"{subject} is cut off. Download or copy the file again.")
