"""The loaded model, and what a request asks of it as items of known cost."""

import bisect
import contextlib
import dataclasses
import gc
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mtgraph.contract.errors import MtgraphError, UsageError
from mtgraph.pipeline.decoding.glossary import Glossary
from mtgraph.pipeline.decoding.inputs import in_portions
from mtgraph.pipeline.decoding.passages import Passage, Sentence
from mtgraph.pipeline.decoding.text import Hypothesis, IsAbandoned, TextTranslator, Translation
from mtgraph.pipeline.decoding.word_links import split_words
from mtgraph.pipeline.documents.document import Answer, Document
from mtgraph.pipeline.documents.html import translate_html
from mtgraph.pipeline.documents.plain import translate_plain
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.serving.batcher import THREADS, Batcher, Item, Operation
from mtgraph.settings.groups import DecodingSettings
from mtgraph.settings.inference import N_BEST

if TYPE_CHECKING:
    from mtgraph.pipeline.quality.estimation.estimator import Estimator

Candidate = dict[str, Any]
_Result = TypeVar("_Result")

# Characters. So little text is read at once, and never waits for room behind a large request.
_SMALL = 1000
# Of a large request, only so much is held as tokens at a time.
_PORTION = 30_000
# For a character, in the unit of decoding: one token of a short sentence, in one hypothesis.
_READING_COST, _ESTIMATING_COST = 0.05, 5
# Tokens. Few sentences have more, and attention makes each token of such a one cost thrice.
_LONG_SENTENCE = 64
# A hypothesis takes a row of the output layer however short its source is.
_SHORTEST = 12
_FORMATS = {"paragraphs": translate_plain, "html": translate_html}
# How many times as long as plain lines a format takes to read.
_PARSING = 4


class Overloaded(Exception):
    pass


class Unloaded(Exception):
    pass


class Stopping(Exception):
    pass


@dataclass(frozen=True)
class Model:
    name: str
    translator: TextTranslator
    estimator: "Estimator | None" = None


class Input(NamedTuple):
    text: str
    start: str
    # Decoding settings and n-best.
    options: dict[str, Any]
    format: str | None = None
    glossary: Glossary | None = None
    align: bool = False

    @property
    def n_best(self) -> int:
        return self.options.get(N_BEST, 1)


class _Reading:
    """An input as passages: one, or one for each text of a document."""

    def __init__(self, given: Input, translator: TextTranslator) -> None:
        self._given, self._translator, self._document = given, translator, None
        try:
            if given.format:
                self._document = Document(given.text, _FORMATS[given.format], translator.languages)
            self.passages: list[Passage] = [
                translator.read(text, given.start, given.glossary, given.align)
                for text in (self._document.texts if self._document else [given.text])
            ]
        except MtgraphError as error:
            raise UsageError(f"{'target_prefix' if given.start else 'text'}: {error}") from None

    def candidates(self, beams: Iterator[list[Hypothesis]]) -> list[Candidate]:
        """Takes a beam for each of its sentences."""
        lists = [
            self._translator.write(passage, [next(beams) for _ in passage.sentences])
            for passage in self.passages
        ]
        if not self._document:
            return [_candidate(self._given.text, each) for each in lists[0]]
        text = self._document.write(Answer(best.parts) for best, *_ in lists)
        return [{"text": text, "score": statistics.fmean([each[0].score for each in lists] or [0])}]


@dataclass(frozen=True)
class _Search:
    translator: TextTranslator
    settings: DecodingSettings
    n_best: int
    max_batch_size: int | None

    def __call__(self, sentences: list[Sentence], stop: IsAbandoned) -> list[list[Hypothesis]]:
        return self.translator.with_settings(self.settings).search(sentences, stop, self.n_best)

    def item(self, sentence: Sentence) -> Item:
        factor = self.settings.max_length_factor / DecodingSettings().max_length_factor
        tokens = max(1, factor) * max(_SHORTEST, len(sentence.source)) + len(sentence.start)
        cost = self.settings.beam_size * tokens * (1 + 2 * tokens / _LONG_SENTENCE)
        cost *= 1 + (sentence.effort - 1) * self.n_best
        return Item(self, sentence, cost, tokens > _LONG_SENTENCE)


@dataclass(frozen=True)
class _Estimate:
    estimator: "Estimator"
    max_batch_size: int | None

    def __call__(self, pairs: list[Pair], _: IsAbandoned) -> list[dict[str, Any]]:
        kind = {"score_type": self.estimator.score_type}
        return [kind | estimate.to_json() for estimate in self.estimator.estimate(pairs)]


class _Call:
    max_batch_size = 1

    def __call__(self, functions: list[Callable[[], Any]], _: IsAbandoned) -> list[Any]:
        return [function() for function in functions]


class Service:
    def __init__(self, load: Callable[[], Model], longest_queue: int) -> None:
        self._load, self._longest_queue = load, longest_queue
        self.batcher = Batcher()
        self._queued = Counter[tuple[str, bool]]()
        self.model: Model | None = None
        self.reload()

    def reload(self) -> None:
        """The old model serves until the new one is ready, and stays if that fails."""
        # On a thread that ends: OpenMP keeps a pool for each thread that has used it, and slows
        # down once those outnumber the cores.
        with ThreadPoolExecutor(1) as loader:
            model = loader.submit(self._load).result()
        model.translator.share_cores(THREADS)
        self.model, self.name, self.languages = model, model.name, model.translator.languages
        # Otherwise the collector often goes through all of torch's objects, while all else waits.
        gc.unfreeze()
        gc.collect()
        gc.freeze()

    def unload(self) -> None:
        self.model = None
        gc.unfreeze()
        self.batcher.fail_all(Unloaded)

    async def read(self, client: str, size: int, function: Callable[[], _Result]) -> _Result:
        """Call what takes time in proportion to `size` characters, without holding others up."""
        if size <= _SMALL:
            return function()
        return (await self.batcher.run(client, [Item(_Call(), function, size * _READING_COST)]))[0]

    async def translate(
        self, client: str, inputs: Sequence[Input], max_batch_size: int | None, with_quality: bool
    ) -> list[list[Candidate]]:
        if not (model := self.model):
            raise Unloaded
        results = []
        with self._place_in_queue(client, inputs):
            for portion in in_portions(inputs, _size, _PORTION):
                found = await self._candidates(client, model.translator, portion, max_batch_size)
                if with_quality and model.estimator:
                    estimate = _Estimate(model.estimator, max_batch_size)
                    await self._add_quality(client, estimate, portion, found)
                results += found
        return results

    @contextlib.contextmanager
    def _place_in_queue(self, client: str, inputs: Sequence[Input]) -> Iterator[None]:
        """Each address has a queue for its small requests, and one for the others."""
        queue = client, sum(_size(each) + 1 for each in inputs) <= _SMALL
        if self._queued[queue] + len(inputs) > self._longest_queue:
            raise Overloaded
        self._queued[queue] += len(inputs)
        try:
            yield
        finally:
            self._queued -= Counter({queue: len(inputs)})

    async def _candidates(
        self, client: str, translator: TextTranslator, inputs: Sequence[Input], most: int | None
    ) -> list[list[Candidate]]:
        size = sum((_size(each) + 1) * (_PARSING if each.format else 1) for each in inputs)
        readings = await self.read(client, size, lambda: [_Reading(i, translator) for i in inputs])
        searches = [_Search(translator, _settings(translator, i), i.n_best, most) for i in inputs]
        items = [
            search.item(sentence)
            for search, reading in zip(searches, readings, strict=True)
            for passage in reading.passages
            for sentence in passage.sentences
        ]
        # Like with like, so that rounds are full and their sentences end together.
        ranks: dict[Operation, int] = {search: rank for rank, search in enumerate(searches)}
        order = sorted(range(len(items)), key=lambda n: (ranks[items[n].operation], items[n].cost))
        results = await self.batcher.run(client, [items[n] for n in order])
        found = (beam for _, beam in sorted(zip(order, results, strict=True)))
        return await self.read(client, size, lambda: [each.candidates(found) for each in readings])

    async def _add_quality(
        self,
        client: str,
        estimate: _Estimate,
        inputs: Sequence[Input],
        found: Sequence[Sequence[Candidate]],
    ) -> None:
        asked = [(each.text, c) for each, own in zip(inputs, found, strict=True) for c in own]
        pairs = [(source, candidate["text"]) for source, candidate in asked]
        items = [Item(estimate, p, _ESTIMATING_COST * (1 + sum(map(len, p)))) for p in pairs]
        for (_, candidate), each in zip(asked, await self.batcher.run(client, items), strict=True):
            candidate["quality"] = each


def _candidate(source: str, translation: Translation) -> Candidate:
    candidate: Candidate = {"text": translation.text, "score": translation.score}
    if translation.alignment is None:
        return candidate
    sources, targets = ([word.end for word in split_words(t)] for t in (source, translation.text))
    # As nmt-wizard-docker lists them: each word of the translation, with its source words.
    linked = dict[tuple[int, int], list[dict[str, Any]]]()
    for link in translation.alignment:
        linked.setdefault(link.target, []).append(_word(link.source, sources))
    pairs = [{"tgt": [_word(word, targets)], "src": linked[word]} for word in sorted(linked)]
    return candidate | {"align": pairs}


def _word(characters: tuple[int, int], ends: Sequence[int]) -> dict[str, Any]:
    return {"range": characters, "id": bisect.bisect(ends, characters[0])}


def _size(given: Input) -> int:
    return len(given.text) + len(given.start)


def _settings(translator: TextTranslator, given: Input) -> DecodingSettings:
    if not given.options:
        return translator.settings
    settings = DecodingSettings.from_options(translator.settings.to_options() | given.options)
    return dataclasses.replace(settings, beam_size=max(settings.beam_size, given.n_best))
