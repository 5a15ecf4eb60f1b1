"""Translate and score with a sequence-to-sequence model or a language model of transformers."""

import itertools
import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from mtgraph.contract.errors import MtgraphError, Stopped, means_out_of_memory
from mtgraph.pipeline.decoding.loading import fingerprint
from mtgraph.pipeline.decoding.passages import LONGEST_SCORED, Tokens
from mtgraph.pipeline.decoding.prompts import Prompter, is_chatter, unquoted
from mtgraph.pipeline.decoding.sentences import join_sentences, split_sentences
from mtgraph.pipeline.io.corpus import Pair
from mtgraph.pipeline.io.lines import repair, to_segment
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.model.device import prepare_device
from mtgraph.pipeline.model.hub import SAFELY, import_transformers, model_folder
from mtgraph.pipeline.model.packing import group_by_length
from mtgraph.settings.foreign import FILES, UNREAD_FILES
from mtgraph.settings.groups import INT8, BulkSettings, DecodingSettings

_KEY = "pretrained-models"
# All that is taken from a model's own settings. How it searches is the config's to say.
_TOKEN_SETTINGS = (
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("forced_bos_token_id", "bad_words_ids", "suppress_tokens"),
)
# A word or two may well take many more tokens in the other language.
_SPARE_TOKENS = 16
_SCORED_SLOTS = 1000


class Answer(NamedTuple):
    text: str
    # Why it is not fit to train on, as a reason of statistics.json.
    fault: str = ""


class ForeignModel:
    def __init__(
        self,
        name: str,
        languages: Pair,
        prompt: str = "",
        settings: DecodingSettings | None = None,
        bulk: BulkSettings | None = None,
    ) -> None:
        """`name` is a folder, or a model on the Hugging Face hub."""
        self._transformers = import_transformers("A foreign model")
        self._settings, self._bulk = settings or DecodingSettings(), bulk or BulkSettings()
        self._languages, self._device = languages, prepare_device()
        folder = model_folder(name, _KEY, FILES, UNREAD_FILES)
        try:
            self._load(folder)
            self._prompter = Prompter(self._tokenizer, self._model.config, languages, prompt)
            self._prompter.ids("")
        except Exception as error:  # Each family, and each package that it lacks, has its own.
            if isinstance(error, MtgraphError | MemoryError) or means_out_of_memory(repr(error)):
                raise
            raise MtgraphError(
                f"{_KEY}: cannot use {name} ({str(error).strip().partition(chr(10))[0]}). Give a "
                "sequence-to-sequence or instruction-tuned model with its weights in safetensors "
                "files, which needs no code of its own."
            ) from None
        self._model.generation_config = self._generation_config()
        log.info(f"Asking {name}: {self._prompter.prompt!r}")
        # A download's folder is named by its commit.
        version = fingerprint([folder]) if folder == Path(name) else folder.name
        given = self._settings.to_options() | self._bulk.to_options()
        self.identity = [version, self._prompter.prompt, languages, given]

    def _load(self, folder: Path) -> None:
        library = self._transformers
        config = library.AutoConfig.from_pretrained(folder, **SAFELY)
        # These can name kernels to download and run.
        config._attn_implementation = config._experts_implementation = None
        self._has_encoder = config.is_encoder_decoder
        family = (
            library.AutoModelForSeq2SeqLM if self._has_encoder else library.AutoModelForCausalLM
        )
        # On a GPU, widening 16-bit weights would double their memory and restore nothing.
        on_gpu = "auto" if self._bulk.precision in ("float32", INT8) else self._bulk.precision
        model, report = family.from_pretrained(
            folder,
            config=config,
            dtype=on_gpu if self._device.type == "cuda" else "float32",
            use_safetensors=True,
            output_loading_info=True,
            **SAFELY,
        )
        if report["missing_keys"]:  # transformers would fill these with random numbers.
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        self._model = model.to(self._device).eval()
        self._tokenizer = library.AutoTokenizer.from_pretrained(folder, **SAFELY)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids) + 1:
            raise ValueError("its tokenizer has no vocabulary")
        own = config.get_text_config()
        self._positions = getattr(own, "max_position_embeddings", None) or math.inf

    def _generation_config(self) -> Any:
        own = {key: getattr(self._model.generation_config, key, None) for key in _TOKEN_SETTINGS}
        ends = (
            own["eos_token_id"] if isinstance(own["eos_token_id"], list) else [own["eos_token_id"]]
        )
        self._ends = sorted({*ends, self._tokenizer.eos_token_id} - {None})
        if not self._ends:
            raise MtgraphError("The foreign model has no token that ends its answer. Use another.")
        self._pad = self._ends[0] if own["pad_token_id"] is None else own["pad_token_id"]
        # Some language models have one token for both.
        self._unknown = {self._tokenizer.unk_token_id}.difference(self._ends)
        own |= {"eos_token_id": self._ends, "pad_token_id": self._pad}
        if (language := self._prompter.language_id) is not None:
            is_first_mbart = type(self._tokenizer).__name__ == "MBartTokenizer"
            own["decoder_start_token_id" if is_first_mbart else "forced_bos_token_id"] = language
        if sampling := self._bulk.output_sampling:
            own |= {"do_sample": True, "temperature": float(sampling[-1])}
            own["top_k"] = int(sampling[1]) if sampling[0] == "topk" else 0
            own["top_p"] = float(sampling[1]) if sampling[0] == "nucleus" else 1.0
        elif (beam := self._settings.beam_size) > 1:
            own |= {"num_beams": beam, "num_return_sequences": beam}
            own |= {"length_penalty": self._settings.normalize, "early_stopping": True}
        return self._transformers.GenerationConfig(**own, use_cache=True)

    def answers(
        self, lines: Sequence[str], is_stopped: Callable[[], bool] = lambda: False
    ) -> list[list[Answer]]:
        """Each line's hypotheses, the likeliest first. A line of several sentences has one."""
        split = [self._sentences(line) for line in lines]
        found = self._answers_to(sorted(set(itertools.chain(*split))), is_stopped)
        return [
            found[texts[0]] if len(texts) == 1 else [_joined([soundest(found[t]) for t in texts])]
            for texts in split
        ]

    def _sentences(self, line: str) -> list[str]:
        """Models that were trained on sentences leave some out of a longer text."""
        parts = split_sentences(line, self._languages[0]) if self._has_encoder else [line]
        return [part.strip() for part in parts]

    def _answers_to(
        self, texts: Sequence[str], is_stopped: Callable[[], bool]
    ) -> dict[str, list[Answer]]:
        found, asked = dict[str, list[Answer]](), list[tuple[str, Tokens, Tokens]]()
        for text in texts:
            own, ids = self._prompter.bare_ids(text), self._prompter.ids(text)
            if not any(map(str.isalpha, text)):  # A model would make something up.
                found[text] = [Answer(text)]
            elif len(own) > self._settings.max_length or len(ids) + 2 > self._positions:
                found[text] = [Answer("", "overlong-source")]
            else:
                asked.append((text, own, ids))
        lengths = [len(ids) for *_, ids in asked]
        for batch in group_by_length(lengths, self._settings.mini_batch_words):
            if is_stopped():
                raise Stopped("Stopped. The finished parts are saved.")
            sources, owns, prompts = zip(*(asked[n] for n in batch), strict=True)
            limit = math.ceil(self._settings.max_length_factor * max(map(len, owns)))
            beams = self._generate(prompts, limit + _SPARE_TOKENS)
            for text, own, beam in zip(sources, owns, beams, strict=True):
                found[text] = [self._answer(text, own, ids) for ids in beam]
        return found

    @torch.inference_mode()
    def _generate(self, prompts: Sequence[Tokens], limit: int) -> list[list[Tokens]]:
        inputs = self._padded(prompts, "right" if self._has_encoder else "left")
        start = 1 if self._has_encoder else max(map(len, prompts))
        # Seeded by the batch, so that a resumed task draws what an undisturbed one does.
        torch.manual_seed(zlib.crc32(repr(prompts).encode()))
        rows = self._model.generate(**inputs, max_new_tokens=min(limit, self._positions - start))
        return rows[:, start:].unflatten(0, (len(prompts), -1)).tolist()

    def _padded(self, rows: Sequence[Tokens], side: str = "right") -> dict[str, torch.Tensor]:
        grid = pad_sequence([torch.tensor(row) for row in rows], True, -1, side).to(self._device)
        return {"input_ids": grid.where(grid >= 0, self._pad), "attention_mask": (grid >= 0).long()}

    def _answer(self, source: str, source_ids: Tokens, ids: Tokens) -> Answer:
        body = list(itertools.takewhile(lambda token: token not in self._ends, ids))
        text = self._tokenizer.decode(
            body, skip_special_tokens=True, clean_up_tokenization_spaces=False
        ).lstrip()
        has_ended = len(body) < len(ids)
        if self._prompter.ends_at_line and "\n" in text:
            text, has_ended = text.partition("\n")[0], True
        text = unquoted(text.strip(), source)
        faults = {
            "unreadable": self._prompter.plain(source) != source
            or not self._unknown.isdisjoint([*source_ids, *body])
            or text.count("\ufffd") > source.count("\ufffd"),
            "chatter": is_chatter(text, source),
            "runaway": not has_ended,
            "blank": not to_segment(text),
        }
        return Answer(to_segment(repair(text)), next(filter(faults.get, faults), ""))

    @torch.inference_mode()
    def mean_log_probabilities(self, pairs: Sequence[Pair]) -> list[float]:
        """Per target token. A pair with a blank side, or one too long to score, is the worst."""
        scores, rows = [-math.inf] * len(pairs), {}
        for number, (source, target) in enumerate(pairs):
            prompt, answer = self._prompter.ids(source), self._target_ids(target)
            size = max(len(prompt), len(answer)) if self._has_encoder else len(prompt + answer)
            if source and target and size <= min(LONGEST_SCORED, self._positions):
                rows[number] = prompt, answer, size
        numbers = list(rows)
        for batch in group_by_length([size for *_, size in rows.values()], _SCORED_SLOTS):
            prompts, answers, _ = zip(*(rows[numbers[n]] for n in batch), strict=True)
            for n, answer, logits in zip(
                batch, answers, self._logits(prompts, answers), strict=True
            ):
                chances = logits[: len(answer)].float().log_softmax(dim=1)
                each = chances[range(len(answer)), answer]
                if not self._has_encoder:  # Any of its several tokens may end the answer.
                    each[-1] = chances[-1, self._ends].logsumexp(dim=0)
                scores[numbers[n]] = each.mean().item()
        return scores

    def _target_ids(self, text: str) -> Tokens:
        if self._has_encoder:
            return self._tokenizer(text_target=self._prompter.plain(text))["input_ids"]
        return [*self._prompter.bare_ids(" " * self._prompter.ends_at_line + text), self._ends[0]]

    def _logits(self, prompts: Sequence[Tokens], answers: Sequence[Tokens]) -> list[torch.Tensor]:
        """For each answer, rows that begin with the one which predicts its first token."""
        if self._has_encoder:
            labels = self._padded(answers)["input_ids"]
            return list(self._model(**self._padded(prompts), labels=labels).logits)
        whole = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]
        logits = self._model(**self._padded(whole)).logits
        return [rows[len(prompt) - 1 :] for prompt, rows in zip(prompts, logits, strict=True)]


def soundest(answers: Sequence[Answer]) -> Answer:
    """The likeliest one without a fault, if there is one."""
    return min(answers, key=lambda answer: bool(answer.fault))


def _joined(parts: Sequence[Answer]) -> Answer:
    text = join_sentences([""] * (len(parts) + 1), [part.text for part in parts])
    return Answer(text.strip(), max(part.fault for part in parts))
