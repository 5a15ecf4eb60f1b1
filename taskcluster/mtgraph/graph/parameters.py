"""The parameters that mtgraph adds to Taskgraph's, and their defaults."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import msgspec
from taskgraph.parameters import extend_parameters_schema
from taskgraph.util.vcs import get_repository

from mtgraph.config import TrainingConfig, load_config
from mtgraph.config.paths import CI_CONFIG

TARGET_METHOD = "stage"

# Taskgraph links every task to its source on GitHub, and fails without such an address.
_PLACEHOLDER_REPOSITORY = "https://github.com/example/mtgraph"


class _Parameters(msgspec.Struct):
    training_config: dict[str, Any]
    # Ask no server what a pretrained model holds.
    offline: bool = False
    # The graph is for a local or Dask runner, which builds no images and can read local files.
    local: bool = False
    # Finished tasks of earlier groups that may stand in for this graph's, by label.
    reusable_tasks: dict[str, list[dict[str, Any]]] = {}


def _defaults(repo_root: str | None) -> dict[str, Any]:
    defaults: dict[str, Any] = {
        "training_config": lambda: load_config(CI_CONFIG).data,
        "offline": False,
        "local": False,
        "enable_always_target": False,
        "owner": "mtgraph@example.org",
        "target_tasks_method": TARGET_METHOD,
    }
    if not _is_on_github(repo_root):
        defaults |= dict.fromkeys(("base_repository", "head_repository"), _PLACEHOLDER_REPOSITORY)
        defaults |= {"project": "mtgraph", "head_ref": "main", "head_rev": "main"}
    return defaults


def _is_on_github(repo_root: str | None) -> bool:
    try:
        url = get_repository(repo_root or Path.cwd()).get_url()
    except (RuntimeError, CalledProcessError):
        return False
    return url.startswith(("https://github.com/", "git@github.com:"))


def training_config(parameters: Mapping[str, Any]) -> TrainingConfig:
    """The validated config. A parameter file may hold it just as someone typed it."""
    return _validated(json.dumps(parameters["training_config"]), Path.cwd())


@functools.lru_cache(maxsize=1)
def _validated(text: str, folder: Path) -> TrainingConfig:
    return TrainingConfig.from_mapping(json.loads(text), folder)


extend_parameters_schema(_Parameters, _defaults)
