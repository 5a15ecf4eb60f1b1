"""Translate what many requests ask for in common batches."""

import dataclasses
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mtgraph.pipeline.decoding.text import TextTranslator
from mtgraph.pipeline.spec.cores import usable_cores
from mtgraph.pipeline.spec.inference import N_BEST

if TYPE_CHECKING:
    from mtgraph.pipeline.quality.estimation.estimator import Estimator

Candidate = dict[str, Any]
EstimatorLoader = Callable[[], "Estimator"]

# Small batches gain little from threads within an operation, so two run side by side. More would
# wait for Python's lock.
_WORKERS = min(2, usable_cores())
# The text of one round, so that a short request never waits long behind a large one.
_ROUND_CHARACTERS = 10_000
# A request's later inputs count as having arrived later, so that other requests get in between.
_SECONDS_PER_CHARACTER = 0.001
# How long a round waits for clients that the last one has just answered.
_GATHERING_SECONDS = 0.05


class Overloaded(Exception):
    pass


class Unloaded(Exception):
    pass


@dataclass
class Sentence:
    text: str
    start: str = ""
    # Decoding settings and n-best, sorted. Sentences share a batch only if these are equal.
    settings: tuple[tuple[str, Any], ...] = ()
    max_batch_size: int | None = None
    wants_quality: bool = False
    due: float = 0.0
    result: Future[list[Candidate]] = field(default_factory=Future)


class Batcher:
    def __init__(
        self,
        load: Callable[[], TextTranslator],
        longest_queue: int,
        load_estimator: EstimatorLoader | None = None,
    ) -> None:
        self._load, self._longest_queue, self._load_estimator = load, longest_queue, load_estimator
        self.translator: TextTranslator | None = None
        self._estimator: Estimator | None = None
        self._waiting = deque[Sentence]()
        self._changed = threading.Condition()
        # Inputs that are being translated; and how many a worker waits for, its share of those
        # that were about when it last answered.
        self._running = self._expected = 0
        self.reload()
        for _ in range(_WORKERS):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(self, sentences: Sequence[Sentence]) -> None:
        """Takes all of them or none."""
        with self._changed:
            if not self.translator:
                raise Unloaded
            if len(self._waiting) + len(sentences) > self._longest_queue:
                self._waiting = deque(s for s in self._waiting if not s.result.cancelled())
            if len(self._waiting) + len(sentences) > self._longest_queue:
                raise Overloaded
            due = time.monotonic()
            for sentence in sentences:
                sentence.due, due = due, due + _SECONDS_PER_CHARACTER * len(sentence.text)
            was_idle = not self._waiting
            self._waiting.extend(sentences)
            if was_idle or len(self._waiting) >= self._expected:
                self._changed.notify()

    def unload(self) -> None:
        with self._changed:
            self.translator = self._estimator = None
            while self._waiting:
                if (result := self._waiting.pop().result).set_running_or_notify_cancel():
                    result.set_exception(Unloaded())

    def reload(self) -> None:
        """The old model serves until the new one is ready, and stays if that fails."""
        # On a thread that ends: OpenMP keeps a pool for each thread that has used it, and slows
        # down once those outnumber the cores.
        with ThreadPoolExecutor(1) as loader:
            translator = loader.submit(self._load).result()
            estimator = loader.submit(load).result() if (load := self._load_estimator) else None
        translator.share_cores(_WORKERS)
        with self._changed:
            self.translator, self._estimator = translator, estimator

    def _work(self) -> None:
        while True:
            self._translate(*self._next_batch())

    def _next_batch(self) -> tuple[TextTranslator, "Estimator | None", list[Sentence]]:
        with self._changed:
            while True:
                self._changed.wait_for(lambda: self._waiting)
                self._changed.wait_for(
                    lambda: len(self._waiting) >= self._expected, _GATHERING_SECONDS
                )
                if self.translator and self._waiting:
                    return self.translator, self._estimator, self._take()

    def _take(self) -> list[Sentence]:
        ordered = sorted(self._waiting, key=lambda sentence: sentence.due)
        first, room = ordered[0], _ROUND_CHARACTERS
        share = math.ceil((len(ordered) + self._running) / _WORKERS)
        size = min(share, first.max_batch_size or share)
        batch, others = list[Sentence](), deque[Sentence]()
        for each in ordered:
            alike = (each.settings, each.max_batch_size) == (first.settings, first.max_batch_size)
            if not alike or room <= 0 or len(batch) == size:
                others.append(each)
            elif each.result.set_running_or_notify_cancel():
                batch.append(each)
                room -= len(each.text)
        self._waiting, self._running = others, self._running + len(batch)
        self._changed.notify()
        return batch

    def _translate(
        self, translator: TextTranslator, estimator: "Estimator | None", batch: list[Sentence]
    ) -> None:
        try:
            results = _candidates(translator, batch) if batch else []
            if estimator:
                _add_quality(estimator, batch, results)
        except Exception as error:  # The requests hear of it, and the service goes on.
            for sentence in batch:
                sentence.result.set_exception(error)
            return
        finally:
            with self._changed:
                self._expected = (len(self._waiting) + self._running) // _WORKERS
                self._running -= len(batch)
        for sentence, candidates in zip(batch, results, strict=True):
            sentence.result.set_result(candidates)


def _candidates(translator: TextTranslator, batch: Sequence[Sentence]) -> list[list[Candidate]]:
    options = dict(batch[0].settings)
    count = options.pop(N_BEST, 1)
    settings = translator.settings.from_options(translator.settings.to_options() | options)
    settings = dataclasses.replace(settings, beam_size=max(settings.beam_size, count))
    found = translator.with_settings(settings).hypotheses(
        [sentence.text for sentence in batch], [sentence.start for sentence in batch]
    )
    decode = translator.vocabularies.target.decode
    return [[{"text": decode(h.tokens), "score": h.score} for h in each[:count]] for each in found]


def _add_quality(
    estimator: "Estimator", batch: Sequence[Sentence], results: Sequence[list[Candidate]]
) -> None:
    asked = [
        (sentence.text, candidate)
        for sentence, candidates in zip(batch, results, strict=True)
        for candidate in candidates
        if sentence.wants_quality
    ]
    estimates = estimator.estimate([(source, candidate["text"]) for source, candidate in asked])
    for (_, candidate), estimate in zip(asked, estimates, strict=True):
        candidate["quality"] = {"score_type": estimator.score_type, **estimate.to_json()}
