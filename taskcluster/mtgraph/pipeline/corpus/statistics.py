"""How many pairs a step kept, and why it dropped the others."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Self

from mtgraph.contract.artifacts import STATISTICS
from mtgraph.pipeline.io.files import write_json
from mtgraph.pipeline.io.lines import repair
from mtgraph.pipeline.io.logs import log

FORMAT = 1

_SAMPLES = 5
_SAMPLE_CHARACTERS = 300
_DETAILS = 5


class Statistics:
    def __init__(self, unit: str = "pairs") -> None:
        self.unit = unit
        self.kept = 0
        self.dropped = Counter[str]()
        self._samples = defaultdict[str, list[list[str]]](list)
        self._details = defaultdict[str, Counter[str]](Counter)
        self._notes = defaultdict[str, list[str]](list)

    @property
    def total(self) -> int:
        return self.kept + self.dropped.total()

    def side(self, index: int) -> str:
        """What a detail calls one side of a row."""
        return "the line" if self.unit == "lines" else ("the source", "the target")[index]

    def drop(self, reason: str, sides: tuple[str, ...], detail: str = "") -> None:
        """`detail` says which side failed and how, in one of a few wordings: they are counted."""
        self.dropped[reason] += 1
        if detail:
            self._details[reason][detail] += 1
        if self.dropped[reason] <= _SAMPLES:
            self._samples[reason].append([repair(side[:_SAMPLE_CHARACTERS]) for side in sides])
            self._notes[reason].append(detail)

    def add(self, later: Self) -> None:
        self.kept += later.kept
        self.dropped += later.dropped
        for reason in later.dropped:
            self._samples[reason] = (self._samples[reason] + later._samples[reason])[:_SAMPLES]
            self._notes[reason] = (self._notes[reason] + later._notes[reason])[:_SAMPLES]
        for reason, details in later._details.items():
            self._details[reason] += details

    def commonest_sample(self) -> list[str]:
        return self._samples[self.dropped.most_common(1)[0][0]][0]

    def describe(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common())
        kept = f"kept {self.kept:,} of {self.total:,} {self.unit}"
        return f"{kept} ({reasons})" if reasons else kept

    def warn_if_empty(self, subject: str) -> None:
        if not self.kept:
            log.warning(f"{subject} adds nothing to the corpus: {self.describe()}.")

    def publish(self, output: Path, subject: str) -> None:
        log.info(f"{subject}: {self.describe()}")
        dropped: dict[str, dict[str, Any]] = {
            reason: {"count": count, "samples": self._samples[reason]}
            # The order in which reasons turn up depends on how far workers read ahead.
            for reason, count in sorted(self.dropped.items())
        }
        for reason, details in self._details.items():
            dropped[reason]["details"] = dict(details.most_common(_DETAILS))
            dropped[reason]["sample-details"] = self._notes[reason]
        record = {"format": FORMAT, "read": self.total, "kept": self.kept, "dropped": dropped}
        write_json(output / STATISTICS, record)
