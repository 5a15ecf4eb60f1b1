"""A lexical shortlist: the target pieces that each source piece may give.

The end of the sentence is in every source, so its candidates are the ones that are always allowed.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mtgraph.contract.artifacts import SHORTLIST
from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.io.files import write_bytes, write_text
from mtgraph.pipeline.vocab.vocabulary import Vocabularies

Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Shortlist:
    vocabularies: Vocabularies
    # By source id: each target id's probability.
    candidates: Mapping[int, Mapping[int, float]]

    def allowed(self, source: Iterable[int], besides: Sequence[int] = ()) -> Ids:
        """In rising order."""
        rows, is_allowed = self._rows, np.zeros(len(self.vocabularies.target), dtype=bool)
        always = [self.vocabularies.target.eos_id, *besides]
        is_allowed[np.concatenate([always, *(rows[n] for n in source if n in rows)])] = True
        return np.flatnonzero(is_allowed)

    @cached_property
    def _rows(self) -> dict[int, Ids]:
        return {source: np.fromiter(row, np.int64) for source, row in self.candidates.items()}

    @classmethod
    def in_folder(cls, folder: Path | None, vocabularies: Vocabularies) -> Self | None:
        path = folder and folder / SHORTLIST
        return cls.read(path, vocabularies) if path and path.is_file() else None

    @classmethod
    def read(cls, path: Path, vocabularies: Vocabularies) -> Self:
        source_ids, target_ids = vocabularies.source.ids, vocabularies.target.ids
        candidates: dict[int, dict[int, float]] = {}
        number = 1
        try:
            with gzip.open(path) as lines:
                for line in lines:
                    target, source, probability = (word.decode() for word in line.split())
                    row = candidates.setdefault(source_ids[source], {})
                    row[target_ids[target]] = float(probability)
                    number += 1
        except (EOFError, KeyError, ValueError, gzip.BadGzipFile, zlib.error) as error:
            cause = f"the model has no piece {error}" if isinstance(error, KeyError) else error
            raise MtgraphError(
                f"{path}, line {number}: this is not a shortlist for this model ({cause}). "
                "Copy the model again."
            ) from None
        return cls(vocabularies, candidates)

    def write(self, path: Path) -> None:
        """In the text form that Marian reads."""
        lines = (
            f"{target} {source} {probability:.6g}\n"
            for source, row in self._spelt()
            for target, probability in row.items()
        )
        write_bytes(path, gzip.compress("".join(lines).encode(), mtime=0))

    def write_vocabulary_map(self, path: Path) -> None:
        """For CTranslate2, which lists what is always allowed under the empty piece."""
        side = self.vocabularies.source
        end = side.pieces[side.eos_id]
        lines = (f"{'' if s == end else s}\t{' '.join(row)}\n" for s, row in self._spelt())
        write_text(path, "".join(lines))

    def _spelt(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Neither format can hold a piece with a space in it."""
        sources, targets = self.vocabularies.source.pieces, self.vocabularies.target.pieces
        # Marian sizes its table by the last piece listed, and crashes on a source past that.
        last = {len(sources) - 1: {self.vocabularies.target.eos_id: 1.0}}
        for source, row in sorted({**last, **self.candidates}.items()):
            if _is_one_word(sources[source]):
                yield (
                    sources[source],
                    {targets[t]: p for t, p in row.items() if _is_one_word(targets[t])},
                )


def _is_one_word(piece: str) -> bool:
    return piece.encode().split() == [piece.encode()]
