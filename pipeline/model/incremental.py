"""Run the decoder one token at a time, with a cache of keys and values, or of SSRU cells."""

import torch
from torch import Tensor
from torch.nn import functional

from mtgraph.pipeline.model.output import NarrowOutput
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Attention, Transformer


class IncrementalDecoder:
    """Decodes equally many hypotheses for each sentence; a sentence's rows are adjacent."""

    def __init__(
        self, model: Transformer, source: Packed, output: NarrowOutput | None = None
    ) -> None:
        self._model, self._output = model, output
        self._position = 0
        self._key_mask = source.key_mask
        memory = model.encode(source)
        # A sentence's hypotheses share these, so they are stored once per sentence.
        self._source = {
            block: [
                source.to_grid(model.project(block, letter, memory), model.heads).contiguous()
                for letter in "kv"
            ]
            for block in (f"decoder_l{n + 1}_context" for n in range(model.architecture.dec_depth))
        }
        self._prefix: dict[str, list[Tensor]] = {}

    def step(self, tokens: Tensor | None) -> Tensor:
        """Log-probabilities of each row's next token. At first there are no tokens to give."""
        model = self._model
        position = model.positions(self._position + 1)[self._position]
        if tokens is None:
            embedded = (model.first_input() + position).expand(len(self._key_mask), -1)
        else:
            embedded = model.embed("decoder", tokens) + position
        self._position += 1
        history: dict[str, Attention] = (
            {"rnn": self._recur}
            if model.architecture.has_ssru
            else {"self": self._attend_to_prefix}
        )
        attentions = {**history, "context": self._attend_to_source}
        states = model.stack("decoder", embedded, attentions)
        return (self._output or model).logits(states).log_softmax(dim=1)

    def keep(self, rows: Tensor, sentences: Tensor | None) -> None:
        """Go on with these rows, which belong to these sentences (None: to all of them)."""
        for cached in self._prefix.values():
            cached[:] = [tensor.index_select(0, rows) for tensor in cached]
        if sentences is not None:
            if self._output:
                self._output.keep(sentences)
            self._key_mask = self._key_mask.index_select(0, sentences)
            for cached in self._source.values():
                cached[:] = [tensor.index_select(0, sentences) for tensor in cached]

    def _recur(self, block: str, rows: Tensor) -> Tensor:
        gates, cells = self._model.ssru_terms(block, rows)
        if block in self._prefix:
            cells = cells.addcmul(gates, self._prefix[block][0])
        self._prefix[block] = [cells]
        return cells.relu().to(rows.dtype)

    def _attend_to_prefix(self, block: str, rows: Tensor) -> Tensor:
        queries, *cached = (
            self._model.project(block, letter, rows).view(len(rows), self._model.heads, 1, -1)
            for letter in "qkv"
        )
        if block in self._prefix:
            cached = [torch.cat(both, 2) for both in zip(self._prefix[block], cached, strict=True)]
        self._prefix[block] = cached
        attended = functional.scaled_dot_product_attention(queries, cached[0], cached[1])
        return attended.reshape(rows.shape)

    def _attend_to_source(self, block: str, rows: Tensor) -> Tensor:
        keys, values = self._source[block]
        sentences, heads, _, head_width = keys.shape
        queries = self._model.project(block, "q", rows).view(sentences, -1, heads, head_width)
        attended = functional.scaled_dot_product_attention(
            queries.transpose(1, 2), keys, values, self._key_mask
        )
        return attended.transpose(1, 2).reshape(rows.shape)
