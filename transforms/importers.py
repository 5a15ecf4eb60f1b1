"""Give each dataset task its importer's step, and mount what that reads."""

import importlib.metadata
from pathlib import Path

from taskgraph.transforms.base import TransformConfig, TransformSequence

from mtgraph.config import TrainingConfig
from mtgraph.config.datasets import ROLES, Dataset
from mtgraph.config.locations import to_url
from mtgraph.graph.parameters import training_config
from mtgraph.pipeline.spec import catalogs
from mtgraph.pipeline.spec.artifacts import INPUT_FOLDER
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.transforms import Task, Tasks, Transformed

transforms = TransformSequence()


@transforms.add
def choose_importer(config: TransformConfig, tasks: Tasks) -> Transformed:
    training = training_config(config.params)
    roles = {role: set(training.datasets(role)) for role in ROLES}
    for task in tasks:
        dataset = Dataset.from_name(task["attributes"]["dataset-name"])
        if dataset.package:
            _import_package(task, dataset.package)
        elif dataset.importer == "gettext":
            _import_catalog_folder(task, dataset, training)
        else:
            _import_files(task, dataset, training)
        task["outputs"] = [f"{role}-set" for role in ROLES if dataset in roles[role]]
        yield task


def _mount(task: Task, name: str, location: str) -> None:
    mount = {"file": f"{INPUT_FOLDER}/{name}", "content": {"url": to_url(location)}}
    task.setdefault("worker", {}).setdefault("mounts", []).append(mount)


def _import_files(task: Task, dataset: Dataset, training: TrainingConfig) -> None:
    sides = {"source": dataset.side(training.src), "target": dataset.side(training.trg)}
    for side, location in sides.items():
        _mount(task, side, location)
    names = {f"{side}-name": location for side, location in sides.items()}
    task["step"] = {"name": "import-files", "reporting": names}


def _import_package(task: Task, name: str) -> None:
    package = catalogs.canonical_package(name)
    try:
        version = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        if package not in catalogs.DEMO_PACKAGES:
            raise UsageError(
                f"gettext_{name} is neither a folder beside the config nor an installed "
                f"package. {catalogs.install_advice(name)}"
            ) from None
        version = catalogs.DEMO_PACKAGES[package]
    task["attributes"]["package"] = package
    task["step"] = {"name": "import-gettext", "options": {"package": f"{package}=={version}"}}


def _import_catalog_folder(task: Task, dataset: Dataset, training: TrainingConfig) -> None:
    folder = Path(dataset.location)
    found = {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in catalogs.CATALOG_SUFFIXES and path.is_file()
    }
    if not found:
        raise UsageError(f"{folder} holds no .po or .mo catalog. Check the path.")
    languages = [code for code in (training.src, training.trg) if not catalogs.is_english(code)]
    chosen = [catalogs.catalogs_by_path(found, language) for language in languages]
    # Where paths do not tell a language, the step reads every catalog's header.
    for name in sorted(set().union(*chosen)) if all(chosen) else found:
        _mount(task, f"catalogs/{name}", str(found[name]))
    task["step"] = {"name": "import-gettext", "reporting": {"name": dataset.location}}
