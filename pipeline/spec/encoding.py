"""The text encodings that mtgraph reads without being told."""

import codecs

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def detect_encoding(head: bytes) -> str:
    """The codec for a file that starts with `head`."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as zeros in every other byte of its spaces and line ends.
    head = head[:4096]
    units = [head[start : start + 2] for start in range(0, len(head), 2)]
    little, big = units.count(b"\n\0"), units.count(b"\0\n")
    if max(little, big) >= 2:  # Line ends come first, since Chinese has zeros in other places.
        return "utf-16-le" if little > big else "utf-16-be"
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) >= max(2, len(head) // 100, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
