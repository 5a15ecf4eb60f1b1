"""Prepare a corpus's text for a page. The templates escape it."""

import unicodedata

_LONGEST = 1000
# HTML drops control characters or hides them, and a filter's sample should show them.
_PICTURES = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"}


def visible(text: str) -> str:
    return text[:_LONGEST].translate(_PICTURES) + "…" * (len(text) > _LONGEST)


def direction(text: str) -> str:
    """A browser goes by the first letter, and so misreads Arabic that starts with a brand name."""
    classes = map(unicodedata.bidirectional, text[:_LONGEST])
    leftwards = [name != "L" for name in classes if name in ("L", "R", "AL")]
    misleads = leftwards and not leftwards[0] and sum(leftwards) > len(leftwards) / 2
    return "rtl" if misleads else "auto"
