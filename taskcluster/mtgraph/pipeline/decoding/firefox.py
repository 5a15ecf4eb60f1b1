"""Translate as Firefox's engine does, and measure the activation scales that it needs."""

import abc
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mtgraph.contract.errors import MtgraphError, Stopped
from mtgraph.contract.record import SENTENCES
from mtgraph.pipeline.decoding.passages import Sentence, Tokens
from mtgraph.pipeline.decoding.text import Hypothesis, IsAbandoned, TextTranslator
from mtgraph.pipeline.decoding.translator import log_probabilities, on_all_cores
from mtgraph.pipeline.folders import layout
from mtgraph.pipeline.folders.binary import LEVELS, Item
from mtgraph.pipeline.folders.directory import Languages, StoredModel
from mtgraph.pipeline.folders.firefox import COLUMNS, DECODING, Bundle, check_runnable
from mtgraph.pipeline.folders.shortlist import Shortlist
from mtgraph.pipeline.folders.weights import Weights
from mtgraph.pipeline.io.corpus import in_blocks
from mtgraph.pipeline.model.incremental import IncrementalDecoder
from mtgraph.pipeline.model.packing import Packed, group_by_length
from mtgraph.pipeline.model.transformer import Transformer

# Mozilla's recipe: the mean of the batches' maxima, and so many of their standard deviations.
_CALIBRATION_BATCH = 32
_DEVIATIONS = 1.1
_INT16 = torch.iinfo(torch.int16)
_PAIRS_AT_ONCE = 2048


class _Products(Transformer, abc.ABC):
    """A Transformer on the CPU whose products with its matrices all go through one method."""

    def __init__(self, weights: Weights) -> None:
        arrays = weights.arrays.items()
        super().__init__(weights.architecture, {name: torch.tensor(a) for name, a in arrays})

    @abc.abstractmethod
    def product(self, matrix: str, bias: Tensor | float, rows: Tensor) -> Tensor: ...

    def project(self, block: str, letter: str, rows: Tensor) -> Tensor:
        return self.product(f"{block}_W{letter}", self.parameters[f"{block}_b{letter}"], rows)

    def ssru_terms(self, block: str, rows: Tensor) -> tuple[Tensor, Tensor]:
        gates = self.project(block, "f", rows).sigmoid()
        return gates, (1 - gates) * self.product(f"{block}_W", 0, rows)

    def logits(self, states: Tensor) -> Tensor:
        bias = self.parameters[layout.OUTPUT_BIAS]
        return self.product(layout.output_name(self.architecture), bias, states)


class _Measured(_Products):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.maxima = defaultdict[str, list[float]](list)

    def product(self, matrix: str, bias: Tensor | float, rows: Tensor) -> Tensor:
        self.maxima[matrix].append(rows.abs().max().item())
        weight = self.parameters[matrix]
        return rows @ (weight.T if "Wemb" in matrix else weight) + bias


class _Matrix:
    """A product as the WebAssembly build computes it.

    That build shifts the input's bytes to make them unsigned, and adds each two neighbouring terms
    in 16 bits, which saturate. Few pairs of weights are large enough for that, so this takes the
    exact product and corrects it for those.
    """

    def __init__(self, name: str, item: Item, alpha: float) -> None:
        assert item.multiplier
        self._bytes = torch.tensor(item.values.T if "Wemb" in name else item.values).float()
        self._alpha, self._sums = alpha, self._bytes.sum(dim=0)
        # In float32 and in the engine's order: a last bit can turn the next product's rounding.
        scale, levels = np.float32(alpha), np.float32(LEVELS)
        self._unit = float(1 / (scale * item.multiplier))
        self._shift = self._sums * float(-(levels / scale * (levels / item.multiplier)) / levels)
        even, odd = self._bytes[0::2], self._bytes[1::2]
        pairs, columns = ((even + odd).abs() * 2 * LEVELS > _INT16.max).nonzero().T
        risky = 2 * pairs, columns, even[pairs, columns, None], odd[pairs, columns, None]
        self._risky = list(zip(*(each.split(_PAIRS_AT_ONCE) for each in risky), strict=True))

    def times(self, rows: Tensor, bias: Tensor | float) -> Tensor:
        signed = (rows * self._alpha).round_().clamp_(-LEVELS, LEVELS)
        sums, unsigned = signed @ self._bytes, (signed.T + LEVELS).contiguous()
        for places, columns, even, odd in self._risky:
            terms = unsigned[places].mul_(even).addcmul_(unsigned[places + 1], odd)
            lost = terms.clamp(_INT16.min, _INT16.max).sub_(terms)
            (saturated,) = lost.any(dim=1).nonzero().T
            sums.index_add_(1, columns[saturated], lost[saturated].T)
        return sums.add_(self._sums * LEVELS).mul_(self._unit).add_(self._shift + bias)


class _Quantized(_Products):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle.weights)
        alphas = bundle.alphas.items()
        self._matrices = {name: _Matrix(name, bundle.matrices[name], a) for name, a in alphas}

    def product(self, matrix: str, bias: Tensor | float, rows: Tensor) -> Tensor:
        return self._matrices[matrix].times(rows, bias)


class FirefoxTranslator(TextTranslator):
    """Greedy, whatever the settings. The engine shares one shortlist and one limit on length among
    a batch; here each sentence has its own, as when the engine gets it alone."""

    def __init__(self, bundle: Bundle, languages: Languages | None) -> None:
        super().__init__(bundle.vocabularies, DECODING, bundle.languages or languages, SENTENCES)
        self._model, self._shortlist = _Quantized(bundle), bundle.shortlist

    def _search(
        self, sentences: Sequence[Sentence], suppressed: Tokens, is_abandoned: IsAbandoned
    ) -> list[list[Hypothesis]]:
        def decode(batch: list[int]) -> list[Hypothesis]:
            own, end = [sentences[number] for number in batch], self.vocabularies.target.eos_id
            return _greedy(self._model, own, self._shortlist, end, suppressed, is_abandoned)

        batches = group_by_length([len(s.source) for s in sentences], DECODING.mini_batch_words)
        found = itertools.chain(*on_all_cores(decode, batches))
        by_number = dict(zip(itertools.chain(*batches), found, strict=True))
        return [[by_number[number]] for number in range(len(sentences))]

    def _log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[list[float]]:
        return log_probabilities(self._model, pairs)

    def _longest_input(self) -> int:
        return DECODING.max_length


def calibrate(model: StoredModel, sources: Sequence[str]) -> dict[str, float]:
    """Each matrix's alpha, from the inputs that it gets while the model translates `sources`."""
    check_runnable(model.weights, model.path)
    if not sources:
        raise MtgraphError("There is no sentence to calibrate on. Check the development set.")
    measured, target = _Measured(model.weights), model.vocabularies.target
    for block in in_blocks(sources, _CALIBRATION_BATCH):
        encoded = model.vocabularies.source.encode(block)
        cut = [Sentence([*ids[:-1][: DECODING.max_length - 1], ids[-1]], "", []) for ids in encoded]
        _greedy(measured, cut, model.shortlist, target.eos_id, target.suppressed_ids, lambda: False)
    return {
        name: LEVELS / (float(np.mean(maxima) + _DEVIATIONS * np.std(maxima)) or 1)
        for name, maxima in sorted(measured.maxima.items())
    }


@torch.inference_mode()
def _greedy(
    model: Transformer,
    sentences: Sequence[Sentence],
    shortlist: Shortlist | None,
    end: int,
    suppressed: Tokens,
    is_abandoned: IsAbandoned,
) -> list[Hypothesis]:
    barred = torch.zeros(len(sentences), len(model.output_weight), dtype=torch.bool)
    for row, sentence in zip(barred, sentences, strict=True) if shortlist else ():
        assert shortlist
        row.fill_(True)[torch.from_numpy(allowed := shortlist.allowed(sentence.source))] = False
        # The engine fills its candidates up with the lowest ids that are left.
        row[row.nonzero()[: -len(allowed) % COLUMNS, 0]] = False
    barred[:, suppressed] = True
    decoder = IncrementalDecoder(
        model, Packed.from_lists([s.source for s in sentences], model.device)
    )
    written, totals = [Tokens() for _ in sentences], [0.0] * len(sentences)
    live, tokens = list(range(len(sentences))), None
    while live:
        if is_abandoned():
            raise Stopped("Nobody waits for these translations.")
        scores = decoder.step(tokens)
        best = scores.masked_fill(barred[live], -math.inf).numpy().argmax(axis=1).tolist()
        going = []
        for place, number in enumerate(live):
            own, start, source = written[number], sentences[number].start, sentences[number].source
            own.append(start[len(own)] if len(own) < len(start) else best[place])
            totals[number] += scores[place, own[-1]].item()
            if own[-1] != end and len(own) < DECODING.max_length_factor * len(source) + len(start):
                going.append(place)
        if 0 < len(going) < len(live):
            decoder.keep(torch.tensor(going), torch.tensor(going))
        live = [live[place] for place in going]
        tokens = torch.tensor([written[number][-1] for number in live])
    return [
        Hypothesis([token for token in own if token != end], total / len(own))
        for own, total in zip(written, totals, strict=True)
    ]
