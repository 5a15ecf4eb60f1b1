"""Dataset names: an importer, an underscore, and what to import."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mtgraph.config import locations
from mtgraph.config.document import FromEnvironment
from mtgraph.pipeline.spec.errors import suggest

IMPORTERS = ("file", "url", "gettext")
ROLES = ("train", "devtest", "test")
HELD_OUT = "held-out"

_LANGUAGE = "[LANG]"
_PACKAGE_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_LONGEST_SLUG = 40


@dataclass(frozen=True)
class Dataset:
    importer: str
    location: str

    @property
    def name(self) -> str:
        return f"{self.importer}_{self.location}"

    @property
    def package(self) -> str | None:
        is_package = self.importer == "gettext" and not Path(self.location).is_absolute()
        return self.location if is_package else None

    def side(self, language: str) -> str:
        return self.location.replace(_LANGUAGE, language)

    @classmethod
    def from_name(cls, name: str) -> Self:
        """For a name in a validated config."""
        return cls(*name.split("_", 1))

    @classmethod
    def parse(cls, name: str, folder: Path, language: str) -> Self:
        """Paths come out absolute. `language` is one that the dataset has a side in."""
        importer, _, location = name.partition("_")
        if importer not in IMPORTERS or not location:
            if location and importer.replace("-", "").isalpha():
                raise ValueError(f"unknown importer '{importer}'. {suggest(importer, IMPORTERS)}")
            raise ValueError(
                f"'{name}' does not start with an importer. Write file_PATH, url_ADDRESS or "
                "gettext_PACKAGE, as in file_data/train.[LANG].gz"
            )
        if importer == "gettext":
            if locations.is_remote(location):
                raise ValueError("gettext_ reads a folder or an installed package, not an address")
            if _PACKAGE_NAME.fullmatch(location) and not (folder / location).is_dir():
                return cls(importer, location)
        elif _LANGUAGE not in location:
            raise ValueError(
                f"'{name}' has no {_LANGUAGE}. Put it where the two files' names differ, "
                f"as in {importer}_data/train.{_LANGUAGE}.gz"
            )
        resolved = locations.resolve(
            location,
            folder,
            from_environment=isinstance(name, FromEnvironment),
            exists=lambda path: Path(cls(importer, path).side(language)).exists(),
        )
        return cls(importer, resolved)


def slugs(datasets: Iterable[Dataset]) -> dict[Dataset, str]:
    """Short, distinct names for labels. A hash is added only where one is needed."""
    plain = {dataset: _plain_slug(dataset) for dataset in datasets}
    uses = Counter([HELD_OUT, *(slug.lower() for slug in plain.values())])

    def distinct(dataset: Dataset, slug: str) -> str:
        if slug and len(slug) <= _LONGEST_SLUG and uses[slug.lower()] == 1:
            return slug
        mark = hashlib.sha256(dataset.name.encode(errors="replace")).hexdigest()[:8]
        return f"{slug[:_LONGEST_SLUG].rstrip('-') or dataset.importer}-{mark}"

    return {dataset: distinct(dataset, slug) for dataset, slug in plain.items()}


def _plain_slug(dataset: Dataset) -> str:
    location = dataset.location
    if locations.is_remote(location):
        location = location.partition("?")[0]
    last = location.rstrip("/").rpartition("/")[2].replace(_LANGUAGE, "")
    last = re.sub(r"(\.+(gz|zst|xz|bz2|txt))+$", "", last)
    return re.sub(r"[^A-Za-z0-9_]+", "-", last).strip("-_")
