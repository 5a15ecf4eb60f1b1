"""A validated config."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mtgraph.config import datasets, schema
from mtgraph.config.datasets import Dataset
from mtgraph.config.locations import is_remote
from mtgraph.config.paths import ALL_STAGES
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.settings import METRICS


@dataclass(frozen=True)
class TrainingConfig:
    # Plain data with absolute paths, which is what the graph's parameters carry.
    data: dict[str, Any]

    @classmethod
    def from_mapping(cls, data: Any, folder: Path | None = None) -> Self:
        """Validate a config that no file holds. No variable in it expands."""
        try:
            return cls(schema.validate_config(data, (folder or Path()).absolute()))
        except schema.InvalidConfig as error:
            raise UsageError(f"Invalid training config: {error}") from None

    @property
    def experiment(self) -> dict[str, Any]:
        return self.data["experiment"]

    @property
    def src(self) -> str:
        return self.experiment["src"]

    @property
    def trg(self) -> str:
        return self.experiment["trg"]

    @property
    def best_metric(self) -> str:
        return self.experiment.get("best-model", METRICS[0])

    @property
    def ensemble_size(self) -> int:
        return self.experiment.get("teacher-ensemble", 1)

    @property
    def split_vocabulary(self) -> bool:
        return self.experiment.get("spm-vocab-split", False)

    @property
    def pretrained(self) -> dict[str, dict[str, Any]]:
        return self.experiment.get("pretrained-models", {})

    @property
    def target_stage(self) -> str:
        return self.data.get("target-stage", ALL_STAGES)

    def with_target(self, stage: str | None) -> Self:
        return self if stage is None else type(self)({**self.data, "target-stage": stage})

    def asks_for(self, kind: str) -> bool:
        """Whether the config mentions a training kind's model at all."""
        in_training = schema.MODEL_NAMES[kind] in self.data.get("training", {})
        return in_training or kind in self.pretrained or kind == self.target_stage

    def model_settings(self, section: str, kind: str) -> dict[str, Any]:
        return self.data.get(section, {}).get(schema.MODEL_NAMES[kind], {})

    def datasets(self, role: str) -> list[Dataset]:
        names = dict.fromkeys(self.data["datasets"].get(role, []))
        return [Dataset.from_name(name) for name in names]

    def local_inputs(self) -> list[str]:
        """The paths that it names, which only this machine's runners can read."""
        named = [dataset.location for dataset in self.dataset_slugs if not dataset.package]
        named += [location for entry in self.pretrained.values() for location in entry["urls"]]
        return [location for location in named if not is_remote(location)]

    @cached_property
    def dataset_slugs(self) -> dict[Dataset, str]:
        """Every dataset once, whatever roles it has."""
        return datasets.slugs(each for role in datasets.ROLES for each in self.datasets(role))
