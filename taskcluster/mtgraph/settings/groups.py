"""Groups of settings. Each setting is declared once: its parser, its default, and its help.

The config schema, the reference, the steps' options and the task digests all derive from these
classes. Names are Marian's wherever Marian has the setting.
"""

import ast
import dataclasses
import functools
import inspect
import itertools
import textwrap
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from typing import Any, Self

from mtgraph.contract import values
from mtgraph.contract.values import Parser, boolean, choice, integer, number, updates

AUTO = "auto"
# Training settings that only say when to stop.
BUDGET_KEYS = ("after", "early-stopping")
INT8 = "int8"
# The normalization rule that changes no text.
LOSSLESS = "identity"
SHALLOW = "shallow"
STUDENTS = (SHALLOW, "tiny", "base", "base-memory")


def setting(parse: Parser, default: Any = MISSING, *, changes_results: bool = True) -> Any:
    """A field without a default follows the corpus and the device (recipes.py).

    The string below the field is its help. That may end in "Default: ...", in words.
    """
    return dataclasses.field(
        default=default, metadata={"parse": parse, "changes_results": changes_results}
    )


@values.described(kind="text", many=True)
def _tokens(value: Any) -> str:
    return values.tokens(value)


@functools.cache
def _field_docstrings(group: type) -> dict[str, str]:
    """Python keeps none of them, so they are read from the source."""
    found = {}
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(group)))):
        for pair in itertools.pairwise(node.body) if isinstance(node, ast.ClassDef) else ():
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def _key(field: dataclasses.Field[Any]) -> str:
    return field.name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings. Outside Python, keys are kebab-case."""

    @classmethod
    def parsers(cls) -> dict[str, Parser]:
        return {_key(field): field.metadata["parse"] for field in dataclasses.fields(cls)}

    @classmethod
    def help_for(cls, key: str) -> str:
        name = key.replace("-", "_")
        owner = next(each for each in cls.__mro__ if name in inspect.get_annotations(each))
        return _field_docstrings(owner).get(name, "")

    @classmethod
    def reporting_keys(cls) -> set[str]:
        """The settings that cannot change a result, and so stay out of digests."""
        fields = dataclasses.fields(cls)
        return {_key(field) for field in fields if not field.metadata["changes_results"]}

    @classmethod
    def select(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """This group's share of `options`, parsed."""
        selected = {}
        for key, parse in cls.parsers().items():
            if key in options:
                try:
                    selected[key] = parse(options[key])
                except ValueError as error:
                    raise ValueError(f"{key}: {error}") from None
        return selected

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        fields = dataclasses.fields(cls)
        return {_key(field): field.default for field in fields if field.default is not MISSING}

    @classmethod
    def without_defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        defaults = cls.defaults()
        return {key: value for key, value in options.items() if value != defaults.get(key, MISSING)}

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        return cls(**{key.replace("-", "_"): value for key, value in cls.select(options).items()})

    def to_options(self) -> dict[str, Any]:
        return {_key(field): getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    after: str = setting(values.duration)
    """The budget: updates (`2000u`), epochs (`10e`) or target tokens (`5Mt`); `0` for none.
    Default: auto."""
    early_stopping: int = setting(integer(0), 10)
    """Stop after this many validations without a new best; `0` never does."""
    mini_batch_words: int = setting(integer(1))
    """Target tokens per update, padding not counted. Default: auto."""
    maxi_batch: int = setting(integer(1), 100)
    """How many batches' worth of sentences are sorted by length together."""
    maxi_batch_sort: str = setting(choice("none", "src", "trg", AUTO), AUTO)
    """With `none`, the choice on a CPU, a batch mixes all lengths. `src` and `trg` both sort by a
    pair's longer side."""
    max_length: int = setting(integer(2), 200)
    """Pairs with a longer side, in tokens, are left out and counted."""
    learn_rate: float = setting(number())
    """The peak rate. Default: auto."""
    lr_warmup: int = setting(updates())
    """Updates of linear warm-up. Default: auto."""
    lr_decay_inv_sqrt: int = setting(updates())
    """The update from which the rate falls as 1/√update; `0` turns that off. Default: twice the
    warm-up, at least 1000."""
    lr_decay_linear: float = setting(number(0, 1), 0.0)
    """Not in Marian: the last share of `after` over which the rate falls to zero. It turns the
    default of `lr-decay-inv-sqrt` off."""
    optimizer_params: tuple[float, ...] = setting(values.adam_parameters)
    """Adam's β1, β2, ε and decoupled weight decay. Default: `[0.9, 0.98, 1e-9, 0.05]`."""
    clip_norm: float = setting(number(), 1.0)
    """Limit on the norm of the gradient per target token; `0` for none."""
    exponential_smoothing: float = setting(number(0, 1), 1e-4)
    """Weight averaging, as in Marian; `0` turns it off."""
    label_smoothing: float = setting(number(0, 0.9), 0.1)
    """The share of the target's probability that is spread over all tokens."""
    transformer_dropout: float = setting(number(0, 0.9))
    """Dropout on embeddings and residual branches. Default: auto."""
    transformer_dropout_attention: float = setting(number(0, 0.9), 0.0)
    """Dropout on attention weights."""
    transformer_dropout_ffn: float = setting(number(0, 0.9), 0.0)
    """Dropout inside the feed-forward layers."""
    mixed_share: float = setting(number(0, 0.99), 0.5)
    """The [mixed-in corpus](distillation.md#back-translation)'s share of an epoch's pairs. A
    student mixes nothing in unless this is set."""
    first_stage: float = setting(number(0.01, 1), 0.75)
    """The share of `after` in which that corpus is mixed in; `1` means one stage."""
    replay: float = setting(number(0, 0.9), 0.4)
    """In a fine-tuning, the share of each batch that [replays the
    parent](pretrained-models.md#keeping-what-the-parent-knew); `0` turns that off."""
    noise_upper: float = setting(number(0, 1), 0.0)
    """The chance per sentence of this [noise](mixing.md#noise), which is upper case."""
    noise_title: float = setting(number(0, 1), 0.0)
    """The chance per sentence of title case."""
    noise_typos: float = setting(number(0, 1), 0.0)
    """The chance per sentence of typing errors."""
    noise_punct: float = setting(number(0, 1), 0.0)
    """The chance per sentence of losing the final punctuation."""
    noise_inline: float = setting(number(0, 1), 0.0)
    """The chance per sentence of inline noise, which is to be copied."""
    precision: str = setting(choice("float32", "bfloat16"))
    """What is computed in. Weights and optimizer are always float32. Default: `bfloat16` where the
    hardware has it."""
    seed: int = setting(integer(0), 1)
    """For the first weights, the order of the data, dropout and noise."""
    valid_freq: int = setting(updates(1))
    """Updates between validations. Default: an eighth of the budget, from 100 to 5000."""
    beam_size: int = setting(integer(1), 1)
    """The beam for validation."""
    save_freq: int = setting(updates(1), changes_results=False)
    """Updates between checkpoints. Default: `valid-freq`, at most 500 on CPU."""
    disp_freq: int = setting(updates(1), 100, changes_results=False)
    """Updates between log lines."""


@dataclass(frozen=True, kw_only=True)
class HardwareSettings(Settings):
    """How the work is shared out. The batch stays the same, so a checkpoint resumes under any."""

    processes: int = setting(integer(0), 0, changes_results=False)
    """How many [processes](training.md#several-gpus) share each update. Default: one for each GPU
    that the task sees, or one on a CPU."""
    micro_batch_words: int = setting(integer(0), 0, changes_results=False)
    """The most target tokens that a process computes at once. Default: as many as fit its
    memory."""
    save_overlap: int = setting(integer(0), 0, changes_results=False)
    """The most updates made while a [checkpoint](training.md#resumption) is written."""


@dataclass(frozen=True, kw_only=True)
class DecodingSettings(Settings):
    beam_size: int = setting(integer(1), 4)
    """Hypotheses kept at each step."""
    normalize: float = setting(number(), 1.0)
    """Scores are divided by length to this power."""
    max_length_factor: float = setting(number(0.1, 100), 3.0)
    """Output ends at this many times the source's length."""
    max_length: int = setting(integer(2), 200)
    """A longer line, in tokens, is translated sentence by sentence or in runs of words, and joined
    again."""
    mini_batch_words: int = setting(integer(1), 2000)
    """The most source tokens in a batch."""


@dataclass(frozen=True, kw_only=True)
class BulkSettings(Settings):
    """For translating training data, and not for evaluation or export."""

    precision: str = setting(choice("float32", "float16", "bfloat16", INT8), "float32")
    """What training data is translated in: 16 bits on a GPU, or
    [`int8`](decoding.md#8-bit-products) on a CPU. A student has no such key."""
    output_sampling: tuple[str, ...] = setting(values.sampling, ())
    """For training data only, as in Marian: `[topk, K, TEMPERATURE]`, `[topp, P, TEMPERATURE]` or
    `[full, TEMPERATURE]`. It is seeded, and a student has no such key. Default: off."""


@dataclass(frozen=True, kw_only=True)
class ShortlistSettings(Settings):
    frequent: int = setting(integer(0), 100)
    """How many of the corpus's most frequent target pieces are always allowed."""
    best: int = setting(integer(1), 50)
    """How many more each source piece allows."""
    max_sentences: int = setting(integer(1), 1_000_000)
    """The size of the seeded sample that is aligned."""


@dataclass(frozen=True, kw_only=True)
class FirefoxSettings(Settings):
    guided_alignment_weight: float = setting(number(), 0.1)
    """The weight of the student's [alignment loss](firefox.md#guided-alignment). With `0` nothing
    is aligned, and HTML tags go astray."""


@dataclass(frozen=True, kw_only=True)
class DistillationSettings(Settings):
    drop_worst: float = setting(number(0, 0.9), 0.05)
    """The share of the teachers' translations that the backward model drops."""


@dataclass(frozen=True, kw_only=True)
class VocabularySettings(Settings):
    spm_vocab_size: int = setting(integer(0), 0)
    """Pieces per vocabulary. A corpus that cannot fill it gets a smaller one, and a warning.
    Default: 4,000 to 32,000, by corpus size."""
    spm_vocab_split: bool = setting(boolean, False)
    """One vocabulary per language instead of a joint one."""
    spm_sample_size: int = setting(integer(1), 2_000_000)
    """Pairs that the vocabulary is trained on, drawn with a fixed seed."""
    spm_min_frequency: int = setting(integer(0), 0)
    """Drops the pieces of several characters that the sample uses less often."""
    spm_forced_tokens: str = setting(_tokens, "[]")
    """Pieces that the vocabulary must have, matched whole."""
    spm_norm_rule: str = setting(
        choice("nmt_nfkc", "nfkc", "nmt_nfkc_cf", "nfkc_cf", LOSSLESS), LOSSLESS
    )
    """SentencePiece's normalization. Any but `identity` keeps a model from writing some
    characters."""
