"""Run the decoder one token at a time, with a cache of keys and values, or of SSRU cells."""

import math

from torch import Tensor

from mtgraph.pipeline.model.caches import Entries, PrefixCache
from mtgraph.pipeline.model.output import NarrowOutput
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Attention, Transformer


class IncrementalDecoder:
    """Decodes equally many hypotheses for each sentence; a sentence's rows are adjacent.

    `beam_size` only chooses the faster layout.
    """

    def __init__(
        self,
        model: Transformer,
        source: Packed,
        beam_size: int = 1,
        output: NarrowOutput | None = None,
    ) -> None:
        self._model, self._output = model, output
        self._position = 0
        memory = model.encode(source)
        self._key_mask = memory.new_zeros(()).where(source.key_mask, -math.inf)
        self._source: dict[str, Entries] = {}
        for block in (f"decoder_l{n + 1}_context" for n in range(model.architecture.dec_depth)):
            keys, values = (
                source.to_grid(model.project(block, letter, memory), model.heads) for letter in "kv"
            )
            self._source[block] = Entries.empty(keys, source.longest, beam_size).put(
                0, keys, values
            )
        self._cells: dict[str, Tensor] = {}
        self._prefix = PrefixCache(source.sentences, model.heads, beam_size, memory)

    def step(self, tokens: Tensor | None) -> Tensor:
        """Log-probabilities of each row's next token. At first there are no tokens to give."""
        model = self._model
        position = model.positions(self._position + 1)[self._position]
        if tokens is None:
            embedded = (model.first_input() + position).expand(len(self._key_mask), -1)
        else:
            embedded = model.embed("decoder", tokens) + position
        self._position += 1
        history: dict[str, Attention] = {"rnn": self._recur}
        if not model.architecture.has_ssru:
            history = {"self": self._attend_to_prefix}
            self._prefix.begin_step()
        states = model.stack("decoder", embedded, {**history, "context": self._attend_to_source})
        return (self._output or model).logits(states).log_softmax(dim=1)

    def keep(self, rows: Tensor, sentences: Tensor | None) -> None:
        """Go on with these rows, which belong to these sentences (None: to all of them)."""
        self._cells = {block: cells[rows] for block, cells in self._cells.items()}
        self._prefix.keep(rows, sentences)
        if sentences is not None:
            if self._output:
                self._output.keep(sentences)
            self._key_mask = self._key_mask.index_select(0, sentences)
            self._source = {block: each.kept(sentences) for block, each in self._source.items()}

    def _recur(self, block: str, rows: Tensor) -> Tensor:
        gates, cells = self._model.ssru_terms(block, rows)
        if block in self._cells:
            cells = cells.addcmul(gates, self._cells[block])
        self._cells[block] = cells
        return cells.relu().to(rows.dtype)

    def _attend_to_prefix(self, block: str, rows: Tensor) -> Tensor:
        return self._prefix.attend(block, *(self._model.project(block, n, rows) for n in "qkv"))

    def _attend_to_source(self, block: str, rows: Tensor) -> Tensor:
        return self._source[block].attend(self._model.project(block, "q", rows), self._key_mask)
