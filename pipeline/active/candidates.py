"""The sentences that may be chosen, as a priority queue on disk."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_PAGE = 1000
_FIELDS = "line, text, plain, words, score, priority, is_new"


class Candidate(NamedTuple):
    line: int
    text: str
    plain: str
    words: int
    # What the strategy makes of it alone.
    score: float = 0.0
    # The same with its coverage, when that was last worked out.
    priority: float = 0.0
    # Whether it is known to be near no translated sentence.
    is_new: bool = False


def _key(plain_text: str) -> bytes:
    return hashlib.blake2b(plain_text.encode(), digest_size=12).digest()


class Candidates:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            PRAGMA cache_size = -32000;
            CREATE TABLE pool (
                line INTEGER PRIMARY KEY, text, plain, words, score, priority, is_new, key UNIQUE
            );
            CREATE INDEX by_priority ON pool (priority DESC, line);
            """
        )

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM pool").fetchone()[0]

    def __iter__(self) -> Iterator[Candidate]:
        """In the pool's order. They may be updated meanwhile."""
        last = 0
        while page := self._select("WHERE line > ? ORDER BY line LIMIT ?", last, _PAGE):
            yield from page
            last = page[-1].line

    def add(self, candidate: Candidate) -> bool:
        """False if the same plain text is there already."""
        statement = f"INSERT OR IGNORE INTO pool ({_FIELDS}, key) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        return bool(self._database.execute(statement, (*candidate, _key(candidate.plain))).rowcount)

    def rank(self, line: int, score: float, priority: float) -> None:
        statement = "UPDATE pool SET score = ?, priority = ? WHERE line = ?"
        self._database.execute(statement, (score, priority, line))

    def mark_new(self, line: int) -> None:
        self._database.execute("UPDATE pool SET is_new = 1 WHERE line = ?", (line,))

    def remove(self, plain_texts: Iterable[str]) -> int:
        """Returns how many of them were there."""
        keys = ((_key(text),) for text in plain_texts)
        return self._database.executemany("DELETE FROM pool WHERE key = ?", keys).rowcount

    def remove_longer(self, words: int) -> None:
        self._database.execute("DELETE FROM pool WHERE words > ?", (words,))

    def best(self) -> Candidate | None:
        return next(iter(self._select("ORDER BY priority DESC, line LIMIT 1")), None)

    def best_unchecked(self, count: int) -> list[Candidate]:
        return self._select("WHERE NOT is_new ORDER BY priority DESC, line LIMIT ?", count)

    def _select(self, clauses: str, *values: int) -> list[Candidate]:
        rows = self._database.execute(f"SELECT {_FIELDS} FROM pool {clauses}", values)
        return list(map(Candidate._make, rows))
