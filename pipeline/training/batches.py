"""Seeded batches of similar length. Any position can be reached without replaying the corpus."""

import math
from dataclasses import dataclass

import numpy as np

from mtgraph.pipeline.spec.settings import TrainingSettings
from mtgraph.pipeline.training.tokens import Indices, TokenizedCorpus

_FEISTEL_ROUNDS = 4


@dataclass(frozen=True)
class Position:
    """The next batch. An epoch is shuffled, then cut into windows that are sorted by length."""

    epoch: int = 1
    window: int = 0
    batch: int = 0


def shuffled(indices: Indices, size: int, seed: tuple[int, ...]) -> Indices:
    """Where a seeded permutation of range(size) sends `indices`, without building the whole.

    A Feistel network permutes the next power of four; values that land outside go round again.
    """
    half = np.uint64(max(1, math.ceil((size - 1).bit_length() / 2)))
    mask = (np.uint64(1) << half) - np.uint64(1)
    keys = np.random.SFC64(seed).random_raw(_FEISTEL_ROUNDS)
    values, pending = indices.astype(np.uint64), np.arange(len(indices))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            left, right = right, left ^ ((mixed >> np.uint64(32)) & mask)
        values[pending] = (left << half) | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)


class Batches:
    def __init__(self, corpus: TokenizedCorpus, settings: TrainingSettings) -> None:
        self._corpus = corpus
        self._words = settings.mini_batch_words
        self._seed = settings.seed
        windows = math.ceil(len(corpus.target.tokens) / (self._words * settings.maxi_batch))
        self._windows = min(windows, len(corpus))
        self._planned: tuple[int, int] | None = None
        self._plan: list[Indices] = []
        # A position means the same under two orders only if their fingerprints are equal.
        self.fingerprint = f"{corpus.fingerprint}/{self._words}/{self._windows}/{self._seed}"

    def take(self, position: Position) -> tuple[Indices, Position]:
        """The sentences of the batch at `position`, and the position after it."""
        epoch, window, batch = position.epoch, position.window, position.batch
        if self._planned != (epoch, window):
            self._planned, self._plan = (epoch, window), self._plan_window(epoch, window)
        if batch + 1 < len(self._plan):
            following = Position(epoch, window, batch + 1)
        elif window + 1 < self._windows:
            following = Position(epoch, window + 1)
        else:
            following = Position(epoch + 1)
        return self._plan[batch], following

    def _plan_window(self, epoch: int, window: int) -> list[Indices]:
        size = len(self._corpus)
        span = np.arange(window * size // self._windows, (window + 1) * size // self._windows)
        sentences = shuffled(span, size, (self._seed, epoch))
        sources = self._corpus.source.lengths(sentences)
        targets = self._corpus.target.lengths(sentences)
        order = np.argsort(np.maximum(sources, targets), kind="stable")
        # Equal shares of the window's tokens, so that no batch is a small leftover.
        ends = np.cumsum(targets[order])
        share = (ends - 1) * math.ceil(ends[-1] / self._words) // ends[-1]
        batches = np.split(sentences[order], np.flatnonzero(np.diff(share)) + 1)
        turns = shuffled(np.arange(len(batches)), len(batches), (self._seed, epoch, window, 1))
        return [batches[turn] for turn in turns]
