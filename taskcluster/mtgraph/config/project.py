"""The kinds that a project brings in the folders that its config lists under `kinds`."""

import contextlib
import graphlib
import importlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mtgraph.config import mozilla_names
from mtgraph.config.document import peek
from mtgraph.config.paths import GRAPH_ROOT, stages
from mtgraph.contract.documents import load_yaml
from mtgraph.contract.errors import UsageError, suggest
from mtgraph.project_steps import KIND_FILE, project_module
from mtgraph.settings.groups import Settings
from mtgraph.steps import STEPS

KINDS, KIND_SETTINGS = "kinds", "kind-settings"

_DEPENDENCIES, _BEFORE = "kind-dependencies", "before"
_DEFAULTS = {
    "loader": "taskgraph.loader.transform:loader",
    "transforms": [f"mtgraph.transforms.{name}" for name in ("fan_out", "inputs", "step")],
}
_KEYS = (*_DEFAULTS, _DEPENDENCIES, _BEFORE, "task-defaults", "tasks")


@dataclass(frozen=True)
class Kind:
    folder: Path
    # What its kind.yml says.
    content: dict[str, Any]

    @property
    def dependencies(self) -> list[str]:
        return self.content.setdefault(_DEPENDENCIES, [])

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.folder / KIND_FILE}: {message}")

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Meanwhile the modules beside it can be imported, and any error is put down to it.

        They are forgotten afterwards: another kind may use the same names, and they may be edited.
        """
        before, writes = set(sys.modules), sys.dont_write_bytecode
        sys.path.insert(0, str(self.folder))
        sys.dont_write_bytecode = True
        importlib.invalidate_caches()
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.folder)]
            if own:
                place = f"{own[-1].filename}, line {own[-1].lineno}"
                raise UsageError(f"{place}: {type(error).__name__}: {error}") from None
            # Taskgraph follows a schema's complaint with the whole task.
            raise self.error(" ".join(str(error).partition("\n{")[0].split())) from None
        finally:
            for name in [name for name in sys.modules.keys() - before if self._holds(name)]:
                del sys.modules[name]
            sys.path.remove(str(self.folder))
            sys.dont_write_bytecode = writes

    def _holds(self, module: str) -> bool:
        path = self.folder / module.partition(".")[0]
        return path.is_dir() or path.with_name(f"{path.name}.py").is_file()

    def settings(self) -> list[type[Settings]]:
        """The groups of its own steps."""
        groups: list[type[Settings]] = []
        loaded = {*STEPS, *sys.modules}
        with self.in_use():
            for task in (self.content.get("task-defaults"), *self.content["tasks"].values()):
                name = str(peek(task, "step", "name") or "")
                if name in loaded and self._holds(name) and not self._is_imported(name):
                    raise UsageError(f"mtgraph or Python has a {name} already. Rename the step.")
                if name and name not in STEPS:
                    groups += project_module(name).STEP.settings
        return groups

    def _is_imported(self, name: str) -> bool:
        """As by the project's own tests."""
        return Path(getattr(sys.modules.get(name), "__file__", "")).is_relative_to(self.folder)


def project_kinds(folders: Iterable[str]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    taken = {*stages(), *mozilla_names.STAGES, "default"}
    for folder in dict.fromkeys(folders):
        for path in sorted(Path(folder).glob(f"*/{KIND_FILE}")):
            kind, name = _read(path), path.parent.name
            if name in taken or name in kinds:
                raise kind.error(f"another kind or stage is called {name}. Rename the folder.")
            if not re.fullmatch("[a-z][a-z0-9-]*", name):
                raise kind.error("name its folder in lower-case letters, digits and hyphens.")
            _check(kind)
            kinds[name] = Kind(kind.folder, _DEFAULTS | kind.content)
    return kinds


def all_kinds(folders: Iterable[str]) -> dict[str, Kind]:
    """The bundled kinds and the project's, with the dependencies that `before` asks for."""
    bundled = sorted((GRAPH_ROOT / "kinds").glob(f"*/{KIND_FILE}"))
    own = project_kinds(folders)
    kinds = {path.parent.name: _read(path) for path in bundled} | own
    for name, kind in own.items():
        before = kind.content.get(_BEFORE, [])
        for other in (*before, *kind.dependencies):
            if other not in kinds:
                raise kind.error(f"there is no kind {other}. {suggest(other, kinds)}")
        # It sees all that those kinds would have seen, and so any filter that came before it.
        seen = [set(kinds[other].dependencies) for other in before]
        kind.dependencies.extend(sorted(set.intersection(*seen) - {name}) if seen else ())
        for other in before:
            kinds[other].dependencies.append(name)
    try:
        graphlib.TopologicalSorter({n: kind.dependencies for n, kind in kinds.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise own[next(name for name in cycle if name in own)].error(
            f"the kinds wait for each other: {' -> '.join(cycle)}. Check `{_BEFORE}` and "
            f"`{_DEPENDENCIES}`."
        ) from None
    return kinds


def with_dependencies(names: Iterable[str], kinds: Mapping[str, Kind]) -> set[str]:
    found, waiting = set[str](), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += kinds[name].dependencies
    return found


def _read(path: Path) -> Kind:
    try:
        return Kind(path.parent, load_yaml(path.read_bytes()))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UsageError(f"{path} cannot be read: {' '.join(str(error).split())}") from None


def _check(kind: Kind) -> None:
    tasks = peek(kind.content, "tasks")
    if not isinstance(tasks, dict) or not all(isinstance(each, dict) for each in tasks.values()):
        raise kind.error("it needs `tasks`, with each task's keys under its name.")
    for key, value in kind.content.items():
        # A loader or transforms of its own may read other keys.
        if key not in _KEYS and kind.content.keys().isdisjoint(_DEFAULTS):
            raise kind.error(f"unknown key {key}. {suggest(str(key), _KEYS)}")
        is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if key in (_BEFORE, _DEPENDENCIES) and not is_list:
            raise kind.error(f"`{key}` takes a list of kinds, as in [merge-corpus].")
