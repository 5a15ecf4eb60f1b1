"""Quality estimation: its settings, and the files that pass between its tasks."""

from dataclasses import dataclass
from typing import Any

from mtgraph.contract import values
from mtgraph.contract.values import boolean, choice, integer, number, split_duration, updates
from mtgraph.settings.architecture import check_width
from mtgraph.settings.groups import Settings, setting

# Direct assessment is higher-is-better and unbounded. HTER is lower-is-better, from 0 to 1.
DA, HTER = SCORE_TYPES = ("da", "hter")
# What stands for the languages where nobody named them.
UNNAMED_LANGUAGES = ("src", "trg")
DEFAULT_FOLDS = 5
DEFAULT_THRESHOLD = 0.5

WORDS, GAPS, SOURCE, SENTENCE, BINARY = HEADS = ("words", "gaps", "source", "sentence", "binary")
TAG_HEADS = (WORDS, GAPS, SOURCE)
# The file that each head's predictions go to.
OUTPUTS = {
    WORDS: "tags",
    GAPS: "gap_tags",
    SOURCE: "source_tags",
    SENTENCE: "sentence_scores",
    BINARY: "binary",
}

# The options of qe-data that name one file each. Each has a twin that ends in `-name`.
ROW_FILE_OPTIONS = {
    "source": "The source sentences.",
    "translation": "Their machine translations.",
    "scores": "One score for each.",
    "tags": "`OK` or `BAD` for each word of the translation, or for its words and gaps in turn.",
    "gap-tags": "The same for each gap before, between and after its words.",
    "source-tags": "The same for each word of the source.",
    "post-edits": "Corrected translations, from which labels are derived.",
    "alignments": "Word alignments between source and translation.",
}

ROWS = "rows.jsonl.zst"
PREDICTOR_ARCHIVE = "predictor.tar.gz"
# Each of these is written twice: as a folder for people, and as one file for later tasks.
ESTIMATOR_FOLDER, ESTIMATOR_ARCHIVE = "estimator", "estimator.tar.gz"
PREDICTIONS_FOLDER, PREDICTIONS_ARCHIVE = "predictions", "predictions.tar.gz"
MERGED_FOLDER, MERGED_ARCHIVE = "merged", "merged.tar.gz"
QUALITY_METRICS = "metrics.json"
# In an estimator's folder. It is not config.json, which is a translation model's record.
ESTIMATOR_CONFIG = "estimator.json"


@values.described(kind="choice", choices=HEADS, many=True)
def head_names(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else str(value).replace(",", " ").split()
    chosen = set(map(choice(*HEADS), items))
    return tuple(head for head in HEADS if head in chosen)


@values.described(kind="duration")
def budget(value: Any) -> str:
    """The learning rate falls to zero at the end, so there must be one."""
    try:
        count, unit = split_duration(value)
    except ValueError:
        count, unit = 0, ""
    if not count or unit == "t":
        raise ValueError(f"expected updates (2000u) or epochs (3e), at least 1, got {value!r}")
    return f"{count}{unit}"


@dataclass(frozen=True, kw_only=True)
class FittingSettings(Settings):
    """What the predictor's and the estimator's trainings have in common."""

    after: str = setting(budget)
    """The budget: updates (`2000u`) or epochs (`3e`). Default: `6e` for the predictor; `2e` on an
    encoder, `5e` on a predictor."""
    dropout: float = setting(number(0, 0.9), 0.1)
    """The dropout rate."""
    max_length: int = setting(integer(32), 256)
    """Tokens of both sides together. Longer pairs are cut into windows."""
    valid_share: float = setting(number(0, 0.5), 0.05)
    """The share of the rows that is held out to pick the checkpoint."""
    valid_freq: int = setting(updates(), 0)
    """Updates between validations. Default: each epoch."""
    seed: int = setting(integer(0), 1)
    """For the first weights, the order of the data and dropout."""
    save_freq: int = setting(updates(1), 200, changes_results=False)
    """Updates between checkpoints."""
    disp_freq: int = setting(updates(1), 50, changes_results=False)
    """Updates between log lines."""


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(FittingSettings):
    spm_vocab_size: int = setting(integer(0), 0)
    """Pieces of the predictor's vocabulary. Default: by corpus size."""
    depth: int = setting(integer(1), 2)
    """The predictor's layers."""
    dim_emb: int = setting(integer(4), 128)
    """The predictor's width."""
    transformer_heads: int = setting(integer(1), 4)
    """The predictor's attention heads."""
    max_pairs: int = setting(integer(1), 500_000)
    """The most pairs that the predictor trains on."""
    mini_batch: int = setting(integer(1), 32)
    """Pairs per update."""
    learn_rate: float = setting(number(), 0.003)
    """The peak rate. It falls to zero at the end."""

    def __post_init__(self) -> None:
        check_width(self.dim_emb, self.transformer_heads)


@dataclass(frozen=True, kw_only=True)
class EstimatorSettings(FittingSettings):
    heads: tuple[str, ...] = setting(head_names, ())
    """What the estimator predicts. Default: all that there are labels for, except `binary`."""
    hidden_size: int = setting(integer(2), 128)
    """The width of the estimator's own layers."""
    mini_batch: int = setting(integer(1), 16)
    """Pairs per update."""
    learn_rate: float = setting(number(), 0.001)
    """The peak rate. It falls to zero at the end."""
    encoder_learn_rate: float = setting(number(), 0.00015)
    """The peak rate for the encoder under the estimator."""
    frozen_share: float = setting(number(0, 1), 0.33)
    """The share of an encoder's layers, from the bottom, that stay as they are."""
    bad_weight: float = setting(number(0.01, 100), 2.0)
    """How much a bad word counts in the estimator's loss, where a good one counts 1."""
    negatives: float = setting(number(0, 1), 0.05)
    """Made-up failures that the estimator trains on, as a share of the rows."""
    tune_threshold: bool = setting(boolean, True)
    """Shifts the estimator's probabilities so that 0.5 is the threshold with the best MCC."""


@dataclass(frozen=True, kw_only=True)
class QualityFilterSettings(Settings):
    min_quality: float = setting(number(-100, 100))
    """It adds a filter that drops the synthetic pairs whose estimated quality is lower, as a
    direct-assessment score or 1 − HTER."""
