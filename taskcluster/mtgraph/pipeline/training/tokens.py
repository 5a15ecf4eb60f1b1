"""A corpus as token ids in memory-mapped files."""

import contextlib
import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from mtgraph.contract.artifacts import MANIFEST, PUBLISHED_EARLY, TOKEN_FOLDER
from mtgraph.contract.errors import MtgraphError, Stopped
from mtgraph.pipeline.corpus.alignment import Links, carried, interleaved, parse_links, words
from mtgraph.pipeline.folders.integrity import verify_hashes
from mtgraph.pipeline.io.cores import WorkerKilled, with_results
from mtgraph.pipeline.io.corpus import (
    ROWS_FOR_A_WORKER,
    Pair,
    PairFiles,
    Row,
    in_blocks,
    read_pairs,
    read_rows,
)
from mtgraph.pipeline.io.files import files_sha256, link_or_copy, write_json
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.io.task_run import EarlierRuns
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.training.checkpoints import Workplace
from mtgraph.pipeline.vocab.vocabulary import Vocabularies, Vocabulary

Indices = NDArray[np.int64]

FORMAT = 1
# Less text than this is tokenized in a few seconds.
FEWEST_KEPT_BYTES = 5 << 20

_FILES = ("source.tokens", "source.offsets", "target.tokens", "target.offsets", "weights")
_LINK_FILES = ("links.tokens", "links.offsets")
_SIGNAL_SECONDS = 2
_OTHER_CORPUS = "The word alignments have another number of lines than the corpus. Align it again."


@dataclass(frozen=True)
class TokenizedSide:
    tokens: NDArray[Any]
    offsets: Indices

    @classmethod
    def of(cls, tokens: NDArray[Any], lengths: Iterable[int]) -> Self:
        return cls(tokens, np.cumsum([0, *lengths], dtype=np.int64))

    @classmethod
    def from_lists(cls, sentences: Sequence[Sequence[int]]) -> Self:
        tokens = np.fromiter(itertools.chain.from_iterable(sentences), dtype=np.int32)
        return cls.of(tokens, map(len, sentences))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def lengths(self, sentences: Indices) -> Indices:
        return self.offsets[sentences + 1] - self.offsets[sentences]

    def ids(self, sentence: int) -> list[int]:
        return self.tokens[self.offsets[sentence] : self.offsets[sentence + 1]].tolist()

    def select(self, sentences: Indices) -> Self:
        lengths = self.lengths(sentences)
        shifts = self.offsets[sentences] - (np.cumsum(lengths) - lengths)
        picked = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return self.of(self.tokens[picked], lengths.tolist())

    def joined(self, other: Self) -> Self:
        offsets = np.concatenate([self.offsets, self.offsets[-1] + other.offsets[1:]])
        return type(self)(np.concatenate([self.tokens, other.tokens], dtype=np.int32), offsets)

    def pack(self, device: torch.device) -> Packed:
        return Packed.from_arrays(self.tokens, np.diff(self.offsets), device)


@dataclass(frozen=True)
class TokenizedCorpus:
    source: TokenizedSide
    target: TokenizedSide
    fingerprint: str
    # The last so many pairs are a second corpus, which training mixes in.
    mixed_in: int = 0
    # Each pair's weight in the loss, unless all are 1.
    loss_weights: NDArray[np.float32] | None = None
    # The pairs that were left out for their length: of the corpus, and of the mixed-in one.
    too_long: Sequence[int] = (0, 0)
    # The share of each side's tokens that the vocabulary lacks.
    unknown: Sequence[float] = (0, 0)
    # With word alignments, each pair's links between pieces, as `link_row` lists them.
    links: TokenizedSide | None = None

    @classmethod
    def mapped(cls, folder: Path, description: Mapping[str, Any]) -> Self:
        """What `tokenize` wrote into the folder."""

        def array(name: str, dtype: Any) -> NDArray[Any]:
            return np.asarray(np.memmap(folder / name, dtype, "r"))

        source, target = (
            TokenizedSide(array(f"{side}.tokens", dtype), array(f"{side}.offsets", np.int64))
            for side, dtype in zip(("source", "target"), description["types"], strict=True)
        )
        weights = array("weights", np.float32) if description["weighted"] else None
        too_long, unknown = (description.get(key, (0, 0)) for key in ("too-long", "unknown"))
        fingerprint, mixed_in = description["fingerprint"], description["mixed-in"]
        links = None
        if description.get("aligned"):
            links = TokenizedSide(array(_LINK_FILES[0], np.uint16), array(_LINK_FILES[1], np.int64))
        return cls(source, target, fingerprint, mixed_in, weights, too_long, unknown, links)

    def describe(self) -> dict[str, Any]:
        return {
            "types": [side.tokens.dtype.str for side in (self.source, self.target)],
            "weighted": self.loss_weights is not None,
            "fingerprint": self.fingerprint,
            "mixed-in": self.mixed_in,
            "too-long": self.too_long,
            "unknown": self.unknown,
            "aligned": self.links is not None,
        }

    def __len__(self) -> int:
        return len(self.target) - self.mixed_in

    def mixed_per_epoch(self, share: float) -> int:
        """As many mixed-in pairs as make up `share` of an epoch, but none twice."""
        return min(self.mixed_in, round(len(self) * share / (1 - share)))

    def epoch_tokens(self, share: float) -> int:
        own = int(self.target.offsets[len(self)])
        others = len(self.target.tokens) - own
        return own + others * self.mixed_per_epoch(share) // max(1, self.mixed_in)


def spellings(pair: Sequence[Sequence[int]], vocabularies: Vocabularies) -> list[list[str]]:
    """The text of each side's pieces, without the end of the sentence."""
    return [
        vocabularies.source.spellings(pair[0][:-1]),
        vocabularies.target.spellings(pair[1][:-1]),
    ]


def link_row(links: Links, pair: Sequence[Sequence[int]]) -> list[int]:
    """Source and target places in turn. As in Marian, the two ends of sentence are linked too."""
    return [*itertools.chain.from_iterable(sorted(links)), len(pair[0]) - 1, len(pair[1]) - 1]


def _piece_links(
    text: Row, pair: Sequence[Sequence[int]], line: str, vocabularies: Vocabularies
) -> list[int]:
    cut = [words(side) for side in text[:2]]
    return link_row(carried(parse_links(line), cut, spellings(pair, vocabularies)), pair)


class _SideWriter:
    def __init__(
        self, prefix: Path, vocabulary: Vocabulary | None, stack: contextlib.ExitStack
    ) -> None:
        """Without a vocabulary, it writes places in a sentence."""
        self._paths = prefix.with_suffix(".tokens"), prefix.with_suffix(".offsets")
        self._tokens, self._offsets = (stack.enter_context(path.open("wb")) for path in self._paths)
        self.dtype = np.uint16 if len(vocabulary or ()) <= 1 << 16 else np.uint32
        self._unk_id = vocabulary.unk_id if vocabulary else -1
        self.total = self.unknown = 0
        self.digest = hashlib.sha256()
        self._offsets.write(np.int64(0).tobytes())

    def append(self, sentences: TokenizedSide) -> None:
        tokens, ends = sentences.tokens.astype(self.dtype), self.total + sentences.offsets[1:]
        self._tokens.write(tokens.tobytes())
        self._offsets.write(ends.tobytes())
        self.digest.update(tokens.tobytes())
        self.total += len(tokens)
        self.unknown += int((tokens == self._unk_id).sum())


def tokenize(
    pairs: Iterable[Row],
    vocabularies: Vocabularies,
    max_length: int,
    folder: Path,
    mixed_in: Iterable[Pair] = (),
    alignments: Iterator[str] | None = None,
) -> TokenizedCorpus:
    """Encode the pairs into `folder`, leaving out those with a side above `max_length` tokens.

    A pair's third column, if it has one, is its weight in the loss. `alignments` has a line of
    links between words for each of `pairs`, and then for each of `mixed_in`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    seen, kept, weighted = [0, 0], [0, 0], False
    with contextlib.ExitStack() as stack:
        source = _SideWriter(folder / "source", vocabularies.source, stack)
        target = _SideWriter(folder / "target", vocabularies.target, stack)
        weights = stack.enter_context((folder / "weights").open("wb"))
        links = _SideWriter(folder / "links", None, stack) if alignments else None
        for part, corpus in enumerate((pairs, mixed_in)):
            blocks = in_blocks(corpus, ROWS_FOR_A_WORKER)
            for block, encoded in with_results(vocabularies.encode_flat, blocks):
                sides = [TokenizedSide.of(*each) for each in encoded]
                longer = np.maximum(*(np.diff(side.offsets) for side in sides))
                fitting = np.flatnonzero(longer <= max_length)
                given = [float(pair[2]) if len(pair) > 2 else 1.0 for pair in block]
                factors = np.array(given, np.float32)[fitting]
                weights.write(factors.tobytes())
                weighted = weighted or bool((factors != 1).any())
                for writer, side in zip((source, target), sides, strict=True):
                    writer.append(side.select(fitting))
                if links and alignments:
                    if len(lines := list(itertools.islice(alignments, len(block)))) < len(block):
                        raise MtgraphError(_OTHER_CORPUS)
                    rows = [
                        _piece_links(block[n], [s.ids(n) for s in sides], lines[n], vocabularies)
                        for n in fitting.tolist()
                    ]
                    links.append(TokenizedSide.from_lists(rows))
                seen[part] += len(block)
                kept[part] += len(fitting)
    if alignments and next(alignments, None) is not None:
        raise MtgraphError(_OTHER_CORPUS)
    if not kept[0]:
        raise MtgraphError(
            f"None of the {seen[0]:,} training pairs fits max-length ({max_length} tokens). "
            "Raise it."
        )
    mixed = f" and {kept[1]:,} to mix in" if seen[1] else ""
    log.info(
        f"[data] {kept[0]:,} pairs{mixed}, {target.total:,} target tokens; "
        f"{sum(seen) - sum(kept):,} more are longer than max-length ({max_length})"
    )
    fingerprint = hashlib.sha256(source.digest.digest() + target.digest.digest()).hexdigest()
    description = {
        "types": [source.dtype, target.dtype],
        "weighted": weighted,
        "fingerprint": fingerprint,
        "mixed-in": kept[1],
        "too-long": [given - fitting for given, fitting in zip(seen, kept, strict=True)],
        "unknown": [side.unknown / side.total for side in (source, target)],
        "aligned": links is not None,
    }
    return TokenizedCorpus.mapped(folder, description)


def tokenized(
    corpus_files: PairFiles,
    loss_weights: Path | None,
    mixed_files: PairFiles | None,
    alignments: Sequence[Path],
    vocabularies: Vocabularies,
    max_length: int,
    place: Workplace,
) -> TokenizedCorpus:
    """A large corpus is tokenized once for all runs of a task."""
    folder, run = place.scratch / f"tokens-{max_length}" / TOKEN_FOLDER, place.run
    files = [*corpus_files, *filter(None, [loss_weights])]
    inputs = [*files, *(mixed_files or ()), *alignments]
    stored = (*_FILES, *(_LINK_FILES if alignments else ()))

    def afresh() -> TokenizedCorpus:
        shutil.rmtree(folder, ignore_errors=True)
        pairs = read_rows(files) if loss_weights else read_pairs(corpus_files)
        mixed_in = read_pairs(mixed_files) if mixed_files else ()
        links = interleaved(alignments) if alignments else None
        try:
            return tokenize(pairs, vocabularies, max_length, folder, mixed_in, links)
        except WorkerKilled:
            # Slurm stops a job by signalling each of its processes, in any order.
            if run.stop.wait(_SIGNAL_SECONDS):
                raise Stopped("Stopped while tokenizing, before any update.") from None
            raise

    if sum(path.stat().st_size for path in inputs) < FEWEST_KEPT_BYTES:
        return afresh()
    sides = (vocabularies.source, vocabularies.target)
    key = {
        "format": FORMAT,
        "inputs": files_sha256(inputs),
        "vocabularies": [hashlib.sha256(side.content).hexdigest() for side in sides],
        "max-length": max_length,
    }
    if run.earlier and (corpus := _recover(run.earlier, key, folder, stored)):
        return corpus
    corpus = afresh()
    hashes = dict(zip(stored, files_sha256(folder / name for name in stored), strict=True))
    write_json(folder / MANIFEST, key | {"corpus": corpus.describe(), "sha256": hashes})
    if run.publisher.uploads:
        run.publisher.publish(folder.parent, TOKEN_FOLDER)
    else:
        for name in (*stored, MANIFEST):
            link_or_copy(folder / name, place.output / TOKEN_FOLDER / name)
    return corpus


def _recover(
    runs: EarlierRuns, key: dict[str, Any], folder: Path, stored: Sequence[str]
) -> TokenizedCorpus | None:
    """Whatever goes wrong here costs only time: the corpus is then tokenized again."""
    for run_id in reversed(range(runs.run_id)):
        names = runs.names(run_id)
        for prefix in (TOKEN_FOLDER, f"{PUBLISHED_EARLY}/{TOKEN_FOLDER}"):
            if f"{prefix}/{MANIFEST}" not in names:
                continue
            try:
                runs.fetch(run_id, f"{prefix}/{MANIFEST}", folder / MANIFEST)
                record = json.loads((folder / MANIFEST).read_bytes())
                if any(record[name] != value for name, value in key.items()):
                    continue
                for name in stored:
                    runs.fetch(run_id, f"{prefix}/{name}", folder / name)
                verify_hashes(folder, {name: record["sha256"][name] for name in stored})
                corpus = TokenizedCorpus.mapped(folder, record["corpus"])
            except (FileNotFoundError, KeyError, MtgraphError, TypeError, ValueError) as error:
                log.warning(f"Passing over the tokenized corpus of run {run_id}: {error}")
            else:
                log.info(f"[data] {len(corpus):,} pairs, as run {run_id} tokenized them")
                return corpus
    return None
