"""One process's copy of the model, and its part in an update."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtgraph.contract.errors import MtgraphError
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.model.device import threads_with_cores
from mtgraph.pipeline.model.dropout import Dropout
from mtgraph.pipeline.model.loss import cross_entropy, guided_losses
from mtgraph.pipeline.model.native.transformer import fastest_transformer
from mtgraph.pipeline.model.packing import upload
from mtgraph.pipeline.model.parameters import ParameterLayout
from mtgraph.pipeline.training.loop import Gradient
from mtgraph.pipeline.training.tokens import Indices, TokenizedSide
from mtgraph.settings.groups import TrainingSettings

# On a CPU, each half of the cores computes half of a batch. They then meet once an update, and not
# after each of its hundreds of operations, where one that the system has paused holds all up.
_LANES = 2


@dataclass(frozen=True)
class Update:
    """The whole batch, for all processes together."""

    number: int
    rate: float
    source: TokenizedSide
    target: TokenizedSide
    loss_weights: NDArray[np.float32] | None = None
    # Each pair's links, as source and target places in turn, and their weight in the loss.
    links: TokenizedSide | None = None
    alignment_weight: float = 0.0


@dataclass(frozen=True)
class Share:
    """Which sentences of each batch are this process's. The default is all of them."""

    rank: int = 0
    size: int = 1
    # Sums a tensor over all processes, in place.
    add_up: Callable[[Tensor], None] = lambda tensor: None


class _Lane:
    """The parameters, with a gradient of their own."""

    def __init__(self, layout: ParameterLayout, row: Tensor) -> None:
        # The loss rides behind the gradient, so that one exchange sums both.
        self.sums, self.parameters = row.new_zeros(layout.length + 1), layout.views(row)
        for name, gradient in layout.views(self.sums[:-1]).items():
            self.parameters[name] = self.parameters[name].detach().requires_grad_()
            self.parameters[name].grad = gradient


class Replica:
    def __init__(
        self,
        layout: ParameterLayout,
        settings: TrainingSettings,
        parameters: Tensor,
        share: Share,
        micro_batch_words: int = 0,
        quantized: bool = False,
    ) -> None:
        """If `quantized`, it computes with a rounded copy of `parameters`, and that copy's gradient
        stands for theirs. The copy is made anew for each update, so it needs no saving."""
        self._exact, self._rounded = parameters, parameters.clone() if quantized else None
        self._layout, self._settings = layout, settings
        self._share, self._words = share, micro_batch_words
        threads = torch.get_num_threads()
        # Attention's dropout draws from torch's one generator, which threads would race for.
        may_split = not (parameters.is_cuda or settings.transformer_dropout_attention)
        lanes = _LANES if may_split and threads % _LANES == 0 else 1
        computed_with = parameters if self._rounded is None else self._rounded
        self._lanes = [_Lane(layout, computed_with) for _ in range(lanes)]
        self._sums, self._gradient = self._lanes[0].sums, self._lanes[0].sums[:-1]
        self._pool = threads_with_cores(lanes, threads // lanes) if lanes > 1 else None

    def backward(self, update: Update) -> Gradient:
        """Of the whole batch, once every process has added its share."""
        if self._rounded is not None:
            self._layout.round_matrices(self._rounded.copy_(self._exact))
        sentences = np.arange(self._share.rank, len(update.target), self._share.size)
        tokens = int(update.target.lengths(sentences).sum())
        while True:
            passes = min(len(sentences), math.ceil(tokens / (self._words or tokens or 1)))
            try:
                self._accumulate(update, sentences, passes)
                break
            except torch.OutOfMemoryError:
                pass  # Handled outside, where the traceback no longer holds the tensors.
            self._make_room(math.ceil(tokens / passes), is_smallest=passes == len(sentences))
        self._share.add_up(self._sums)
        norm, total = self._gradient.dot(self._gradient).sqrt(), len(update.target.tokens)
        return Gradient(self._gradient, norm, self._sums[-1], total, total)

    def _accumulate(self, update: Update, sentences: Indices, passes: int) -> None:
        lanes = len(self._lanes)
        if lanes > 1:  # Dealt out by length, so that the lanes end together.
            sentences = sentences[np.argsort(update.target.lengths(sentences), kind="stable")]

        def compute(number: int) -> None:
            lane, turns = self._lanes[number], min(len(sentences), passes * lanes)
            lane.sums.zero_()
            for turn in range(number, turns, lanes):
                piece = turn * self._share.size + self._share.rank
                self._add_gradient(lane, update, sentences[turn::turns], piece)

        list((self._pool.map if self._pool else map)(compute, range(lanes)))
        for lane in self._lanes[1:]:
            self._sums += lane.sums

    def _add_gradient(self, lane: _Lane, update: Update, part: Indices, piece: int) -> None:
        settings, device = self._settings, self._sums.device
        dropout = Dropout(
            settings.transformer_dropout,
            settings.transformer_dropout_attention,
            settings.transformer_dropout_ffn,
            seed=(settings.seed, update.number, 2 + piece),
        )
        dtype = getattr(torch, settings.precision)
        model = fastest_transformer(self._layout.architecture, lane.parameters, dtype, dropout)
        source, target = (s.select(part).pack(device) for s in (update.source, update.target))
        listed = update.loss_weights
        weights = None if listed is None else upload(listed[part], device)
        smoothing, tokens = settings.label_smoothing, len(update.target.tokens)
        if update.links is None:
            summed = cross_entropy(model, source, target, smoothing, weights)
            (summed / tokens).backward()
        else:
            links, weight = (
                upload(_columns(update.links.select(part)), device),
                update.alignment_weight,
            )
            summed, astray = guided_losses(model, source, target, links, smoothing, weights)
            terms = tokens + weight * len(update.links.tokens) / 2
            ((summed + weight * astray) / terms).backward()
        lane.sums[-1:].add_(summed.detach())

    def _make_room(self, words: int, *, is_smallest: bool) -> None:
        if is_smallest:
            raise MtgraphError(
                "A single sentence does not fit the GPU's memory beside the model. Lower "
                "max-length, or choose a smaller model."
            )
        self._words = max(1, words // 2)
        torch.cuda.empty_cache()
        log.warning(
            f"Out of memory. The batch stays the same, and is computed {self._words:,} target "
            "tokens at a time."
        )


def _columns(links: TokenizedSide) -> Indices:
    sentences = np.arange(len(links)).repeat(np.diff(links.offsets) // 2)
    return np.stack([sentences, links.tokens[::2], links.tokens[1::2]], dtype=np.int64)
