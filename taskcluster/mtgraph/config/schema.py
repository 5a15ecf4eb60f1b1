"""The config's schema, and its errors in words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import voluptuous
from voluptuous import Invalid, Optional, Required, Schema

from mtgraph.config import locations
from mtgraph.config.datasets import ROLES, Dataset
from mtgraph.config.document import FromEnvironment, KeyPath
from mtgraph.config.paths import kinds, stages
from mtgraph.pipeline.spec import settings, values
from mtgraph.pipeline.spec.architecture import Architecture, check_width
from mtgraph.pipeline.spec.cleaning import CleaningSettings
from mtgraph.pipeline.spec.errors import nearest_spelling, suggest
from mtgraph.pipeline.spec.queue import TASK_ID

# Each training kind, and the name of its model under `training` and `decoding`.
MODEL_NAMES = {"train-teacher": "teacher", "train-backwards": "backwards"}
MODES = ("init", "continue", "use")

_MOST_MEMBERS = 100


@dataclass(frozen=True)
class Problem:
    keys: KeyPath
    message: str

    def __str__(self) -> str:
        named = ".".join(key for key in self.keys if isinstance(key, str))
        sentence = self.message if self.message.endswith((".", "?")) else f"{self.message}."
        return f"{named}: {sentence}" if named else sentence


class InvalidConfig(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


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


def pretrained_schema(folder: Path) -> dict[Any, Any]:
    def location(value: Any) -> str:
        from_environment = isinstance(value, FromEnvironment)
        return locations.resolve(values.text(value), folder, from_environment=from_environment)

    return {
        Required("urls"): _list_of(location),
        Required("mode"): _checked(values.choice(*MODES)),
        Optional("type"): _checked(values.choice("default")),
        Optional("evaluate"): _checked(values.boolean),
        Optional("vocab"): _checked(values.choice("joint", "split")),
    }


def config_schema(folder: Path, src: str) -> dict[Any, Any]:
    def dataset(value: Any) -> str:
        values.text(value)
        return Dataset.parse(value if isinstance(value, str) else str(value), folder, src).name

    def per_model(*groups: type[settings.Settings]) -> dict[Any, Any]:
        return {Optional(name): _settings(*groups) for name in MODEL_NAMES.values()}

    return {
        Required("experiment"): {
            Optional("name"): _checked(values.text),
            Required("src"): _checked(values.language),
            Required("trg"): _checked(values.language),
            Optional("best-model"): _checked(values.choice(*settings.METRICS)),
            Optional("teacher-ensemble"): _checked(values.integer(1)),
            Optional("pretrained-models"): {
                Optional(kind): pretrained_schema(folder) for kind in MODEL_NAMES
            },
            **_settings(settings.VocabularySettings),
        },
        Required("datasets"): {
            (Required if role == "train" else Optional)(role): _list_of(dataset) for role in ROLES
        },
        Optional("cleaning"): _settings(CleaningSettings),
        Optional("training"): per_model(Architecture, settings.TrainingSettings),
        Optional("decoding"): per_model(settings.DecodingSettings),
        Optional("target-stage"): _checked(values.choice(*stages())),
        Optional("start-stage"): _checked(values.choice(*kinds())),
        Optional("previous-group-ids"): _list_of(_task_id),
        Optional("existing-tasks"): {str: _checked(_task_id)},
        Optional("taskcluster"): {
            Optional("worker-classes"): {
                Optional(kind): _checked(values.choice("spot", "standard"))
                for kind in ("default", *kinds())
            }
        },
    }


def validate(schema: dict[Any, Any], data: Any) -> dict[str, Any]:
    """`data` with its values typed, and without the keys that are empty or `auto`."""
    try:
        return _without_auto(Schema(schema)(_without_empty(schema, data)))
    except voluptuous.MultipleInvalid as failure:
        raise InvalidConfig(_explain(schema, failure.errors)) from None


def validate_config(data: Any, folder: Path) -> dict[str, Any]:
    experiment = data.get("experiment") if isinstance(data, dict) else None
    src = str(experiment.get("src")) if isinstance(experiment, dict) else ""
    config = validate(config_schema(folder, src), data)
    if problems := _contradictions(config):
        raise InvalidConfig(problems)
    return config


def ensemble_problem(kind: str, urls: int, members: int) -> Problem | None:
    if urls == members:
        return None
    wanted = f"teacher-ensemble is {members}" if kind == "train-teacher" else f"it needs {members}"
    return Problem(
        ("experiment", "pretrained-models", kind, "urls"),
        f"{urls} given, but {wanted}. Give one address or folder per ensemble member",
    )


def _without_empty(schema: Any, data: Any) -> Any:
    """A section with nothing under it is an empty one, and a key with no value is left out."""
    if not isinstance(schema, dict) or not isinstance(data, dict | None):
        return data
    return {
        key: _without_empty(schema.get(key), value)
        for key, value in (data or {}).items()
        if value is not None or key not in schema or isinstance(schema[key], dict)
    }


def _without_auto(data: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_auto(value) if isinstance(value, dict) else value
        for key, value in data.items()
        if value != settings.AUTO
    }


def _explain(schema: dict[Any, Any], errors: list[Invalid]) -> list[Problem]:
    problems, misspelt = [], set[KeyPath]()
    for error in errors:
        keys: KeyPath = tuple(key if isinstance(key, int) else str(key) for key in error.path)
        if isinstance(error, voluptuous.RequiredFieldInvalid):
            message = "this key is required. Add it"
        elif isinstance(error, voluptuous.DictInvalid):
            message = "expected `key: value` lines here. Check the indentation"
        elif error.msg == "extra keys not allowed":
            section = schema
            for key in keys[:-1]:
                section = section[key]
            name, valid = str(keys[-1]), [str(key) for key in section]
            misspelt.add((*keys[:-1], nearest_spelling(name, valid) or ""))
            home = _home_of(name, schema)
            message = "unknown key. " + (f"It belongs {home}" if home else suggest(name, valid))
        else:
            message = error.msg
        problems.append((Problem(keys, message), error))
    return [
        problem
        for problem, error in problems
        if not (isinstance(error, voluptuous.RequiredFieldInvalid) and problem.keys in misspelt)
    ]


def _home_of(name: str, section: dict[Any, Any], keys: tuple[str, ...] = ()) -> str | None:
    if name in section and name not in kinds():  # Kinds are keys of tables, not settings.
        return f"under {'.'.join(keys)}" if keys else "at the top level"
    subsections = ((str(key), value) for key, value in section.items() if isinstance(value, dict))
    homes = (_home_of(name, value, (*keys, key)) for key, value in subsections)
    return next(filter(None, homes), None)


def _contradictions(config: Mapping[str, Any]) -> list[Problem]:
    experiment, problems = config["experiment"], []
    if experiment["src"].lower() == experiment["trg"].lower():
        problems.append(Problem(("experiment", "trg"), "is the same as src. Give two languages"))
    if not config["datasets"]["train"]:
        problems.append(Problem(("datasets", "train"), "is empty. List at least one dataset"))
    if "start-stage" in config and not config.get("previous-group-ids"):
        problems.append(Problem(("start-stage",), "needs previous-group-ids to take tasks from"))
    members = experiment.get("teacher-ensemble", 1)
    if members > _MOST_MEMBERS:
        problems.append(Problem(("experiment", "teacher-ensemble"), f"is over {_MOST_MEMBERS}"))
    for kind, entry in experiment.get("pretrained-models", {}).items():
        needed = members if kind == "train-teacher" else 1
        if problem := ensemble_problem(kind, len(entry["urls"]), needed):
            problems.append(problem)
    for model, options in config.get("training", {}).items():
        for key in ("tied-embeddings-all", "tied-embeddings-src"):
            own_vocabulary = f"train-{model}" not in experiment.get("pretrained-models", {})
            if options.get(key) and experiment.get("spm-vocab-split") and own_vocabulary:
                message = "needs a joint vocabulary. Remove it, or spm-vocab-split"
                problems.append(Problem(("training", model, key), message))
        if "dim-emb" in options:
            try:
                check_width(options["dim-emb"], options.get("transformer-heads", 1))
            except ValueError as error:
                problems.append(Problem(("training", model, "dim-emb"), str(error)))
    return problems
