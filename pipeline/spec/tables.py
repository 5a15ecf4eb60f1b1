"""The formats that hold both sides of a corpus in one file."""

import re

TABLE_FORMATS = ("tsv", "tmx", "jsonl")

_SUFFIX = re.compile(r"\.(tsv|tmx|jsonl|ndjson)(\.(gz|zst|xz|bz2))*\Z", re.IGNORECASE)


def table_format(name: str) -> str | None:
    """The format that a file's name states, whatever its compression."""
    match = _SUFFIX.search(name)
    return match[1].lower().replace("ndjson", "jsonl") if match else None
