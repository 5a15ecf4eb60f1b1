"""The config's schema."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from voluptuous import Invalid, Optional, Required, Schema

from mtgraph.config import locations
from mtgraph.config.consistency import contradictions, ensemble_problem
from mtgraph.config.datasets import MONO_ROLES, ROLES, Dataset
from mtgraph.config.document import FromEnvironment
from mtgraph.config.paths import kinds, stages
from mtgraph.config.plan import MODEL_NAMES
from mtgraph.config.problems import InvalidConfig, Problem
from mtgraph.config.validation import validate
from mtgraph.pipeline.spec import cleaning, mixing, opusmt, settings, values
from mtgraph.pipeline.spec.architecture import Architecture
from mtgraph.pipeline.spec.errors import suggest
from mtgraph.pipeline.spec.queue import TASK_ID
from mtgraph.pipeline.spec.record import MODEL_ID

__all__ = [
    "InvalidConfig",
    "config_schema",
    "ensemble_problem",
    "pretrained_schema",
    "validate",
    "validate_config",
]

MODES = ("init", "continue", "use")
PREPARED = ("vocabulary", "parallel", "backtranslations", "distillation")

_HUB_NAME = re.compile(r"[\w-][\w.-]*/[\w.-]+(@[\w./-]+)?")
_MOST_CHUNKS = 1000


def _checked(parse: values.Parser) -> Callable[[Any], Any]:
    def validate(value: Any) -> Any:
        if isinstance(value, dict):
            raise Invalid("expected a value, not a mapping. Check the indentation")
        try:
            return parse(value)
        except ValueError as error:
            raise Invalid(str(error)) from None

    return validate


def _list_of(parse: values.Parser) -> Callable[[Any], Any]:
    items = Schema([_checked(parse)])
    return lambda value: items(value if isinstance(value, list) else [value])


def _settings(*groups: type[settings.Settings]) -> dict[Any, Any]:
    def or_auto(parse: values.Parser) -> values.Parser:
        return lambda value: settings.AUTO if value == settings.AUTO else parse(value)

    parsers = {key: parse for group in groups for key, parse in group.parsers().items()}
    return {Optional(key): _checked(or_auto(parse)) for key, parse in parsers.items()}


def _task_id(value: Any) -> str:
    if not TASK_ID.fullmatch(str(value)):
        raise ValueError(f"expected a Taskcluster task id of 22 characters, got {value!r}")
    return str(value)


def _chunks(value: Any) -> int:
    if (count := values.integer(1)(value)) > _MOST_CHUNKS:
        raise ValueError(f"expected at most {_MOST_CHUNKS}, got {value!r}")
    return count


def _location(folder: Path) -> values.Parser:
    def parse(value: Any) -> str:
        from_environment = isinstance(value, FromEnvironment)
        return locations.resolve(values.text(value), folder, from_environment=from_environment)

    return parse


def _hub_name_or_folder(folder: Path) -> values.Parser:
    def parse(value: Any) -> str:
        if os.path.isdir(path := _location(folder)(value)):  # noqa: PTH112
            return path
        if not _HUB_NAME.fullmatch(value):
            raise ValueError(f"{value} is neither a folder nor a hub name such as OWNER/NAME")
        return str(value)

    return parse


def pretrained_schema(
    folder: Path, model_type: Any = None, *, has_store: bool = False
) -> dict[Any, Any]:
    def location(value: Any) -> str:
        model = values.text(value).removeprefix(locations.STORED)
        if has_store and MODEL_ID.fullmatch(model) and not (folder / value).exists():
            return locations.STORED + model
        if str(model_type).lower() != "opusmt":
            return _location(folder)(value)
        if values.text(value).startswith(locations.HUB):
            return str(value)
        path = _location(folder)(value)
        on_hub = _HUB_NAME.fullmatch(value) and not value.endswith(".zip")
        return locations.HUB + value if on_hub and not os.path.exists(path) else path  # noqa: PTH110

    return {
        Required("urls"): _list_of(location),
        Required("mode"): _checked(values.choice(*MODES)),
        Optional("type"): _checked(values.choice("default", "opusmt")),
        Optional("evaluate"): _checked(values.boolean),
        Optional("vocab"): _checked(values.choice("joint", "split")),
        Optional("add-tokens"): _checked(values.tokens),
        Optional("replace-vocab"): _checked(values.boolean),
        Optional("target-token"): _checked(opusmt.target_token),
    }


def _peek(data: Any, *keys: str) -> Any:
    """A value of a config that has not been validated yet."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _experiment_schema(folder: Path, data: Any) -> dict[Any, Any]:
    count = _checked(values.integer(1))
    return {
        Optional("name"): _checked(values.text),
        Required("src"): _checked(values.language),
        Required("trg"): _checked(values.language),
        Optional("best-model"): _checked(values.choice(*settings.METRICS)),
        Optional("teacher-ensemble"): count,
        Optional("teacher-mode"): _checked(values.choice("one-stage", "two-stage")),
        Optional("student-model"): _checked(values.choice(*settings.STUDENTS)),
        Optional("corpus-max-sentences"): count,
        Optional("dev-max-sentences"): count,
        **{
            Optional(f"mono-max-sentences-{side}"): {
                Optional("total"): count,
                Optional("per-dataset"): count,
            }
            for side in ("src", "trg")
        },
        Optional("hplt-min-doc-score"): {
            Optional(role): _checked(values.number(0, 10)) for role in MONO_ROLES
        },
        Optional("pretrained-models"): {
            Optional(kind): pretrained_schema(
                folder,
                _peek(data, "experiment", "pretrained-models", kind, "type"),
                has_store=bool(_peek(data, "store")),
            )
            for kind in MODEL_NAMES
        },
        **_settings(settings.VocabularySettings),
    }


def _cleaning_schema(folder: Path) -> dict[Any, Any]:
    parallel = _settings(cleaning.CleaningSettings, cleaning.AdequacySettings) | {
        Optional("adequacy-encoder"): _checked(_hub_name_or_folder(folder)),
        Optional("adequacy-chunks"): _checked(_chunks),
    }
    mono = _settings(cleaning.MonoCleaningSettings)
    return {**parallel, Optional("mono"): mono, Optional("datasets"): {str: mono | parallel}}


def _store(folder: Path) -> values.Parser:
    return lambda value: (
        str(value) if re.match("(s3|gs)://", str(value)) else _location(folder)(value)
    )


def _sampling_schema(folder: Path) -> dict[Any, Any]:
    group = {
        Optional("path"): _checked(_location(folder)),
        Required("distribution"): [_checked(mixing.rule)],
    }
    return {
        Optional("sample"): _checked(values.integer(1)),
        Optional("sample-dist"): [group],
        Optional("strict"): _checked(values.boolean),
        Optional("seed"): _checked(values.integer(0)),
    }


def config_schema(folder: Path, data: Any = None) -> dict[Any, Any]:
    """What a path means depends on other keys, so the schema is made for its `data`."""

    def datasets(role: str) -> Callable[[Any], Any]:
        language = str(_peek(data, "experiment", "trg" if role == "mono-trg" else "src"))

        def parse(value: Any) -> str:
            values.text(value)
            name = value if isinstance(value, str) else str(value)
            return Dataset.parse(name, folder, language, role).name

        return _list_of(parse)

    def per_model(*groups: type[settings.Settings]) -> dict[Any, Any]:
        return {Optional(name): _settings(*groups) for name in MODEL_NAMES.values()}

    sides = {Required(side): _checked(_location(folder)) for side in ("src", "trg")}
    return {
        Required("experiment"): _experiment_schema(folder, data),
        Required("datasets"): {Optional(role): datasets(role) for role in ROLES},
        Optional("prepared"): {
            **{Optional(name): sides for name in PREPARED},
            Optional("preprocessed"): {Required("folder"): _checked(_location(folder))},
        },
        Optional("sampling"): _sampling_schema(folder),
        Optional("store"): _checked(_store(folder)),
        Optional("publish"): _checked(values.boolean),
        Optional("release"): {
            Optional("optimization-level"): _checked(lambda v: int(values.choice("0", "1")(v))),
            Optional("inference-options"): _checked(_location(folder)),
            Optional("files"): _list_of(_location(folder)),
        },
        Optional("cleaning"): _cleaning_schema(folder),
        Optional("training"): per_model(Architecture, settings.TrainingSettings),
        Optional("decoding"): per_model(settings.DecodingSettings, settings.BulkSettings)
        | {Optional("student"): _settings(settings.DecodingSettings)},
        Optional("distillation"): _settings(settings.DistillationSettings),
        Optional("evaluation"): {Optional("comet-model"): _checked(_hub_name_or_folder(folder))},
        Optional("target-stage"): _checked(values.choice(*stages())),
        Optional("start-stage"): _checked(values.choice(*kinds())),
        Optional("previous-group-ids"): _list_of(_task_id),
        Optional("existing-tasks"): {str: _checked(_task_id)},
        Optional("taskcluster"): {
            Optional("split-chunks"): _checked(_chunks),
            Optional("worker-classes"): {
                Optional(kind): _checked(values.choice("spot", "standard"))
                for kind in ("default", *kinds())
            },
        },
    }


def validate_config(data: Any, folder: Path) -> dict[str, Any]:
    config = validate(config_schema(folder, data), data)
    if problems := [*_name_cleaned_datasets(config, data), *contradictions(config)]:
        raise InvalidConfig(problems)
    return config


def _name_cleaned_datasets(config: dict[str, Any], typed: Any) -> list[Problem]:
    """Key `cleaning.datasets` by the validated names, whose paths are absolute."""
    names: dict[Any, str] = {}
    for role in ("train", *MONO_ROLES):
        listed = _peek(typed, "datasets", role)
        spellings = listed if isinstance(listed, list) else [listed]
        for name, spelling in zip(config["datasets"].get(role, []), spellings, strict=False):
            names |= {Dataset.from_name(name).key: name, spelling: name}
    given = config.get("cleaning", {}).get("datasets", {})
    if given:
        config["cleaning"]["datasets"] = {names.get(key, key): each for key, each in given.items()}
    return [
        Problem(
            ("cleaning", "datasets", key),
            f"no training or monolingual dataset has this name. {suggest(key, names)}",
        )
        for key in given
        if key not in names
    ]
