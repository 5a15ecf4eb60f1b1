"""From what a user calls a model, a path or a stored model's id, to a path."""

import os
from collections.abc import Sequence
from pathlib import Path

from mtgraph.loading import PathLike
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.record import MODEL_ID

Models = PathLike | Sequence[PathLike]


def locate_models(model: Models, store: PathLike | None) -> list[Path]:
    several = [model] if isinstance(model, str | os.PathLike) else model
    return [locate_model(each, store) for each in several]


def locate_model(model: PathLike, store: PathLike | None) -> Path:
    if os.path.exists(model) or not MODEL_ID.fullmatch(os.fspath(model)):  # noqa: PTH110
        return Path(model)
    from mtgraph import models

    try:
        return models.fetch(os.fspath(model), store)
    except UsageError as error:
        raise UsageError(f"{model} does not exist. {error}") from None
