"""The formats that hold both sides of a corpus in one file."""

import re

TABLE_FORMATS = ("tsv", "csv", "tmx", "xliff", "jsonl")

_OTHER_SPELLINGS = {"tab": "tsv", "xlf": "xliff", "ndjson": "jsonl"}
_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|zst|xz|bz2))*\Z", re.IGNORECASE)


def suffix(name: str) -> str:
    """In small letters, without its dot, and whatever the compression."""
    match = _SUFFIX.search(name)
    return match[1].lower() if match else ""


def table_format(name: str) -> str | None:
    """The format that a file's name states."""
    stated = _OTHER_SPELLINGS.get(suffix(name), suffix(name))
    return stated if stated in TABLE_FORMATS else None
