"""What each step takes and makes. The graph and the step's own command line both follow from it.

The program of a bundled step is the module of its name in pipeline/steps.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mtgraph.contract import artifacts, values
from mtgraph.contract.values import boolean, integer, number
from mtgraph.settings import cleaning, estimation, groups, pretraining
from mtgraph.settings.architecture import Architecture
from mtgraph.settings.foreign import ForeignSettings
from mtgraph.settings.modifiers import MODIFIERS
from mtgraph.settings.reading import ReadingSettings
from mtgraph.settings.recipes import BFLOAT16, FLOAT32, RECIPES
from mtgraph.settings.sampler import SamplerSettings
from mtgraph.settings.selection import SelectionSettings
from mtgraph.sources import providers

# Names of artifacts, in which {src} and {trg} stand for the task's languages. A mapping gives
# first the name under which a later task sees each one.
Files = Sequence[str] | Mapping[str, str]


@dataclass(frozen=True)
class Option:
    """An option that is neither an input nor a setting."""

    help: str = ""
    parse: values.Parser = str
    default: Any = None
    choices: Collection[Any] | None = None
    required: bool = False


@dataclass(frozen=True)
class Step:
    # It enters the digests of the step's tasks. Raise it when the results change, and never lower
    # it. An unfinished training goes on across versions, and a finished one's model is kept.
    version: int
    # The folders or files that it reads. Each is an option whose value is a path.
    inputs: Sequence[str] = ()
    optional_inputs: Sequence[str] = ()
    options: Mapping[str, Option] = field(default_factory=dict)
    # Exactly one of these optional inputs or options must be given.
    one_of: Sequence[str] = ()
    # Each of their settings is an option too, and its default enters the digest.
    settings: Sequence[type[groups.Settings]] = ()
    # The dotted key under which a config gives them. Without it, the kind's transforms do. A
    # project's step has `kind-settings.KIND`.
    section: str = ""
    # The help of a top-level section that holds nothing else. With it, the schema has the section.
    about: str = ""
    # What a kind can offer to later ones, by name. Where the files depend on the config, as a
    # model's do, the kind's transforms say what they are.
    outputs: Mapping[str, Files] = field(default_factory=dict)
    # It saves its work when it is stopped, and takes it up again in the next run.
    resumable: bool = False
    # It writes a model's record, which says what software made it.
    records: bool = False
    # It trains, and publishes its metrics to the experiment trackers that a config names.
    trains: bool = False
    # It is the translation trainer: planned for the hardware, and able to use several processes.
    parallel: bool = False


CORPUS = artifacts.corpus_files(artifacts.CORPUS, "{src}", "{trg}")
TEXT = (artifacts.mono_file("{src}"),)

_DEVSET, _TEST_SET = (
    dict(zip(CORPUS, artifacts.corpus_files(stem, "{src}", "{trg}"), strict=True))
    for stem in (artifacts.DEVSET, artifacts.HELD_OUT_TEST)
)
_SAMPLE = {"sampled": (*CORPUS, artifacts.LOSS_WEIGHTS, artifacts.RECORD)}
_SYNTHETIC = dict.fromkeys(("backtranslated-part", "distilled-part"), CORPUS)
_BY_ROLE = {"train-statistics": [artifacts.STATISTICS]} | dict.fromkeys(
    ("train-set", "devtest-set", "test-set", "reserved-devtest", "reserved-test"), CORPUS
)
_IMPORTED = _BY_ROLE | _SYNTHETIC | {"imported-set": CORPUS, "ready-set": CORPUS, "mono-set": TEXT}
_RECORD, _SPLIT = {"record": [artifacts.RECORD]}, {"split": [artifacts.SPLIT]}
_EVALUATED = {"metrics": [artifacts.METRICS_FILE]} | {
    name: [artifacts.TRANSLATIONS] for name in ("translations", "dev-translations")
}
_ESTIMATOR = {"estimator": [estimation.ESTIMATOR_ARCHIVE]}
_PREDICTIONS = {"predictions": [estimation.PREDICTIONS_ARCHIVE]}

_FILE_NAME = Option("what messages call the file")
_SIDE_NAMES = {"source-name": _FILE_NAME, "target-name": _FILE_NAME}
_NAME = {"name": Option("what messages call the dataset", default="The dataset")}
_SCORED = {"scored": Option("it is a dev or test set", boolean, False)}
_CAP = {"max-sentences": Option("keep a seeded sample; 0 keeps all", integer(0), 0)}
_CHUNK = {
    "chunk": Option("the first line to take", integer(1), 1),
    "chunks": Option("the distance between taken lines", integer(1), 1),
}
_PART = {
    "part": Option("the stretch of the corpus to take", integer(1), 1),
    "parts": Option("how many stretches there are", integer(1), 1),
}
_LABELS = Option("each one's dataset", lambda text: text.split(",") if text else [], ())
_BEST_MODEL = {"best-model": Option(choices=artifacts.METRICS, default=artifacts.METRICS[0])}
_PRETRAINED = {
    "weights": Option("the name of the pretrained model's weights file"),
    "sha256": Option("its files' checksums, as a JSON object", json.loads, {}),
}
_HARDWARE = {
    "recipe": Option("default: that of this machine", choices=RECIPES),
    "fastest-precision": Option(choices=(FLOAT32, BFLOAT16)),
}
_TRAINER = (Architecture, groups.TrainingSettings, groups.HardwareSettings)
# `models` holds the members 1, 2, ... of an ensemble. Other inputs that hold several do likewise.
_MODELS = ("model", "models")
_KEEP = {"keep": Option("which hypothesis", str, "likeliest", ("likeliest", "closest"))}
_FOREIGN = {"foreign-model": Option("a Hugging Face name, or a folder", required=True)}

# tests/pipeline/test_golden.py catches a version that should have been raised.
STEPS = {
    "import-files": Step(
        version=2,
        inputs=["source"],
        options=_SIDE_NAMES | _SCORED,
        settings=[ReadingSettings],
        section="reading",
        outputs=_IMPORTED,
    ),
    "import-gettext": Step(
        version=2,
        optional_inputs=["catalogs"],
        options=_SCORED | {"package": Option("as NAME==VERSION"), "name": _FILE_NAME},
        one_of=["catalogs", "package"],
        settings=[ReadingSettings],
        outputs=_IMPORTED,
    ),
    "import-provider": Step(
        version=2,
        options={
            "importer": Option(choices=providers.PROVIDERS, required=True),
            "dataset": Option("its name, without the importer", required=True),
            "min-doc-score": Option("for hplt", number(), providers.HPLT_MIN_DOC_SCORE),
            "max-sentences": Option("for hplt", integer(1)),
            **_SCORED,
        },
        settings=[ReadingSettings],
        outputs=_IMPORTED,
    ),
    "augment": Step(
        version=2,
        inputs=["corpus"],
        options=_NAME | {"modifier": Option(choices=MODIFIERS, required=True)},
        outputs=_BY_ROLE,
    ),
    "clean-corpus": Step(
        version=3,
        inputs=["corpus"],
        options=_NAME | _PART,
        settings=[cleaning.CleaningSettings],
        section="cleaning",
        outputs={"ready-set": CORPUS},
    ),
    "clean-mono": Step(
        version=2,
        inputs=["corpus"],
        options=_NAME | _CAP,
        settings=[cleaning.MonoCleaningSettings],
        section="cleaning",
        outputs={"cleaned-mono-set": TEXT},
    ),
    "filter-adequacy": Step(
        version=2,
        inputs=["corpus"],
        options=_NAME | _CHUNK,
        settings=[cleaning.AdequacySettings],
        section="cleaning",
    ),
    "merge-corpus": Step(
        version=2,
        inputs=["train"],
        optional_inputs=["devtest", "test", "imported", "parents"],
        options=_CAP | {"train-labels": _LABELS, "imported-labels": _LABELS},
        outputs={"corpus": CORPUS, "distribution": [artifacts.DISTRIBUTION], **_SPLIT}
        | dict.fromkeys(("devset", "reserved-devtest"), _DEVSET)
        | dict.fromkeys(("test-set", "reserved-test"), _TEST_SET),
    ),
    "merge-devset": Step(version=1, inputs=["devtest"], options=_CAP, outputs={"devset": _DEVSET}),
    "merge-mono": Step(version=1, inputs=["text"], options=_CAP, outputs={"mono": TEXT}),
    "merge-synthetic": Step(
        version=2,
        inputs=["parts"],
        optional_inputs=["devtest", "test"],
        options={"drop-worst": Option("the share of pairs to drop by score", number(0, 1), 0.0)},
        outputs={"backtranslations": CORPUS, "distilled": CORPUS},
    ),
    "build-vocab": Step(
        version=3,
        inputs=["corpus"],
        optional_inputs=["mono"],
        settings=[groups.VocabularySettings],
        section="experiment",
        records=True,
    ),
    "import-vocab": Step(
        version=1,
        inputs=["source", "target"],
        options=_SIDE_NAMES | {"split": Option("keep one for each side", boolean, False)},
        records=True,
    ),
    "preprocess": Step(
        version=2,
        inputs=["corpus", "distribution"],
        optional_inputs=["vocabulary", "split", "pretrained"],
        options={
            "rules": Option("per dataset, null or [rule, weight]", json.loads, required=True),
            "sample": Option("pairs in all; 0 takes everything", int, 0),
            "seed": Option(parse=int, default=1),
            **_PRETRAINED,
        },
        outputs=_SAMPLE,
        records=True,
    ),
    "filter-sample": Step(
        version=1, inputs=["corpus"], optional_inputs=["devtest", "test"], outputs=_SAMPLE
    ),
    "pretrain": Step(
        version=2,
        inputs=["corpus", "devset", "vocabulary"],
        optional_inputs=["mono", "devtest", "test"],
        options=_HARDWARE,
        settings=[*_TRAINER, pretraining.MaskingSettings],
        outputs={
            "denoiser": {artifacts.MODEL: artifacts.final_weights(pretraining.METRIC)}
            | {name: name for name in (artifacts.JOINT_VOCABULARY, artifacts.RECORD)}
        },
        resumable=True,
        records=True,
        trains=True,
        parallel=True,
    ),
    "train": Step(
        version=3,
        inputs=["corpus", "devset"],
        optional_inputs=[
            *("mixed-in", "vocabulary", "distribution", "split", "pretrained", "alignments")
        ],
        options={
            "guided-alignment-weight": Option("of `alignments` in the loss", number(), 0.0),
            "quantized": Option("compute with 8-bit weights", boolean, False),
            "for-firefox": Option("refuse a shape that Firefox cannot run", boolean, False),
            "student-model": Option(choices=groups.STUDENTS),
            "mode": Option(choices=("init", "continue", "pretraining"), default="init"),
            "add-tokens": Option("a JSON list", values.tokens, "[]"),
            **(_PRETRAINED | _BEST_MODEL | _HARDWARE),
        },
        settings=_TRAINER,
        outputs=_RECORD | _SPLIT,
        resumable=True,
        records=True,
        trains=True,
        parallel=True,
    ),
    "republish": Step(
        version=2, inputs=["pretrained"], options=_PRETRAINED, outputs=_RECORD, records=True
    ),
    "translate": Step(
        version=2,
        inputs=["corpus"],
        optional_inputs=_MODELS,
        options=_KEEP | _CHUNK,
        one_of=_MODELS,
        settings=[groups.DecodingSettings, groups.BulkSettings],
        section="decoding",
        outputs=_SYNTHETIC,
        resumable=True,
    ),
    "score": Step(
        version=2,
        inputs=["model", "corpus"],
        outputs={"distilled-part": (*CORPUS, artifacts.PAIR_SCORES)},
    ),
    "translate-foreign": Step(
        version=1,
        inputs=["corpus"],
        options=_FOREIGN | _KEEP | _CHUNK,
        settings=[
            *(groups.DecodingSettings, groups.BulkSettings),
            *(ForeignSettings, cleaning.CleaningSettings),
        ],
        outputs=_SYNTHETIC,
        resumable=True,
    ),
    "score-foreign": Step(
        version=1,
        inputs=["corpus"],
        options=_FOREIGN,
        settings=[ForeignSettings],
        outputs={"distilled-part": (*CORPUS, artifacts.PAIR_SCORES)},
    ),
    "evaluate-foreign": Step(
        version=1,
        inputs=["test"],
        options=_FOREIGN,
        settings=[groups.DecodingSettings, ForeignSettings],
        outputs=_EVALUATED,
        resumable=True,
    ),
    "align": Step(
        version=1,
        inputs=["corpus"],
        optional_inputs=["mixed-in"],
        options=_CHUNK,
        outputs={"alignments": [artifacts.ALIGNMENTS]},
    ),
    "calibrate": Step(
        version=1,
        inputs=["model", "devset", "shortlist"],
        outputs={"scales": [artifacts.SCALES]},
    ),
    "bundle": Step(version=1, inputs=["model", "scales", "shortlist"], records=True),
    "quantize": Step(
        version=2,
        inputs=["model"],
        options={"format": Option(choices=("ctranslate2", "marian"), required=True)},
        records=True,
    ),
    "build-shortlist": Step(
        version=1,
        inputs=["model", "corpus"],
        settings=[groups.ShortlistSettings],
        section="shortlist",
        about="It adds a [lexical shortlist](decoding.md#lexical-shortlists) to the student, or "
        "else to the teachers. An empty section will do.",
        outputs={"shortlist": [artifacts.SHORTLIST]},
    ),
    "evaluate": Step(
        version=2,
        inputs=["test"],
        optional_inputs=[*_MODELS, "pretrained", "shortlist"],
        options={
            "optimization-level": Option("score the model's release", int),
            "measure": Option("report the model's size and speed too", boolean, False),
            **_PRETRAINED,
        },
        one_of=[*_MODELS, "pretrained"],
        settings=[groups.DecodingSettings],
        section="decoding",
        outputs=_EVALUATED,
        resumable=True,
    ),
    "compare": Step(
        version=2,
        inputs=["test", "systems"],
        options={"names": Option("the systems' names, with commas between", required=True)},
    ),
    "comet": Step(
        version=1,
        inputs=["test", "translations"],
        options={"comet-model": Option("a Hugging Face name, or a folder", required=True)},
        outputs={"comet": [artifacts.COMET_FILE]},
    ),
    "rank": Step(
        version=1,
        # The first set is the dev set. The others hold a folder for each set, and in it by system.
        inputs=["sets", "systems"],
        optional_inputs=["comet"],
        options={
            "variants": Option("each one's name and settings, as JSON", json.loads, required=True),
            "set-names": _LABELS,
            "parent": Option("the last system is the variants' parent", boolean, False),
            "metric": Option(choices=("bleu", "chrf++"), required=True),
        },
    ),
    "export": Step(
        version=2,
        inputs=["model"],
        optional_inputs=["record", "split", "shortlist"],
        options=_BEST_MODEL,
        settings=[groups.DecodingSettings],
        section="decoding",
        records=True,
    ),
    "release": Step(
        version=2,
        inputs=["model"],
        optional_inputs=["record", "shortlist", "inference-options", "files", "scores"],
        options={"optimization-level": Option("", int, 1, (0, 1)), "scores-labels": _LABELS},
        settings=[groups.DecodingSettings],
        section="decoding",
        records=True,
    ),
    "sample": Step(
        version=2,
        optional_inputs=_MODELS,
        options={"input-name": _FILE_NAME},
        one_of=_MODELS,
        settings=[SamplerSettings],
        section="sampler",
        resumable=True,
    ),
    "select": Step(
        version=3,
        inputs=["pool"],
        optional_inputs=["models", "labelled", "rounds"],
        options={"pool-name": _FILE_NAME},
        settings=[SelectionSettings],
        section="selection",
        resumable=True,
    ),
    "qe-data": Step(
        version=2,
        optional_inputs=list(estimation.ROW_FILE_OPTIONS),
        options={f"{name}-name": _FILE_NAME for name in estimation.ROW_FILE_OPTIONS}
        | {"score-type": Option(choices=estimation.SCORE_TYPES)},
        outputs={"qe-rows": [estimation.ROWS]},
    ),
    "qe-predictor": Step(
        version=1,
        optional_inputs=["corpus", "rows"],
        one_of=["corpus", "rows"],
        settings=[estimation.PredictorSettings],
        section="quality-estimation.predictor",
        outputs={"predictor": [estimation.PREDICTOR_ARCHIVE]},
        resumable=True,
        trains=True,
    ),
    "qe-train": Step(
        version=3,
        inputs=["rows"],
        optional_inputs=["predictor"],
        options={
            "encoder": Option("a Hugging Face name, or a folder"),
            "fold": Option("the block to leave out and predict, from 1", int),
            "folds": Option(parse=int),
        },
        one_of=["encoder", "predictor"],
        settings=[estimation.EstimatorSettings],
        section="quality-estimation.training",
        outputs=_ESTIMATOR | _PREDICTIONS,
        resumable=True,
        trains=True,
    ),
    "qe-predict": Step(
        version=2, inputs=["estimator", "rows"], outputs=_PREDICTIONS, resumable=True
    ),
    "qe-evaluate": Step(
        version=1,
        inputs=["predictions", "rows"],
        options={
            "threshold": Option(parse=number(0, 1), default=estimation.DEFAULT_THRESHOLD),
            "part": Option("of a jackknife's merged predictions", choices=("train", "dev", "test")),
        },
    ),
    "qe-merge": Step(
        version=1,
        inputs=["folds"],
        optional_inputs=["dev", "test"],
        outputs={"merged-predictions": [estimation.MERGED_ARCHIVE]},
    ),
    "qe-stack": Step(version=1, inputs=["merged", "rows", "folds"], outputs=_ESTIMATOR),
    "filter-quality": Step(
        version=2,
        inputs=["estimator", "corpus"],
        options={"name": Option("what messages call the corpus", default="The corpus")},
        settings=[estimation.QualityFilterSettings],
        section="quality-estimation",
        resumable=True,
    ),
}
