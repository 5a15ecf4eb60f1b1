"""The sections that can stand without a translation training, and the files that they name."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtgraph.config.document import KeyPath
from mtgraph.config.validation import (
    Problem,
    hub_name_or_folder,
    key,
    list_of,
    local_path,
    location_in,
    settings_of,
)
from mtgraph.contract import values
from mtgraph.settings import estimation
from mtgraph.settings.sampler import SamplerSettings, one_line
from mtgraph.settings.selection import COMMITTEE_STRATEGIES, SMALLEST_COMMITTEE, SelectionSettings

SAMPLER, SELECTION, ESTIMATION = TOOL_SECTIONS = ("sampler", "selection", "quality-estimation")
SETS = ("train", "dev", "test")

_PATH_KEYS = {
    SAMPLER: ("models", "input"),
    SELECTION: ("models", "pool", "labelled", "rounds"),
    ESTIMATION: (*SETS, "encoder", "estimator"),
}

TEXT_KEYS = ("source", "translation")
_LABEL_KEYS = {*estimation.ROW_FILE_OPTIONS, "archives"} - {*TEXT_KEYS, "alignments"}
_MOST_FOLDS = 1000
_TRAINING_KEYS = ("train", "encoder", "predictor", "training", "folds")


def tool_schemas(folder: Path) -> dict[Any, Any]:
    location, models = location_in(folder), list_of(local_path(folder))
    return {
        key(SAMPLER, "It adds [drawing text](pretraining.md#sampling) from a model at random."): {
            key(
                "models",
                "Model directories. Several draw together, by their mean log-probability. "
                "Default: the experiment's own.",
            ): models,
            key("input", "A file of lines to translate, or with holes to fill."): location,
            key("text", "One such line, in place of `input`."): one_line,
            **settings_of(SamplerSettings),
        },
        key(
            SELECTION,
            "It adds [choosing the sentences](active-learning.md) that are most worth "
            "translating next.",
        ): {
            key(
                "models", "The committee, as two or more model directories. Default: the teachers."
            ): models,
            key("pool", "Untranslated text to choose from.", required=True): location,
            key("labelled", "Source text that is translated already."): list_of(location),
            key(
                "rounds", "The folders of earlier rounds, whose sentences are not chosen again."
            ): list_of(location),
            **settings_of(SelectionSettings),
        },
        key(
            ESTIMATION,
            "It adds [an estimator](quality-estimation.md), which judges translations without "
            "a reference.",
        ): estimation_schema(folder),
    }


def named_paths(config: Mapping[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    """Each path or address in these sections, and its key."""
    for section, keys in _PATH_KEYS.items():
        for name in keys:
            yield from _leaves((section, name), config.get(section, {}).get(name))


def missing_paths(config: Mapping[str, Any]) -> Iterator[Problem]:
    for keys, path in named_paths(config):
        if os.path.isabs(path) and not os.path.exists(path):  # noqa: PTH110, PTH117
            yield Problem(keys, f"found nothing at {path}. Check the path")


def _leaves(keys: KeyPath, value: Any) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield keys, value
    elif value:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves((*keys, name), inner)


def tool_problems(config: Mapping[str, Any]) -> Iterator[Problem]:
    if ESTIMATION in config:
        yield from EstimationPlan(config[ESTIMATION]).problems()
    sampler = config.get(SAMPLER)
    if sampler is not None:
        if "input" in sampler and "text" in sampler:
            yield Problem((SAMPLER, "text"), "cannot stand beside input. Give one of the two")
        if "input" not in sampler and "text" not in sampler and not sampler.get("start-text"):
            yield Problem((SAMPLER,), "has nothing to start from. Give input, text or start-text")
    selection = config.get(SELECTION)
    if selection is not None and selection.get("strategy") in COMMITTEE_STRATEGIES:
        members = len(selection.get("models", ())) or config["experiment"].get(
            "teacher-ensemble", 1
        )
        if members < SMALLEST_COMMITTEE:
            yield Problem(
                (SELECTION,),
                f"needs a committee of {SMALLEST_COMMITTEE} or more. Raise "
                "experiment.teacher-ensemble, or list models",
            )


def estimation_schema(folder: Path) -> dict[Any, Any]:
    path = location_in(folder)
    files = {key(name, about): path for name, about in estimation.ROW_FILE_OPTIONS.items()}
    files[key("archives", "MLQE-PE's `tar.gz` archives, in place of the files.")] = list_of(
        location_in(folder)
    )
    return {
        key("train", "The labelled, line-aligned files to train an estimator on."): files,
        key("dev", "Files to predict, and to score on if they have labels."): files,
        key("test", "A second such set."): files,
        key(
            "score-type",
            "`da`, direct assessment, is higher for better; `hter` is lower for better, from "
            "0 to 1.",
        ): values.choice(*estimation.SCORE_TYPES),
        key(
            "encoder",
            "A pretrained encoder, as a hub name or a folder. Default: a predictor is trained.",
        ): hub_name_or_folder(folder),
        key(
            "predictor", "The predictor, which learns from parallel text in an encoder's place."
        ): settings_of(estimation.PredictorSettings),
        key("training", "The estimator's training."): settings_of(estimation.EstimatorSettings),
        key(
            "folds",
            "Jackknifes with this many folds, so that each training row is predicted by a "
            "model that has not seen it.",
        ): values.integer(2),
        key("estimator", "A trained estimator's folder, in place of `train`."): local_path(folder),
        key(
            "threshold",
            "The probability from which a word is scored as bad.",
            default=estimation.DEFAULT_THRESHOLD,
        ): values.number(0, 1),
        **settings_of(estimation.QualityFilterSettings),
    }


@dataclass(frozen=True)
class EstimationPlan:
    """A kind's `when` names these properties, after `estimation.`."""

    section: Mapping[str, Any]

    @property
    def sets(self) -> list[str]:
        return [name for name in SETS if name in self.section]

    def is_labelled(self, name: str) -> bool:
        return not _LABEL_KEYS.isdisjoint(self.section[name])

    @property
    def folds(self) -> int:
        return self.section.get("folds", 0)

    @property
    def trains_one(self) -> bool:
        return "train" in self.section and not self.folds

    @property
    def trains_predictor(self) -> bool:
        return "train" in self.section and "encoder" not in self.section

    @property
    def filters(self) -> bool:
        return "min-quality" in self.section

    def problems(self) -> Iterator[Problem]:
        section = self.section
        if "estimator" in section:
            for name in filter(section.__contains__, _TRAINING_KEYS):
                message = "is for training an estimator, and one is given. Remove one of the two"
                yield Problem((ESTIMATION, name), message)
        elif "train" not in section:
            yield Problem((ESTIMATION,), "needs an estimator. Give `train` files, or `estimator`")
        elif not self.is_labelled("train"):
            yield Problem((ESTIMATION, "train"), "has no labels. Give scores, tags or post-edits")
        if "encoder" in section and section.get("predictor"):
            message = "is not applied, since the encoder takes its place. Remove one of the two"
            yield Problem((ESTIMATION, "predictor"), message)
        if self.folds > _MOST_FOLDS:
            yield Problem((ESTIMATION, "folds"), f"is over {_MOST_FOLDS}")
        for name in self.sets:
            files = section[name]
            if "archives" in files and len(files) > 1:
                yield Problem((ESTIMATION, name), "has archives and files. Give one of the two")
            elif not files.get("archives") and not all(key in files for key in TEXT_KEYS):
                yield Problem((ESTIMATION, name), "needs both source and translation")
