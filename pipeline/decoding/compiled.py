"""Translate with a CTranslate2 model."""

import dataclasses
import math
import os
from collections.abc import Sequence

from mtgraph.pipeline.decoding.text import TextTranslator, Tokens
from mtgraph.pipeline.spec.cores import usable_cores
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.settings import DecodingSettings
from mtgraph.pipeline.store.compiled import POSITIONS, CompiledModel, import_ctranslate2

# Small enough to give every core its batches.
_BATCH_TOKENS = 1024


class CompiledTranslator(TextTranslator):
    def __init__(self, model: CompiledModel, settings: DecodingSettings) -> None:
        longest = min(settings.max_length, int(POSITIONS / max(1, settings.max_length_factor)))
        super().__init__(model.vocabularies, dataclasses.replace(settings, max_length=longest))
        threads = os.environ.get("OMP_NUM_THREADS", "")
        workers = int(threads) if threads.isdecimal() else usable_cores()
        try:
            # On the CPU even beside a GPU: that is where an int8 student is going to run.
            self._engine = import_ctranslate2().Translator(
                str(model.folder), inter_threads=workers, intra_threads=1
            )
        except (RuntimeError, ValueError) as error:
            raise MtgraphError(
                f"CTranslate2 cannot load {model.folder} ({error}). Copy the model again."
            ) from None
        pieces = self.vocabularies.target.pieces
        self._ids = {piece: number for number, piece in enumerate(pieces)}
        self._suppressed = [[pieces[n]] for n in self.vocabularies.target.suppressed_ids]

    def search(self, sources: Sequence[Tokens]) -> list[list[Tokens]]:
        pieces, settings = self.vocabularies.source.pieces, self.settings
        limits = [math.ceil(settings.max_length_factor * len(ids)) for ids in sources]
        results = self._engine.translate_batch(
            # The model adds the end token itself, as CTranslate2's users expect.
            [[pieces[token] for token in ids[:-1]] for ids in sources],
            max_batch_size=min(settings.mini_batch_words, _BATCH_TOKENS),
            batch_type="tokens",
            beam_size=settings.beam_size,
            length_penalty=settings.normalize,
            max_input_length=0,
            max_decoding_length=max(limits, default=1),
            min_decoding_length=0,
            suppress_sequences=self._suppressed,
        )
        return [
            [[self._ids[piece] for piece in found[:limit]] for found in result.hypotheses]
            for result, limit in zip(results, limits, strict=True)
        ]
