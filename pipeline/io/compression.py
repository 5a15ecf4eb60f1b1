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

# Text shrinks to a fifth or so. Past both of these, a file is refused.
MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 128 << 20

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


def check_expansion(packed: int, unpacked: int, name: object) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise MtgraphError(
            f"{name} expands to over {FREE_EXPANSION_BYTES >> 20} MiB, more than {MAX_EXPANSION} "
            "times its size, which is the limit. If it is what you expect, unpack it first."
        )


def read_chunks(stream: BufferedIOBase, name: str, *, limited: bool = True) -> Iterator[bytes]:
    """Only what a step wrote is read without the limit on expansion."""
    head, chunks = peek(iter(lambda: stream.read1(_READ_SIZE), b""), 10)
    if not any(re.match(magic, head) for _, magic, _ in _FORMATS):
        return chunks
    packed = 0

    def counted() -> Iterator[bytes]:
        nonlocal packed
        for helping in _helpings(chunks):
            packed += len(helping)
            yield helping

    expanded = counted()
    # Twice, because servers sometimes gzip a file that is compressed already.
    for _ in range(2):
        head, expanded = peek(expanded, 10)
        for label, magic, decompressor in _FORMATS:
            if re.match(magic, head):
                expanded = _decompress(expanded, decompressor, f"{name}: the {label} data")
    return _within_limit(expanded, lambda: packed, name) if limited else expanded


def _helpings(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return (chunk[n : n + _HELPING] for chunk in chunks for n in range(0, len(chunk), _HELPING))


def _within_limit(chunks: Iterator[bytes], packed: Callable[[], int], name: str) -> Iterator[bytes]:
    """What expands too much is held back, so that no time goes into reading a bomb."""
    held, unpacked = [], 0
    for chunk in chunks:
        held.append(chunk)
        unpacked += len(chunk)
        if unpacked <= MAX_EXPANSION * packed():
            yield from held
            held.clear()
        else:
            check_expansion(packed(), unpacked, name)
    yield from held


def _decompress(chunks: Iterator[bytes], start: Callable[[], Any], subject: str) -> Iterator[bytes]:
    member = None
    for pending in _helpings(chunks):
        # Archivers pad between and after members with zeros.
        while pending := pending if member else pending.lstrip(b"\0"):
            member = member or start()
            try:
                yield from _expand(member, pending)
            except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
                raise MtgraphError(
                    f"{subject} is damaged ({error}). Download or copy the file again."
                ) from None
            pending = b""
            if member.eof:
                pending, member = member.unused_data, None
    if member:
        raise MtgraphError(f"{subject} is cut off. Download or copy the file again.")


def _expand(member: Any, helping: bytes) -> Iterator[bytes]:
    if not isinstance(member, bz2.BZ2Decompressor):
        yield member.decompress(helping)
        return
    # bzip2 can make a gigabyte of one helping.
    yield member.decompress(helping, _READ_SIZE)
    while not (member.needs_input or member.eof):
        yield member.decompress(b"", _READ_SIZE)
