"""Sample from a model, and choose sentences for translators."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mtgraph.api.loading import Models, PathLike, locate_models
from mtgraph.api.options import as_section
from mtgraph.api.sections import Runner, as_file, check_output, deliver, deliver_new, files_in
from mtgraph.config.tools import SAMPLER, SELECTION
from mtgraph.contract.errors import UsageError
from mtgraph.settings.sampler import SAMPLE_FILES, SAMPLES
from mtgraph.settings.selection import (
    COMMITTEE_STRATEGIES,
    ROUND,
    SELECTION_FILES,
    SELECTION_TSV,
    SELECTION_XLIFF,
    SMALLEST_COMMITTEE,
    SelectionSettings,
)

Languages = tuple[str, str]


def sample(
    model: Models,
    *,
    text: str | None = None,
    file: PathLike | None = None,
    output: PathLike | None = None,
    store: PathLike | None = None,
    runner: Runner | None = None,
    **settings: Any,
) -> Iterator[dict[str, Any]]:
    """Seeded samples for one `text`, or for each line of a `file`, as samples.jsonl holds them.

    The settings are those of the config's section `sampler`, such as `top_p`. `output` is a folder
    for the files.
    """
    section = as_section(settings, "sampler")
    if text is None and file is None and not section.get("start-text"):
        raise UsageError("There is nothing to start from. Give a text, a file or a start text.")
    weights, languages = _open(locate_models(model, store))
    section |= {"models": weights, "text": text, "input": file and as_file(file)}
    if output:
        check_output(Path(output), SAMPLE_FILES)
    made = (runner or Runner()).run({SAMPLER: section}, languages)["sample"]
    if output:
        deliver(files_in(made, names=SAMPLE_FILES), Path(output))
    return _records(made / SAMPLES)


def select(
    committee: Models,
    pool: PathLike,
    output: PathLike,
    *,
    labelled: Sequence[PathLike] = (),
    languages: Languages | None = None,
    store: PathLike | None = None,
    runner: Runner | None = None,
    **settings: Any,
) -> Path:
    """Choose the next round's sentences from `pool`. Returns its folder, `round-N` in `output`.

    The committee is several models, or one model's checkpoints; the default needs none. What
    earlier rounds in `output` chose is skipped, as are the lines of the `labelled` files. The
    settings are those of the config's section `selection`, such as `words`.
    """
    section, folder = as_section(settings, "selection"), Path(output).absolute()
    members = locate_models(committee, store)
    strategy = section.setdefault("strategy", SelectionSettings().strategy)
    if strategy in COMMITTEE_STRATEGIES and len(members) < SMALLEST_COMMITTEE:
        members = _checkpoints(members)
    weights, recorded = _open(members, languages)
    if not (languages := languages or recorded):
        raise UsageError("No model says its languages, and XLIFF needs them. Give --src and --trg.")
    check_output(folder, ())
    earlier = _rounds(folder)
    section |= {
        "models": weights,
        "pool": as_file(pool),
        "labelled": list(map(as_file, labelled)),
        "rounds": [str(path / ROUND) for path in earlier.values()],
    }
    made = (runner or Runner()).run({SELECTION: section}, languages)["select"]
    destination = folder / f"round-{max(earlier, default=0) + 1}"
    deliver_new(files_in(made, names=SELECTION_FILES), destination)
    return destination


def next_step(selected: Path) -> str:
    """What to do with a round's folder."""
    return (
        f"Have {SELECTION_XLIFF} or {SELECTION_TSV} translated, and add the finished file to "
        f"datasets.train, as in file_{selected / SELECTION_XLIFF}"
    )


def _records(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        yield from map(json.loads, lines)


def _open(
    locations: Sequence[Path], wanted: Languages | None = None
) -> tuple[list[str], Languages | None]:
    """Each model's weights file, and their languages. A task gets too few files to check those."""
    from mtgraph.pipeline.folders import directory, firefox  # Slow to import.

    models = list(map(directory.open_model, locations))
    for model in models:
        if firefox.is_bundle(model.path):
            raise UsageError(
                f"{model.path} is a bundle for Firefox, which decodes only greedily. Give the "
                "model that it was made from."
            )
        if model.path.suffix != ".npz":
            raise UsageError(
                f"{model.path} is an OPUS-MT model. Give the export of a run that has it as its "
                "pretrained model, with `mode: use`."
            )
    languages = directory.common_languages(models)
    if wanted and languages and not directory.same_direction(wanted, languages):
        raise UsageError(
            f"The models translate {' to '.join(languages)}, not {' to '.join(wanted)}. Give "
            "models of that direction, or leave --src and --trg out."
        )
    return [str(model.path.absolute()) for model in models], languages


def _checkpoints(members: Sequence[Path]) -> list[Path]:
    from mtgraph.pipeline.active.committee import distinct_checkpoints  # Slow to import.

    _open(members)
    found = [path for member in members if member.is_dir() for path in distinct_checkpoints(member)]
    if len(found) < SMALLEST_COMMITTEE:
        raise UsageError(
            f"A committee needs {SMALLEST_COMMITTEE} or more models that differ. Give an "
            "ensemble's members, or a training's own folder, which keeps several checkpoints."
        )
    return found


def _rounds(folder: Path) -> dict[int, Path]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
    matches = filter(None, (re.fullmatch(r"round-(\d+)", name) for name in names))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches))
