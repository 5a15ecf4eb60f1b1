"""From a config file to a validated config, with errors that name the line."""

import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from mtgraph.config.datasets import Dataset
from mtgraph.config.document import Document
from mtgraph.config.locations import is_remote
from mtgraph.config.schema import InvalidConfig, Problem, validate_config
from mtgraph.config.training_config import TrainingConfig
from mtgraph.pipeline.spec.errors import UsageError

log = logging.getLogger(__name__)

_MOST_PROBLEMS_SHOWN = 10


def load_config(
    path: str | os.PathLike[str], environment: Mapping[str, str] = os.environ
) -> TrainingConfig:
    """Read and validate a config file, and see that its local inputs exist. Uses no network."""
    document = Document(Path(path), environment)

    def located(problem: Problem) -> str:
        return f"{document.path}, line {document.line(problem.keys)}: {problem}"

    try:
        config = TrainingConfig(validate_config(document.data, document.path.absolute().parent))
        if missing := list(_missing_inputs(config)):
            raise InvalidConfig(missing)
    except InvalidConfig as error:
        problems = sorted(error.problems, key=lambda problem: document.line(problem.keys))
        raise UsageError("\n".join(map(located, problems[:_MOST_PROBLEMS_SHOWN]))) from None
    for problem in _repeated_datasets(config):
        log.warning(located(problem))
    return config


def _missing_inputs(config: TrainingConfig) -> Iterator[Problem]:
    # os.path, because pathlib raises where a name is too long or a folder is closed to us.
    is_folder, is_file = os.path.isdir, os.path.isfile
    for role, names in config.data["datasets"].items():
        for index, name in enumerate(names):
            dataset, keys = Dataset.from_name(name), ("datasets", role, index)
            if dataset.package or is_remote(dataset.location):
                continue
            if dataset.importer == "gettext":
                if not is_folder(dataset.location):
                    yield Problem(keys, f"{dataset.location} is not a folder. Check the path")
            elif absent := [
                path for path in map(dataset.side, (config.src, config.trg)) if not is_file(path)
            ]:
                yield Problem(
                    keys,
                    f"found no file {' or '.join(absent)}. "
                    "Relative paths start at the config's folder",
                )
    for kind, entry in config.pretrained.items():
        for index, location in enumerate(entry["urls"]):
            if not is_remote(location) and not is_folder(location):
                yield Problem(
                    ("experiment", "pretrained-models", kind, "urls", index),
                    f"{location} is not a folder. Give a model directory",
                )


def _repeated_datasets(config: TrainingConfig) -> Iterator[Problem]:
    for role, names in config.data["datasets"].items():
        for index, name in enumerate(names):
            if name in names[:index]:
                yield Problem(("datasets", role, index), f"{name} is listed twice, and used once")
            elif role == "test" and name in config.data["datasets"].get("devtest", ()):
                message = f"{name} also picks the final model, so its scores will flatter"
                yield Problem(("datasets", role, index), message)
