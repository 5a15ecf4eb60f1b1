"""The config's schema."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from voluptuous import Optional

from mtgraph.config.consistency import contradictions
from mtgraph.config.datasets import MONO_ROLES, ROLES, Dataset
from mtgraph.config.document import peek
from mtgraph.config.experiment import experiment_schema
from mtgraph.config.paths import kinds, stages
from mtgraph.config.plan import FINETUNED, FIREFOX, MODEL_NAMES, STUDENT, SWEEP, WITH_CORPORA, Plan
from mtgraph.config.project import KIND_SETTINGS, KINDS, project_kinds
from mtgraph.config.sweep import listed_values, validate_sweep
from mtgraph.config.tools import TOOL_SECTIONS, tool_schemas
from mtgraph.config.validation import (
    InvalidConfig,
    Problem,
    hub_name_or_folder,
    key,
    list_of,
    local_path,
    location_in,
    settings_of,
    validate,
)
from mtgraph.contract import values
from mtgraph.contract.errors import USER_IN_ADDRESS, suggest
from mtgraph.settings import cleaning, mixing, pretraining
from mtgraph.settings import groups as settings
from mtgraph.settings.architecture import DEFAULT_STUDENT, Architecture
from mtgraph.settings.pretraining import SCHEDULE_KEYS
from mtgraph.settings.reading import ReadingSettings
from mtgraph.settings.recipes import RecipeSettings
from mtgraph.settings.slurm import SlurmSettings
from mtgraph.settings.tracking import TrackingSettings
from mtgraph.sources.network import CREDENTIALS_VARIABLE
from mtgraph.sources.queue import TASK_ID
from mtgraph.steps import STEPS

PREPARED = {
    "vocabulary": "SentencePiece models. Two different files make a split vocabulary.",
    "parallel": "A corpus, in place of importing and cleaning `train`.",
    "backtranslations": "Pairs, in place of importing and translating `mono-trg`.",
    "distillation": "The student's corpus, in place of the teachers, the backward model and all "
    "their data.",
}

_MOST_CHUNKS = 1000
_ABOUT_ROLE = {
    "train": "Sentence pairs to train on.",
    "devtest": "Pairs that are joined into one development set. Default: held out of `train`.",
    "test": "Pairs to score on. Each dataset is scored on its own. Default: held out of `train`.",
    "mono-src": "Text in the source language, for distillation and pre-training.",
    "mono-trg": "Text in the target language. It adds back-translation.",
}
_ABOUT_TRAINING = {
    "teacher": "The teacher's architecture and training settings.",
    "backwards": "The same for the backward model, from `trg` to `src`. It is trained if "
    "back-translation or distillation needs it, or if it has a section here (an empty one will "
    "do), has a pretrained model or is the target.",
    "student": "The same for the student. They amend the shape that `student-model` names.",
}


@values.described(kind="text")
def _task_id(value: Any) -> str:
    if not TASK_ID.fullmatch(str(value)):
        raise ValueError(f"expected a Taskcluster task id of 22 characters, got {value!r}")
    return str(value)


@values.described(kind="integer", minimum=1, maximum=_MOST_CHUNKS, default=1)
def _chunks(value: Any) -> int:
    if (count := values.integer(1)(value)) > _MOST_CHUNKS:
        raise ValueError(f"expected at most {_MOST_CHUNKS}, got {value!r}")
    return count


def _cleaning_schema(folder: Path) -> dict[Any, Any]:
    parallel = settings_of(cleaning.CleaningSettings, cleaning.AdequacySettings) | {
        Optional("adequacy-encoder"): hub_name_or_folder(folder),
        key(
            "parts", "Tasks that share a [large dataset's](data.md#large-corpora) cleaning."
        ): _chunks,
        key(
            "adequacy-chunks",
            "Tasks that share the adequacy filter of a dataset, or of each of its parts.",
        ): _chunks,
    }
    mono = settings_of(cleaning.MonoCleaningSettings)
    return {
        **parallel,
        key("mono", "The settings for monolingual text."): mono,
        key("datasets", "Settings for single datasets, each under its name."): {
            str: mono | parallel
        },
    }


def _store(folder: Path) -> values.Parser:
    return lambda value: (
        str(value) if re.match("(s3|gs)://", str(value)) else location_in(folder)(value)
    )


@values.described(kind="choice", choices=(True, False, WITH_CORPORA))
def _publication(value: Any) -> bool | str:
    try:
        return WITH_CORPORA if str(value).lower() == WITH_CORPORA else values.boolean(value)
    except ValueError:
        raise ValueError(f"expected true, false or {WITH_CORPORA}, got {value!r}") from None


@values.described(kind="choice", choices=(0, 1), default=1)
def _level(value: Any) -> int:
    return int(values.choice("0", "1")(value))


def _sampling_schema(folder: Path) -> dict[Any, Any]:
    group = {
        key(
            "path", "Only datasets in this folder or under this address. Default: all."
        ): location_in(folder),
        key(
            "distribution",
            "Rules, each `[PATTERN, WEIGHT]`. A dataset takes the first that matches its name.",
            required=True,
        ): [mixing.rule],
    }
    return {
        key("sample", "The pairs to draw in all. Default: everything."): values.integer(1),
        key("sample-dist", "Groups of [mixing rules](mixing.md)."): [group],
        key(
            "strict",
            "Refuses a dataset that no rule matches, an unused rule and a repeated pattern.",
            default=True,
        ): values.boolean,
        key("seed", "For the draw.", default=1): values.integer(0),
    }


def _project_schema(folder: Path, data: Any) -> tuple[dict[Any, Any], list[str]]:
    """Also returns the folders of the project's kinds, which other keys depend on."""

    @values.described(kind="path")
    def kind_folder(value: Any) -> str:
        if not any(Path(path := local_path(folder)(value)).glob("*/kind.yml")):
            raise ValueError(f"found no {path}/KIND/kind.yml. Give the folder above the kind's own")
        return path

    about = "Folders with [a project's own kinds](first-kind.md). Their code runs as it is read."
    schema: dict[Any, Any] = {key(KINDS, about): list_of(kind_folder)}
    folders = validate(schema, {KINDS: peek(data, KINDS)}).get(KINDS, [])
    groups = {name: kind.settings() for name, kind in project_kinds(folders).items()}
    if lacking := [
        Problem((KIND_SETTINGS, kind, name), "this key is required. Add it")
        for kind in groups
        for group in groups[kind]
        for name in sorted(group.parsers().keys() - group.defaults().keys())
        if peek(data, KIND_SETTINGS, kind, name) in (None, settings.AUTO)
    ]:
        raise InvalidConfig(lacking)
    own: dict[Any, Any] = {Optional(name): settings_of(*each) for name, each in groups.items()}
    about = "The settings of those kinds' steps, each under its kind's name."
    schema[key(KIND_SETTINGS, about)] = own or {str: {str: lambda value: value}}
    return schema, folders


def config_schema(folder: Path, data: Any = None) -> dict[Any, Any]:
    """What a path means depends on other keys, so the schema is made for its `data`."""

    def datasets(role: str) -> Callable[[Any], Any]:
        language = str(peek(data, "experiment", "trg" if role == "mono-trg" else "src"))

        @values.described(kind="text")
        def parse(value: Any) -> str:
            values.text(value)
            name = value if isinstance(value, str) else str(value)
            return Dataset.parse(name, folder, language, role).name

        return list_of(parse)

    project, folders = _project_schema(folder, data)
    shared = settings_of(settings.HardwareSettings, RecipeSettings)
    training = settings_of(Architecture, settings.TrainingSettings) | shared
    schedule = {name: each for name, each in training.items() if name in SCHEDULE_KEYS}
    decoding = settings_of(settings.DecodingSettings)
    has_tools = isinstance(data, dict) and any(name in data for name in TOOL_SECTIONS)
    reading = settings_of(ReadingSettings)
    path = location_in(folder)
    sides = {
        key(side, "That side's path or address.", required=True): path for side in ("src", "trg")
    }
    return {
        key(
            "experiment",
            "The language pair, the vocabulary, and which models are trained.",
            required=True,
        ): experiment_schema(folder, data),
        key(
            "datasets",
            "Lists of [datasets](importers.md), such as `file_data/train.[LANG].gz` or "
            "`opus_Books/v1`. `sampler`, `selection` and `quality-estimation` do without it.",
            required=not has_tools,
        ): {key(role, _ABOUT_ROLE[role]): datasets(role) for role in ROLES},
        key(
            "prepared",
            "[A vocabulary or corpora](distillation.md#starting-from-earlier-work) from "
            "earlier work. Each replaces all the tasks that would have made it.",
        ): {
            **{key(name, about): sides for name, about in PREPARED.items()},
            key(
                "preprocessed",
                "A store's [preprocess model](models.md#types), whose sample the teacher trains "
                "on. Naming one under `pretrained-models` sets this.",
            ): {key("folder", "That model's folder.", required=True): path},
        },
        key("sampling", "[Mixing rules](mixing.md) for the training datasets."): _sampling_schema(
            folder
        ),
        key(
            "store",
            "A [model store](models.md#the-model-store), as a folder or an address. "
            "`pretrained-models` takes its ids. It is only read, unless `publish` is set.",
            kind="path",
        ): _store(folder),
        key(
            "publish",
            "With `true`, a run that succeeds adds its models to the store; with "
            "`with-corpora`, its sampled corpora too.",
            default=False,
        ): _publication,
        key(
            "release",
            "It adds a task that [releases](models.md#releases) the student, or else each teacher.",
        ): {
            key("optimization-level", "0 keeps float32 npz, and 1 gives 8 bits."): _level,
            key(
                "inference-options",
                "A file that [declares what a request may set](serving.md#options). Default: "
                "`beam_size` and `n_best`.",
            ): path,
            key("files", "Files to bundle under their own names, which must differ."): list_of(
                location_in(folder)
            ),
        },
        key(
            "reading",
            "What settles a file whose form is ambiguous. Most files need none of it. One "
            "that does is [refused](importers.md) with the setting that settles it.",
        ): reading
        | {key("datasets", "Settings for single datasets, each under its name."): {str: reading}},
        key(
            "cleaning",
            "The [cleaning settings](data.md). Those directly under it hold for every "
            "parallel dataset.",
        ): _cleaning_schema(folder),
        key(
            "training",
            "Each model's architecture and training. An `auto` default follows [the corpus "
            "and the device](training.md#automatic-settings).",
        ): {key(name, _ABOUT_TRAINING[name]): training for name in MODEL_NAMES.values()}
        | {
            key(
                FINETUNED,
                "The training settings of the student's [fine-tuning](firefox.md#fine-tuning) for "
                "`firefox`. Default: the student's, with a short schedule of its own.",
            ): settings_of(settings.TrainingSettings) | shared
        },
        key(
            "decoding",
            "How each model translates, in evaluation and when it makes training data. The "
            "exported model keeps these settings.",
        ): {
            key(name, "The settings of `teacher`, `backwards` or `student`."): decoding
            | ({} if name == STUDENT else settings_of(settings.BulkSettings))
            for name in MODEL_NAMES.values()
        },
        key(
            "pretraining",
            "It adds [pre-training](pretraining.md) on monolingual text, which the teachers "
            "then start from. An empty section will do.",
        ): settings_of(pretraining.MaskingSettings) | shared | schedule,
        key("distillation", "What the student trains on."): settings_of(
            settings.DistillationSettings
        ),
        key(
            FIREFOX,
            "It adds [a bundle that Firefox runs](firefox.md), and makes `student-model` "
            f"`{DEFAULT_STUDENT}` by default. An empty section will do.",
        ): settings_of(settings.FirefoxSettings),
        **{key(s.section, s.about): settings_of(*s.settings) for s in STEPS.values() if s.about},
        key("evaluation", "Scores beyond BLEU and chrF."): {
            key(
                "comet-model", "A hub name or a folder. It adds [COMET](evaluation.md)."
            ): hub_name_or_folder(folder)
        },
        key(
            SWEEP,
            "Lists of values, each under a setting's dotted path. Every combination is trained, "
            "and [ranked on the dev set](comparing.md#sweeps).",
        ): {str: listed_values},
        **tool_schemas(folder),
        **project,
        key(
            "tracking",
            "The [trackers](tracking.md) that trainings publish to. Any key of a tracker "
            "turns it on.",
        ): settings_of(TrackingSettings) | {Optional("tensorboard"): local_path(folder)},
        key(
            "target-stage",
            "The [stage](graph.md#kinds-and-stages) to run up to; `--target` overrides it.",
            default="all",
        ): values.choice(*stages(folders)),
        key(
            "start-stage",
            "With `previous-group-ids`, a kind. Their tasks upstream of it are taken by label "
            "alone.",
        ): values.choice(*kinds(folders)),
        key(
            "previous-group-ids",
            "On [Taskcluster](taskcluster.md#train), task groups whose completed tasks are "
            "taken where label and digest match.",
        ): list_of(_task_id),
        key("existing-tasks", "On Taskcluster, the ids of completed tasks to take, by label."): {
            str: _task_id
        },
        key(
            "slurm",
            "With this section, tasks run on [Slurm](running.md#on-slurm).",
        ): settings_of(SlurmSettings),
        key("taskcluster", "How work is shared out."): {
            key(
                "split-chunks", "Tasks per translation of training data, on every runner."
            ): _chunks,
            key(
                "public-artifacts",
                "Lets anyone download the corpora, models and logs, which are otherwise "
                "[private](taskcluster.md#privacy).",
                default=False,
            ): values.boolean,
            key(
                "secret",
                "A secret that holds the [credentials](taskcluster.md#privacy) for private "
                "downloads.",
            ): values.text,
            key(
                "worker-classes", "The kinds of machines on [Taskcluster](taskcluster.md#train)."
            ): {
                key(kind, "The class for the kind of this name, or the `default`."): values.choice(
                    "spot", "standard"
                )
                for kind in ("default", *kinds(folders))
            },
        },
    }


def _passwords(value: Any, keys: tuple[Any, ...] = ()) -> Iterator[Problem]:
    """Whatever a config holds is written into definitions and records."""
    if isinstance(value, str) and USER_IN_ADDRESS.search(value):
        yield Problem(
            keys,
            "an address with credentials would be recorded with the task. Leave them out, and put "
            f"them into ~/.netrc or {CREDENTIALS_VARIABLE}",
        )
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if name != "tracking":  # A tracker has variables of its own.
                yield from _passwords(inner, (*keys, name))


def validate_config(data: Any, folder: Path) -> dict[str, Any]:
    if passwords := list(_passwords(data)):
        raise InvalidConfig(passwords)
    schema = config_schema(folder, data)
    if peek(data, SWEEP):
        return validate_sweep(data, schema, lambda variant: validate_config(variant, folder))
    config: dict[str, Any] = {"datasets": {}} | validate(schema, data)
    if FIREFOX in config and not Plan(config).has_student:
        config["experiment"]["student-model"] = DEFAULT_STUDENT
    problems = [
        *_name_datasets(config, data, "cleaning", ("train", *MONO_ROLES)),
        *_name_datasets(config, data, "reading", ROLES),
        *contradictions(config),
    ]
    if problems:
        raise InvalidConfig(problems)
    return config


def _name_datasets(
    config: dict[str, Any], typed: Any, section: str, roles: Sequence[str]
) -> list[Problem]:
    """Key the section's `datasets` by the validated names, whose paths are absolute."""
    names: dict[Any, str] = {}
    for role in roles:
        listed = peek(typed, "datasets", role)
        spellings = listed if isinstance(listed, list) else [listed]
        for name, spelling in zip(config["datasets"].get(role, []), spellings, strict=False):
            dataset = Dataset.from_name(name)
            # A modified dataset is made from its base's import.
            names |= dict.fromkeys((dataset.key, spelling, dataset.base.name), dataset.base.name)
    given = config.get(section, {}).get("datasets", {})
    if given:
        config[section]["datasets"] = {names.get(key, key): each for key, each in given.items()}
    which = "dataset" if "test" in roles else "training or monolingual dataset"
    return [
        Problem((section, "datasets", key), f"no {which} has this name. {suggest(key, names)}")
        for key in given
        if key not in names
    ]
