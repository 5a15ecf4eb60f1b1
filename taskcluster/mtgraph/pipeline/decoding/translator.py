"""Translate with one model in PyTorch, or with several that decode together."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch

from mtgraph.contract.errors import MtgraphError
from mtgraph.contract.record import LONGER, SENTENCES
from mtgraph.pipeline.decoding.passages import Sentence, Tokens
from mtgraph.pipeline.decoding.search import beam_search, searching_kernels
from mtgraph.pipeline.decoding.text import Hypothesis, IsAbandoned, TextTranslator
from mtgraph.pipeline.folders.directory import Languages, StoredModel, common_languages, open_model
from mtgraph.pipeline.folders.shortlist import Shortlist
from mtgraph.pipeline.io.cores import usable_cores
from mtgraph.pipeline.model.device import prepare_device, threads_with_cores
from mtgraph.pipeline.model.native.transformer import fastest_transformer
from mtgraph.pipeline.model.packing import Packed, group_by_length
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.pipeline.vocab.vocabulary import Vocabularies
from mtgraph.settings.groups import INT8, BulkSettings, DecodingSettings

_BATCH_SLOTS = {"cpu": 2000, "cuda": 16_000}
# A step of the kernels has little fixed cost, and a small batch stays in the processor's cache.
_KERNEL_BATCH_TOKENS = 600

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Python runs one thread at a time, so past this each takes several cores.
_MOST_THREADS = 4


class Translator(TextTranslator):
    def __init__(
        self,
        model: Transformer | Sequence[Transformer],
        vocabularies: Vocabularies,
        settings: DecodingSettings,
        sampling: tuple[str, ...] = (),
        shortlist: Shortlist | None = None,
        *,
        languages: Languages | None = None,
        segments: str = SENTENCES,
    ) -> None:
        super().__init__(vocabularies, settings, languages, segments)
        self.models = [model] if isinstance(model, Transformer) else list(model)
        self.sampling, self.shortlist = sampling, shortlist

    @classmethod
    def load(cls, location: str | os.PathLike[str], beam_size: int | None = None) -> Self:
        """Open a model directory, mtgraph's or Marian's, with the settings stored in it."""
        stored = open_model(Path(location))
        beam_size = beam_size or stored.decoding.beam_size
        return cls.of([stored], dataclasses.replace(stored.decoding, beam_size=beam_size))

    @classmethod
    def of(
        cls,
        members: Sequence[StoredModel],
        settings: DecodingSettings,
        bulk: BulkSettings | None = None,
        languages: Languages | None = None,
    ) -> Self:
        """`languages` serves for models that do not say theirs."""
        languages = common_languages(members) or languages
        first, device, bulk = members[0], prepare_device(), bulk or BulkSettings()
        for other in members[1:]:
            if other.vocabularies.fingerprints != first.vocabularies.fingerprints:
                raise MtgraphError(
                    f"{first.path} and {other.path} have different vocabularies, so they cannot "
                    "decode together. Give an ensemble models that share one."
                )
        # Half precision is only slower on a CPU, and the 8-bit products run nowhere else.
        int8, on_gpu = bulk.precision == INT8, device.type == "cuda"
        dtype = getattr(torch, bulk.precision) if on_gpu and not int8 else torch.float32
        models = []
        for member in members:
            arrays = member.weights.arrays.items()
            parameters = {
                name: torch.tensor(array, dtype=dtype, device=device).contiguous()
                for name, array in arrays
            }
            models.append(
                fastest_transformer(member.weights.architecture, parameters, dtype, int8=int8)
            )
        # One member's shortlist says nothing of the others, and a sample is of the whole model.
        shortlist = None if members[1:] or bulk.output_sampling else first.shortlist
        return cls(
            models,
            first.vocabularies,
            settings,
            bulk.output_sampling,
            shortlist,
            languages=languages,
            segments=LONGER if all(each.segments == LONGER for each in members) else SENTENCES,
        )

    def share_cores(self, callers: int) -> None:
        torch.set_num_threads(max(1, min(torch.get_num_threads(), usable_cores() // callers)))

    def _search(
        self, sentences: Sequence[Sentence], suppressed: Tokens, is_abandoned: IsAbandoned
    ) -> list[list[Hypothesis]]:
        sources, starts = [each.source for each in sentences], [each.start for each in sentences]
        target, shortlist = self.vocabularies.target, self.shortlist

        def decode(batch: list[int]) -> list[list[Hypothesis]]:
            allowed = [shortlist.allowed(sources[n], starts[n]) for n in batch] if shortlist else ()
            return beam_search(
                self.models,
                [sources[index] for index in batch],
                self.settings,
                target.eos_id,
                suppressed,
                self.sampling,
                [starts[index] for index in batch],
                allowed,
                is_abandoned,
            )

        most = self.settings.mini_batch_words
        if searching_kernels(self.models, self.sampling):
            most = min(most, _KERNEL_BATCH_TOKENS)
        batches = group_by_length(list(map(len, sources)), most)
        batches.reverse()  # The longest first, so that the cores end together.
        found = (
            map(decode, batches)
            if self.models[0].device.type == "cuda"
            else on_all_cores(decode, batches)
        )
        by_index = dict(zip(itertools.chain(*batches), itertools.chain(*found), strict=True))
        return [by_index[index] for index in range(len(sources))]

    def _log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[list[float]]:
        each = [log_probabilities(model, pairs) for model in self.models]
        return [np.mean(rows, axis=0).tolist() for rows in zip(*each, strict=True)]


# How likely a model finds given translations.


@torch.no_grad()
def log_probabilities(
    model: Transformer, pairs: Sequence[tuple[Tokens, Tokens]]
) -> list[list[float]]:
    lengths = [max(map(len, pair)) for pair in pairs]
    found = [list[float]() for _ in pairs]
    for batch in group_by_length(lengths, _BATCH_SLOTS[model.device.type]):
        source, target = (
            Packed.from_lists([pairs[index][side] for index in batch], model.device)
            for side in (0, 1)
        )
        logits = model.logits(model.decode(target, model.encode(source), source))
        per_token = logits.log_softmax(dim=1).gather(1, target.tokens[:, None])[:, 0]
        grid = per_token[target.row_of_slot].view(target.sentences, -1)
        for index, row in zip(batch, grid.tolist(), strict=True):
            found[index] = row[: len(pairs[index][1])]
    return found


# Give each core batches of its own: a decoding step is too small to share out well.


def on_all_cores(decode: Callable[[Batch], Result], batches: Sequence[Batch]) -> list[Result]:
    cores = torch.get_num_threads()
    threads = min(cores, len(batches), _MOST_THREADS)
    if threads < 2:
        return list(map(decode, batches))
    pool = threads_with_cores(threads, cores // threads)
    try:
        return list(pool.map(decode, batches))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
