"""How many pairs a step kept, and why it dropped the others."""

from collections import Counter, defaultdict
from pathlib import Path

from mtgraph.pipeline.io.files import write_json
from mtgraph.pipeline.io.lines import repair
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.artifacts import STATISTICS

FORMAT = 1

_SAMPLES = 5
_SAMPLE_CHARACTERS = 300


class Statistics:
    def __init__(self, unit: str = "pairs") -> None:
        self.unit = unit
        self.kept = 0
        self.dropped = Counter[str]()
        self._samples = defaultdict[str, list[list[str]]](list)

    @property
    def total(self) -> int:
        return self.kept + self.dropped.total()

    def drop(self, reason: str, sides: tuple[str, ...]) -> None:
        self.dropped[reason] += 1
        if self.dropped[reason] <= _SAMPLES:
            self._samples[reason].append([repair(side[:_SAMPLE_CHARACTERS]) for side in sides])

    def describe(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common())
        kept = f"kept {self.kept:,} of {self.total:,} {self.unit}"
        return f"{kept} ({reasons})" if reasons else kept

    def warn_if_empty(self, subject: str) -> None:
        if not self.kept:
            log.warning(f"{subject} adds nothing to the corpus: {self.describe()}.")

    def publish(self, output: Path, subject: str) -> None:
        log.info(f"{subject}: {self.describe()}")
        dropped = {
            reason: {"count": count, "samples": self._samples[reason]}
            for reason, count in self.dropped.items()
        }
        record = {"format": FORMAT, "read": self.total, "kept": self.kept, "dropped": dropped}
        write_json(output / STATISTICS, record)
