"""Run the decoder one token at a time, with a cache of keys and values, or of SSRU cells."""

from torch import Tensor

from mtgraph.pipeline.model.caches import Caches
from mtgraph.pipeline.model.native.decoding import NativeDecoder
from mtgraph.pipeline.model.output import NarrowOutput
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Attention, Transformer


def fastest_decoder(
    model: Transformer, source: Packed, beam_size: int = 1, output: NarrowOutput | None = None
) -> "IncrementalDecoder | NativeDecoder":
    if model.compiled and not output:
        return NativeDecoder(model, model.compiled, source)
    return IncrementalDecoder(model, source, beam_size, output)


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
        self._sentences = source.sentences
        self._cells: dict[str, Tensor] = {}
        self._caches = Caches(model, source, beam_size)

    def step(self, tokens: Tensor | None) -> Tensor:
        """Log-probabilities of each row's next token. At first there are no tokens to give."""
        model = self._model
        position = model.positions(self._position + 1)[self._position]
        if tokens is None:
            embedded = (model.first_input() + position).expand(self._sentences, -1)
        else:
            embedded = model.embed("decoder", tokens) + position
        self._position += 1
        history: dict[str, Attention] = {"rnn": self._recur}
        if not model.architecture.has_ssru:
            history = {"self": self._caches.attend_to_prefix}
            self._caches.begin_step()
        attentions = {**history, "context": self._caches.attend_to_source}
        states = model.stack("decoder", embedded, attentions)
        return (self._output or model).logits(states).log_softmax(dim=1)

    def keep(self, rows: Tensor, sentences: Tensor | None) -> None:
        """Go on with these rows, which belong to these sentences (None: to all of them)."""
        self._cells = {block: cells[rows] for block, cells in self._cells.items()}
        self._caches.keep(rows, sentences)
        if sentences is not None and self._output:
            self._output.keep(sentences)

    def _recur(self, block: str, rows: Tensor) -> Tensor:
        gates, cells = self._model.ssru_terms(block, rows)
        if block in self._cells:
            cells = cells.addcmul(gates, self._cells[block])
        self._cells[block] = cells
        return cells.relu().to(rows.dtype)
