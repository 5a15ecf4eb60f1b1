"""The errors that end a command with a message instead of a traceback."""

import difflib
from collections.abc import Iterable

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_TRANSIENT = 17
EXIT_INTERRUPTED = 130


class MtgraphError(Exception):
    """Something the user can put right. The message says what, where and how."""

    exit_status = EXIT_FAILED


class UsageError(MtgraphError):
    """A config or command line that cannot be run."""

    exit_status = EXIT_USAGE


class TransientError(MtgraphError):
    """Running the same task again may well succeed."""

    exit_status = EXIT_TRANSIENT


class Stopped(TransientError):
    """The work was asked to stop before it was done."""


def nearest_spelling(word: str, valid: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in valid}
    word = word.casefold().replace("_", "-")
    close = difflib.get_close_matches(word, by_folded, n=1, cutoff=0.6) or sorted(
        (name for name in by_folded if f"-{word}-" in f"-{name}-" or f"-{name}-" in f"-{word}-"),
        key=len,
    )
    return by_folded[close[0]] if close else None


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid spelling, or with all of them if none is near."""
    names = list(valid)
    nearest = nearest_spelling(word, names)
    return f"Did you mean '{nearest}'?" if nearest else f"Choose from: {', '.join(names)}."


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause
