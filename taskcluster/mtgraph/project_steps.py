"""Find a project's own steps: any importable module with a `STEP` and a `run(options)`."""

import hashlib
import importlib
import json
import re
from pathlib import Path
from types import ModuleType

from mtgraph.contract.errors import UsageError, nearest_spelling
from mtgraph.steps import STEPS, Step

KIND_FILE = "kind.yml"
_NO_SOURCE = re.compile(r"^kind\.yml$|(^|/)(\.|__pycache__/)")


def find_step(name: str) -> Step:
    return STEPS.get(name) or project_module(name).STEP


def project_module(name: str) -> ModuleType:
    try:
        module = importlib.import_module(name.lstrip(".") or "-")
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"The step {name} imports {error.name}. Install that here.") from None
        near = nearest_spelling(name, STEPS)
        raise UsageError(
            f"{name} is no step of mtgraph's, and no module here. Put it beside its {KIND_FILE}, "
            "or install it." + (f" Or did you mean '{near}'?" if near else "")
        ) from None
    if not isinstance(getattr(module, "STEP", None), Step) or not hasattr(module, "run"):
        raise UsageError(
            f"{getattr(module, '__file__', name)} is no step. Give it `STEP = Step(...)` and "
            "`def run(options)`, or rename the step if another module has its name."
        )
    return module


def source_files(module: ModuleType) -> dict[str, Path]:
    """What a project's step is made of, by relative name: all that lies beside its kind.yml, or
    else the installed module's own file or package."""
    path = Path(module.__file__ or "")
    is_package = path.stem == "__init__"
    root = path.parents[module.__name__.count(".") + is_package]
    folder = root if (root / KIND_FILE).is_file() else path.parent if is_package else None
    found = sorted(folder.rglob("*")) if folder else [path]
    names = {each.relative_to(root).as_posix(): each for each in found if each.is_file()}
    return {name: each for name, each in names.items() if not _NO_SOURCE.search(name)}


def source_sha256(module: ModuleType) -> str:
    files = source_files(module)
    hashes = {name: hashlib.sha256(files[name].read_bytes()).hexdigest() for name in files}
    return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()
