"""Batched beam search, by Marian's rules, so that both programs find the same translations."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch

from mtgraph.contract.errors import Stopped
from mtgraph.pipeline.decoding.drawing import Sampler
from mtgraph.pipeline.decoding.text import Hypothesis, IsAbandoned
from mtgraph.pipeline.folders.shortlist import Ids
from mtgraph.pipeline.model.incremental import fastest_decoder
from mtgraph.pipeline.model.native.decoding import NativeDecoder
from mtgraph.pipeline.model.native.library import Owned
from mtgraph.pipeline.model.output import NarrowOutput
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Transformer
from mtgraph.settings.groups import DecodingSettings

_BLOCK = 32


class Ensemble:
    """Models that take their steps together, and give their mean log-probabilities."""

    def __init__(
        self,
        models: Sequence[Transformer],
        source: Packed,
        beam_size: int = 1,
        allowed: Sequence[Ids] = (),
    ) -> None:
        outputs = [NarrowOutput(model, allowed) if allowed else None for model in models]
        self._decoders = [
            fastest_decoder(model, source, beam_size, output)
            for model, output in zip(models, outputs, strict=True)
        ]
        size, device = len(models[0].output_weight), models[0].device
        # The token that each column of the scores stands for.
        self.tokens = outputs[0].tokens if outputs[0] else torch.arange(size, device=device)

    def step(self, tokens: torch.Tensor | None) -> torch.Tensor:
        total, *others = (decoder.step(tokens).float() for decoder in self._decoders)
        for scores in others:
            total += scores
        return total.div_(len(self._decoders)) if others else total

    def keep(self, rows: torch.Tensor, sentences: torch.Tensor | None) -> None:
        for decoder in self._decoders:
            decoder.keep(rows, sentences)


def searching_kernels(models: Sequence[Transformer], sampling: tuple[str, ...]) -> Owned | None:
    """The kernels' copy of the model, if they can do the whole search."""
    return models[0].compiled if len(models) == 1 and not sampling else None


@torch.inference_mode()
def beam_search(
    model: Transformer | Sequence[Transformer],
    sources: Sequence[Sequence[int]],
    settings: DecodingSettings,
    eos_id: int,
    suppressed_ids: Sequence[int] = (),
    sampling: tuple[str, ...] = (),
    starts: Sequence[Sequence[int]] = (),
    allowed: Sequence[Ids] = (),
    is_abandoned: IsAbandoned = lambda: False,
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, the best first.

    A hypothesis that ends gives up its place in the beam, and a sentence with no places left
    leaves the batch. Several models decode together, by their mean log-probability.
    `starts` holds, for each source, tokens that its translations must begin with, and `allowed`
    the only ones that they may have.
    """
    models = [model] if isinstance(model, Transformer) else model
    first, beam_size = models[0], settings.beam_size
    source = Packed.from_lists(sources, first.device)
    last_steps = [math.ceil(settings.max_length_factor * len(source)) - 1 for source in sources]
    for number, start in enumerate(starts):
        last_steps[number] += len(start)

    def between() -> None:
        if is_abandoned():
            raise Stopped("Nobody waits for these translations.")

    rules = beam_size, eos_id, last_steps, suppressed_ids, starts
    if compiled := searching_kernels(models, sampling):
        found = NativeDecoder(first, compiled, source).search(*rules, allowed, between)
    else:
        sampler = Sampler(sampling, sources, first.device) if sampling else None
        found = _search(Ensemble(models, source, beam_size, allowed), *rules, sampler, between)
    finished: list[list[Hypothesis]] = [[] for _ in sources]
    for sentence, ids, score in found:
        text = ids[:-1] if ids[-1] == eos_id else ids
        finished[sentence].append(Hypothesis(text, score / len(ids) ** settings.normalize))
    return [sorted(each, key=lambda hypothesis: -hypothesis.score) for each in finished]


def _search(
    decoder: Ensemble,
    beam_size: int,
    eos_id: int,
    last_steps: Sequence[int],
    suppressed_ids: Sequence[int],
    starts: Sequence[Sequence[int]],
    sampler: Sampler | None,
    between: Callable[[], None],
) -> Iterator[tuple[int, list[int], float]]:
    """Each finished hypothesis's sentence, tokens and log-probability."""
    device, count = decoder.tokens.device, len(last_steps)
    is_suppressed = torch.isin(decoder.tokens, decoder.tokens.new_tensor(suppressed_ids))
    suppressed = is_suppressed.nonzero()[:, 0]
    sentences = torch.arange(count, device=device)
    longest_start = max(map(len, starts), default=0)
    limits = torch.tensor(last_steps, device=device)[:, None]
    places = torch.full_like(limits, beam_size)
    scores = torch.zeros(count, 1, device=device)
    history = torch.zeros(count, 0, dtype=torch.long, device=device)

    for step in range(max(last_steps) + 1):
        between()
        next_scores = decoder.step(history[:, -1] if step else None)
        if step < longest_start:
            forced = [start[step] if step < len(start) else -1 for start in starts]
            wanted = torch.tensor(forced, device=device)[sentences]
            wanted = wanted.repeat_interleave(scores.shape[1])[:, None]
            # A row that wants -1 is past its start.
            barred = torch.where(wanted < 0, is_suppressed, decoder.tokens != wanted)
            next_scores.masked_fill_(barred, -math.inf)
        else:
            next_scores.index_fill_(1, suppressed, -math.inf)
        if sampler:
            next_scores = sampler.perturb(next_scores)
        scores, rows, columns = _best_extensions(scores, next_scores, beam_size)
        tokens = decoder.tokens[columns]
        history = torch.cat([history[rows.view(-1)], tokens.view(-1, 1)], dim=1)

        in_beam = (torch.arange(scores.shape[1], device=device) < places) & scores.isfinite()
        ends = in_beam & ((tokens == eos_id) | (limits <= step))
        yield from zip(
            sentences[ends.nonzero()[:, 0]].tolist(),
            history[ends.view(-1)].tolist(),
            scores[ends].tolist(),
            strict=True,
        )

        goes_on = in_beam & ~ends
        places = places - ends.sum(dim=1, keepdim=True)
        scores = scores.masked_fill(~goes_on, -math.inf)
        active = _gaps_filled(goes_on.any(dim=1))
        if len(active) == 0:
            break
        if len(active) < len(sentences):
            history = history.view(len(sentences), -1, step + 1)[active].flatten(0, 1)
            sentences, limits, places, scores = (
                tensor[active] for tensor in (sentences, limits, places, scores)
            )
            decoder.keep(rows[active].view(-1), active)
        elif beam_size > 1:
            decoder.keep(rows.view(-1), None)


def _gaps_filled(stays: torch.Tensor) -> torch.Tensor:
    """The sentences that stay. The last take the places of those that go, so that few move."""
    staying = stays.nonzero()[:, 0]
    count = len(staying)
    order = torch.arange(count, device=stays.device)
    return order.masked_scatter_(~stays[:count], staying[staying >= count])


def _highest(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Like `topk` over each row. On a CPU that is slow and a block's maximum is fast, and the
    highest scores lie in the blocks with the highest maxima."""
    rows, size = scores.shape
    whole = size - size % _BLOCK
    if scores.is_cuda or size < 8 * count * _BLOCK:
        return scores.topk(count, dim=1)
    blocks = scores[:, :whole].view(rows, -1, _BLOCK).amax(dim=2).topk(count, dim=1).indices
    within = (blocks[:, :, None] * _BLOCK + torch.arange(_BLOCK)).view(rows, -1)
    columns = torch.cat([within, torch.arange(whole, size).expand(rows, -1)], dim=1)
    best, places = scores.gather(1, columns).topk(count, dim=1)
    return best, columns.gather(1, places)


def _best_extensions(
    scores: torch.Tensor, next_scores: torch.Tensor, beam_size: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Per sentence: the best extensions' scores, the rows they extend, and their new columns."""
    sentences, width = scores.shape
    per_row = min(beam_size, next_scores.shape[1])
    gains, tokens = _highest(next_scores, per_row)
    candidates = (scores.view(-1, 1) + gains).view(sentences, -1)
    best, chosen = candidates.topk(min(beam_size, candidates.shape[1]), dim=1)
    first_rows = torch.arange(sentences, device=scores.device)[:, None] * width
    return best, first_rows + chosen // per_row, tokens.view(sentences, -1).gather(1, chosen)
