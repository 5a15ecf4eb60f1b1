"""A multilingual encoder from transformers, as an estimator's backbone."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgraph.pipeline.io.files import write_text
from mtgraph.pipeline.model.device import has_fast_bfloat16
from mtgraph.pipeline.model.dropout import NO_DROPOUT, Dropout
from mtgraph.pipeline.model.hub import import_transformers
from mtgraph.pipeline.model.native.modules import with_fast_products
from mtgraph.pipeline.quality.estimation.network import Backbone, Sides, padded, spans
from mtgraph.pipeline.quality.estimation.windows import Window, tokens_of
from mtgraph.pipeline.quality.sentence_encoder import (
    load_transformer,
    loading_encoder,
)

_TOKENIZER = "tokenizer.json"
_USER = "Quality estimation with an encoder"
# The depths at which the sides are compared, as shares of the whole.
_DEPTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
_LONE_SPACES = ("▁", "Ġ")


class Encoder(Backbone):
    kind = "encoder"

    def __init__(self, model: Any, tokenizer: str) -> None:
        from tokenizers import Tokenizer

        super().__init__()
        if getattr(model, "pooler", None) is not None:
            model.pooler = None
        self.model = with_fast_products(model.eval().requires_grad_(False))
        self._stored_tokenizer, self._tokenizer = tokenizer, Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # A "</s>" in a sentence is text.
        self._tokenizer.encode_special_tokens = True
        self._spaces = set(map(self._tokenizer.token_to_id, _LONE_SPACES))
        self._unknown = self._tokenizer.encode("?", add_special_tokens=False).ids[-1:]
        self._single, self._pair = (_Template(self._tokenizer, sides) for sides in (1, 2))
        # RoBERTa's positions start at 2.
        self.token_limit = model.config.max_position_embeddings - 2 - self._pair.overhead
        self.observed_width = 3 * len(_DEPTHS) + 1
        self.read_width = model.config.hidden_size

    @classmethod
    def fetch(cls, name: str) -> Self:
        """`name` is a folder, or a model on the Hugging Face hub."""
        with loading_encoder(name, "encoder", _USER) as folder:
            model, tokenizer = load_transformer(folder)
            if model.config.is_encoder_decoder or not hasattr(tokenizer, "backend_tokenizer"):
                raise ValueError("it is not an encoder with a tokenizer of the tokenizers library")
            # Stored, the estimator is then half the size, and still the one that was trained.
            for parameter in model.parameters():
                parameter.data = parameter.data.half().float()
            try:
                return cls(model, tokenizer.backend_tokenizer.to_str())
            except AttributeError as error:
                raise ValueError(f"it is not of BERT's family: {error}") from None

    @classmethod
    def rebuild(cls, folder: Path, config: dict[str, Any]) -> Self:
        """The stored encoder, but for its weights."""
        transformers = import_transformers(_USER)
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**config), trust_remote_code=False
        )
        return cls(model.float(), (folder / _TOKENIZER).read_text(encoding="utf-8"))

    def save(self, folder: Path) -> dict[str, Any]:
        write_text(folder / _TOKENIZER, self._stored_tokenizer)
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        local = ("_name_or_path", "transformers_version")
        return {key: value for key, value in config.items() if key not in local}

    def tokenize(self, words: list[str]) -> list[list[int]]:
        found = self._tokenizer.encode_batch([f" {w}" for w in words], add_special_tokens=False)
        # Without lone spaces, "end ." reads as "end." does: labelled text is tokenized, and the
        # text to estimate mostly is not.
        kept = ([token for token in each.ids if token not in self._spaces] for each in found)
        return [tokens or self._unknown for tokens in kept]

    def observe(self, windows: Sequence[Window]) -> Sides:
        """How well each token is matched on the other side, when the sides are encoded apart."""
        layers, masks = [], []
        for side in (0, 1):
            texts = [[tokens_of(window.sides[side])] for window in windows]
            inputs, starts = self._single.fill(texts, self.model)
            states = self.model(**inputs, output_hidden_states=True).hidden_states
            lengths = [len(text) for (text,) in texts]
            chosen = [states[round(depth * (len(states) - 1))] for depth in _DEPTHS]
            layers.append([spans(each, starts[0], lengths) for each in chosen])
            masks.append(padded([[1] * n for n in lengths], 0, self.device).bool())
        columns: tuple[list[Tensor], list[Tensor]] = [], []
        for source, target in zip(*layers, strict=True):
            cosines = functional.normalize(source, dim=2) @ functional.normalize(target, dim=2).mT
            cosines = cosines.masked_fill(~(masks[0][:, :, None] & masks[1][:, None, :]), -1.0)
            for side, grid in enumerate((cosines, cosines.mT)):
                columns[side].extend(_matches(grid, masks[1 - side]))
        whole = functional.cosine_similarity(layers[0][-1].sum(1), layers[1][-1].sum(1))
        first, second = (
            torch.stack([*each, whole[:, None].expand_as(each[0])], dim=2) for each in columns
        )
        return first, second

    def reader(self, frozen_share: float) -> nn.Module:
        depth = self.model.config.num_hidden_layers
        stacks = [each for each in self.model.modules() if isinstance(each, nn.ModuleList)]
        # A model whose layers share their weights lists fewer than its depth.
        layers = list(max(stacks, key=lambda each: len(each) == depth, default=nn.ModuleList()))
        upper = layers[round(frozen_share * len(layers)) :]
        tuned = {id(parameter) for layer in upper for parameter in layer.parameters()}
        shared = {id(each): each for each in self.model.parameters() if id(each) not in tuned}
        kept, model = set(shared), copy.deepcopy(self.model, shared)
        for parameter in model.parameters():
            parameter.requires_grad_(id(parameter) not in kept)
        return _JointReader(model, self._pair)


def _matches(cosines: Tensor, present: Tensor) -> list[Tensor]:
    """Each row's best match, its lead over the mean, and how far that match prefers another."""
    best, places = cosines.max(dim=2)
    mean = (cosines * present[:, None, :]).sum(2) / present.sum(1, keepdim=True).clamp(min=1)
    rival = cosines.max(dim=1).values.gather(1, places)
    return [each * present.any(1, keepdim=True) for each in (best, best - mean, rival - best)]


class _Template:
    """The special tokens that the encoder expects around one text, or two."""

    def __init__(self, tokenizer: Any, sides: int) -> None:
        example = tokenizer.encode(*["a"] * sides)
        # Each is a text's number or else a special token, and then the token type.
        self._slots: list[tuple[int | None, int, int]] = []
        for slot in zip(example.sequence_ids, example.ids, example.type_ids, strict=True):
            if slot[0] is None or not self._slots or self._slots[-1][0] != slot[0]:
                self._slots.append(slot)
        self.overhead = len(self._slots) - sides
        if not self.overhead:
            raise ValueError("its tokenizer adds no tokens around a text, as an encoder's does")

    def fill(
        self, rows: Sequence[Sequence[list[int]]], model: Any
    ) -> tuple[dict[str, Tensor], list[list[int]]]:
        """The model's inputs, and for each side where it starts in each row."""
        starts: list[list[int]] = [[] for _ in rows[0]]
        ids, types = [list[int]() for _ in rows], [list[int]() for _ in rows]
        for texts, tokens, kinds in zip(rows, ids, types, strict=True):
            for side, special, kind in self._slots:
                if side is not None:
                    starts[side].append(len(tokens))
                tokens += [special] if side is None else texts[side]
                kinds += [kind] * (len(tokens) - len(kinds))
        inputs = {
            "input_ids": padded(ids, model.config.pad_token_id or 0, model.device),
            "attention_mask": padded([[1] * len(tokens) for tokens in ids], 0, model.device),
        }
        if getattr(model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = padded(types, 0, model.device)
        return inputs, starts


class _JointReader(nn.Module):
    """Reads both sides as one text, so that each attends to the other."""

    def __init__(self, model: Any, template: _Template) -> None:
        super().__init__()
        self.model, self._template = model, template

    def forward(self, windows: Sequence[Window], dropout: Dropout) -> Sides:
        texts = [list(map(tokens_of, window.sides)) for window in windows]
        inputs, starts = self._template.fill(texts, self.model)

        def drop(module: nn.Module, given: object, values: Tensor) -> Tensor:
            return dropout(values, dropout.residual) if values.requires_grad else values

        # The model stays in evaluation mode: on a CPU, torch's own dropout is slow, and keeps
        # attention from its fused kernel.
        places = [] if dropout is NO_DROPOUT else self.model.modules()
        hooks = [m.register_forward_hook(drop) for m in places if isinstance(m, nn.Dropout)]
        # Only the updates: estimates stay the same on any hardware.
        device = self.model.device
        in_16_bits = torch.is_grad_enabled() and has_fast_bfloat16(device)
        try:
            with torch.autocast(device.type, torch.bfloat16, enabled=in_16_bits):
                states = self.model(**inputs).last_hidden_state.float()
        finally:
            for hook in hooks:
                hook.remove()
        first, second = (spans(states, starts[n], [len(t[n]) for t in texts]) for n in (0, 1))
        return first, second
