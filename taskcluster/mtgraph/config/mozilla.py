"""Turn the spellings of mozilla/translations' configs, old and new, into ours.

Keys move and names change here; values are left for the schema to judge. Nothing goes missing
without a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtgraph.config import marian_options as marian
from mtgraph.config import mozilla_names as names
from mtgraph.config.document import KeyPath
from mtgraph.config.mozilla_names import Shape
from mtgraph.config.paths import ALL_STAGES, EVALUATION_STAGES
from mtgraph.config.problems import InvalidConfig, Problem
from mtgraph.config.schema import config_schema
from mtgraph.pipeline.spec import values
from mtgraph.pipeline.spec.errors import nearest_spelling, suggest

_PRETRAINED = ("experiment", "pretrained-models")
_WORKERS = ("taskcluster", "worker-classes")
_NOT_A_MAPPING = "expected `key: value` lines here. Check the indentation"


@dataclass
class Translation:
    # The config in our spelling, not yet validated.
    data: Any
    # These name their keys as typed.
    warnings: list[Problem] = field(default_factory=list)
    # For each key that moved, where it was typed.
    origins: dict[KeyPath, KeyPath] = field(default_factory=dict)

    def typed_keys(self, keys: KeyPath) -> KeyPath:
        for length in range(len(keys), 0, -1):
            if origin := self.origins.get(keys[:length]):
                return (*origin, *keys[length:])
        return keys

    def as_typed(self, problem: Problem) -> Problem:
        """A problem with `data`, under the key that its author knows."""
        return Problem(self.typed_keys(problem.keys), problem.message)


def translate(data: Any) -> Translation:
    """Raises InvalidConfig, with keys as typed, for what only this module can see: mistakes in
    Mozilla's own sections, and a setting given in two spellings."""
    if not isinstance(data, dict):
        return Translation(data)
    schema = _our_keys()
    if problems := list(_unknown_keys(data, _with_mozillas(schema), schema)):
        raise InvalidConfig(problems)
    config = _Rewrite(_copy(data))
    whole = _is_written_for_mozilla(config)
    for keys, (_, advice) in names.NOT_APPLIED.items():
        if config.has(keys):
            config.drop(keys, advice)
    _translate_caps(config)
    _translate_models(config)
    _translate_corpora(config)
    _translate_marian_args(config, schema)
    _translate_stages(config, whole)
    _translate_worker_classes(config, schema)
    _translate_existing_tasks(config)
    _add_implied_settings(config, whole)
    for section in ("marian-args", "continuation"):
        config.data.pop(section, None)
    if config.errors:
        raise InvalidConfig(config.errors)
    return Translation(config.data, config.warnings, config.origins)


def accepted_keys() -> Shape:
    """Every key that a config may hold, in either spelling."""
    return _with_mozillas(_our_keys())


def _our_keys() -> Shape:
    return _plain(config_schema(Path()))


def _with_mozillas(schema: Shape) -> Shape:
    entry = schema["experiment"]["pretrained-models"]["train-teacher"] | {"url": None}
    models = dict.fromkeys([*names.MODELS, *names.MODELS.values()], entry)
    sides = dict.fromkeys(("src", "trg"))
    shape: Shape = {
        **dict.fromkeys(names.RENAMED_KEYS),
        "existing_tasks": {str: None},
        "experiment": {"pretrained-models": models},
        "marian-args": {name: {str: None} for name in (*names.OPTION_SECTIONS, names.FINE_TUNING)},
        "continuation": {
            "models": models,
            "vocab": sides,
            "corpora": dict.fromkeys(names.CORPORA, sides | dict.fromkeys(names.CORPUS_EXTRAS)),
        },
        "taskcluster": {
            "worker-classes": dict.fromkeys(
                [*names.RENAMED_STAGES, *names.ABSENT_STAGES, *EVALUATION_STAGES]
            )
        },
    }
    for keys, (inner, _) in names.NOT_APPLIED.items():
        (shape[keys[0]] if keys[1:] else shape)[keys[-1]] = inner
    return _union(schema, shape)


@dataclass
class _Rewrite(Translation):
    """A translation under way."""

    errors: list[Problem] = field(default_factory=list)

    def get(self, keys: KeyPath) -> Any:
        value = self.data
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def section(self, keys: KeyPath) -> dict[str, Any]:
        """A copy to loop over. It is empty where the config holds no mapping."""
        value = self.get(keys)
        return dict(value) if isinstance(value, dict) else {}

    def has(self, keys: KeyPath) -> bool:
        return keys[-1] in self.section(keys[:-1])

    def take(self, keys: KeyPath) -> Any:
        return self.get(keys[:-1]).pop(keys[-1])

    def put(self, keys: KeyPath, value: Any, origin: KeyPath) -> None:
        section = self.data
        for length, key in enumerate(keys[:-1], 1):
            if section.get(key) is None:
                section[key] = {}
                self.origins.setdefault(keys[:length], origin[: max(1, length)])
            section = section[key]
            if not isinstance(section, dict):
                return  # The schema refuses it.
        if section.get(keys[-1]) is None:
            section[keys[-1]], self.origins[keys] = value, origin
        elif section[keys[-1]] != value:
            other = ".".join(map(str, self.typed_keys(keys)))
            self.errors.append(Problem(origin, f"sets the same thing as {other}. Keep only one"))

    def move(self, origin: KeyPath, keys: KeyPath) -> None:
        if (value := self.take(origin)) is not None:
            self.put(keys, value, origin)

    def warn(self, keys: KeyPath, message: str) -> None:
        self.warnings.append(self.as_typed(Problem(keys, message)))

    def drop(self, keys: KeyPath, advice: str) -> None:
        self.take(keys)
        self.warn(keys, f"is not applied. {advice}")


def _copy(data: Any) -> Any:
    return {key: _copy(value) for key, value in data.items()} if isinstance(data, dict) else data


def _plain(schema: Any) -> Any:
    """The keys of a voluptuous schema, as a Shape."""
    if not isinstance(schema, dict):
        return None
    return {key if key is str else str(key): _plain(value) for key, value in schema.items()}


def _union(first: Shape | None, second: Shape | None) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return {key: _union(first.get(key), second.get(key)) for key in first | second}


def _unknown_keys(
    data: Any, known: Shape | None, ours: Shape | None, keys: KeyPath = ()
) -> Iterator[Problem]:
    """The mistakes that our schema could not explain. `ours` is None in Mozilla's sections."""
    if known is None or data is None:
        return
    if not isinstance(data, dict):
        if ours is None:
            yield Problem(keys, _NOT_A_MAPPING)
        return
    for key, value in data.items():
        name = key if key in known else str
        if name not in known:
            if ours is None or nearest_spelling(str(key), known) not in (None, *ours):
                yield Problem((*keys, key), f"unknown key. {suggest(str(key), known)}")
        elif known[name] is not None:
            yield from _unknown_keys(value, known[name], (ours or {}).get(name), (*keys, key))
        elif isinstance(value, dict) and name not in (ours or {}):
            yield Problem((*keys, key), "expected a value, not a mapping. Check the indentation")


def _is_written_for_mozilla(config: _Rewrite) -> bool:
    """Whether it is a whole config of that pipeline, rather than ours with a borrowed section."""
    workers = str(config.get((*_WORKERS, "default")))
    return config.has(("marian-args",)) and (
        config.has(("experiment", "bicleaner")) or workers in names.WORKER_CLASSES
    )


def _translate_caps(config: _Rewrite) -> None:
    """One number used to cap each dataset, and then their sum."""
    for keys in (("experiment", f"mono-max-sentences-{side}") for side in ("src", "trg")):
        if not isinstance(config.get(keys), dict | None):
            cap = config.take(keys)
            for part in ("total", "per-dataset"):
                config.put((*keys, part), cap, keys)


def _translate_models(config: _Rewrite) -> None:
    for home in (_PRETRAINED, ("continuation", "models")):
        for name, entry in config.section(home).items():
            origin, keys = (*home, name), (*_PRETRAINED, names.MODELS.get(name, name))
            if has_url := config.has((*origin, "url")):
                config.move((*origin, "url"), (*origin, "urls"))
            if origin != keys:
                config.take(origin)
                if entry:
                    config.put(keys, entry, origin)
            if has_url:
                config.origins[*keys, "urls"] = (*origin, "url")


def _translate_corpora(config: _Rewrite) -> None:
    if config.get(vocabulary := ("continuation", "vocab")):
        config.move(vocabulary, ("prepared", "vocabulary"))
    for name, corpus in config.section(("continuation", "corpora")).items():
        origin = ("continuation", "corpora", name)
        if corpus:
            for key in [key for key in corpus if key in names.CORPUS_EXTRAS]:
                config.drop((*origin, key), names.CORPUS_EXTRAS[key])
            config.move(origin, ("prepared", names.CORPORA[name]))


def _translate_marian_args(config: _Rewrite, schema: Shape) -> None:
    for name, (section, model) in names.OPTION_SECTIONS.items():
        origin, ours = ("marian-args", name), schema[section][model]
        _check_options(config, origin, section, ours)
        options = config.section(origin)
        for option in options:
            _translate_option(config, (*origin, option), (section, model), ours)
        if section == "training" and options.get("task") is not None:
            _expand_task(config, (*origin, "task"), (section, model))
    if config.has(origin := ("marian-args", names.FINE_TUNING)):
        _check_options(config, origin, "training", schema["training"]["student"])
        config.drop(origin, "The student is quantized as it is, with no fine-tuning")


def _check_options(config: _Rewrite, origin: KeyPath, section: str, ours: Shape) -> None:
    known = [*ours, "fp16", *marian.NOT_APPLIED[section]]
    if section == "training":
        known += ["task", *marian.DURATIONS, *marian.FIXED]
    for option in config.section(origin):
        if option not in known:
            message = f"unknown key. {suggest(str(option), known)}"
            config.errors.append(Problem((*origin, option), message))
            config.take((*origin, option))


def _translate_option(config: _Rewrite, origin: KeyPath, home: KeyPath, ours: Shape) -> None:
    option, value = str(origin[-1]), config.get(origin)
    if value is None or option == "task":
        return
    if option in ("fp16", "precision"):
        _translate_precision(config, origin, home)
    elif option in ours:
        config.move(origin, (*home, option))
    elif option in marian.DURATIONS:
        if str(value) != "0":  # Marian's way to say "no limit".
            config.put((*home, "after"), f"{value}{marian.DURATIONS[option]}", origin)
    elif option in marian.FIXED:
        if str(value).lower() not in marian.FIXED[option]:
            message = f"{value!r} asks for an architecture that mtgraph lacks. Remove the option"
            config.errors.append(Problem(origin, message))
    else:
        config.drop(origin, marian.NOT_APPLIED[str(home[0])][option])


def _translate_precision(config: _Rewrite, origin: KeyPath, home: KeyPath) -> None:
    value = config.get(origin)
    if origin[-1] == "fp16":
        try:
            if not values.boolean(value):
                return
        except ValueError as error:
            config.errors.append(Problem(origin, str(error)))
            return
        value = "float16"
    # Marian's further types are those of the optimizer and of saved weights.
    types = value if isinstance(value, list) else str(value).split()
    precision = types[0] if types else value
    if (home[0], precision) == ("training", "float16"):
        config.drop(origin, "mtgraph trains in float32 or bfloat16; set precision to one of them")
    else:
        config.put((*home, "precision"), precision, origin)


def _expand_task(config: _Rewrite, origin: KeyPath, home: KeyPath) -> None:
    task = config.get(origin)
    task = str(task[0] if isinstance(task, list) and len(task) == 1 else task)
    if task not in marian.TASKS:
        message = f"{task!r} is not supported. {suggest(task, marian.TASKS)}"
        config.errors.append(Problem(origin, message))
        return
    for option, value in marian.TASKS[task].items():
        if not config.has((*home, option)):
            config.put((*home, option), value, origin)


def _translate_stages(config: _Rewrite, whole: bool) -> None:
    for theirs, ours in names.RENAMED_KEYS.items():
        if config.has((theirs,)):
            config.move((theirs,), (ours,))
    start = ("start-stage",)
    if config.get(start) == "":  # The default in Mozilla's form.
        config.take(start)
    elif whole and config.get(start) and not config.get(("previous-group-ids",)):
        config.drop(start, "It needs previous-group-ids to take tasks from")
    for key in ("target-stage", "start-stage"):
        stage, is_target = config.get((key,)), key == "target-stage"
        if not isinstance(stage, str):
            continue
        if stage in names.RENAMED_STAGES:
            config.data[key] = names.RENAMED_STAGES[stage]
        elif is_target and stage in names.WHOLE_PIPELINE:
            config.data[key] = ALL_STAGES
        elif neighbours := names.ABSENT_STAGES.get(stage):
            config.data[key] = neighbours.before if is_target else neighbours.after
            verb = "ends with" if is_target else "starts at"
            config.warn((key,), f"mtgraph has no {stage}, so the run {verb} {config.data[key]}")
        elif not is_target and stage in EVALUATION_STAGES:
            config.data[key] = "evaluate"
            config.warn((key,), f"{stage} is part of evaluate, so the run starts there")


def _translate_worker_classes(config: _Rewrite, schema: Shape) -> None:
    for kind, worker in config.section(_WORKERS).items():
        config.get(_WORKERS)[kind] = names.WORKER_CLASSES.get(str(worker), worker)
    for kind in config.section(_WORKERS):
        keys = (*_WORKERS, kind)
        if kind in schema["taskcluster"]["worker-classes"]:
            continue
        if kind in names.RENAMED_STAGES:
            config.move(keys, (*_WORKERS, names.RENAMED_STAGES[kind]))
        elif kind in names.ABSENT_STAGES:
            config.drop(keys, "mtgraph has no such tasks")
        elif kind in EVALUATION_STAGES:
            config.drop(keys, "All evaluations share one class; set it for evaluate")


def _translate_existing_tasks(config: _Rewrite) -> None:
    """Under this spelling the labels are Mozilla's. `existing-tasks` holds ours."""
    src, trg = (re.escape(str(config.get(("experiment", side)))) for side in ("src", "trg"))
    for label in config.section(("existing_tasks",)):
        origin = ("existing_tasks", label)
        match = re.fullmatch(rf"(.+)(-{src}-{trg}(?:-\d+)?)", str(label))
        if match and (kind := names.REUSABLE_TASKS.get(match[1])):
            config.move(origin, ("existing-tasks", kind + match[2]))
        else:
            config.drop(origin, "No task of mtgraph publishes the same files")
    config.data.pop("existing_tasks", None)


def _add_implied_settings(config: _Rewrite, whole: bool) -> None:
    """What Mozilla's pipeline does unasked."""
    origin, student = ("marian-args",), ("experiment", "student-model")
    if config.get(student) is None and (whole or config.has((*origin, "training-student"))):
        config.put(student, names.DEFAULT_STUDENT, origin)
    for model in ("teacher", "student") if whole else ():
        if config.get((*_PRETRAINED, names.MODELS[model], "mode")) != "use":
            for option, chance in names.NOISE.items():
                if not config.has(keys := ("training", model, option)):
                    config.put(keys, chance, origin)
