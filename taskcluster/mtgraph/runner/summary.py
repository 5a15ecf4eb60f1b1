"""What a run came to, and summary.json."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from mtgraph.pipeline.io.files import write_json
from mtgraph.pipeline.spec.artifacts import COMET_FILE, COMPARISON_FILE, METRICS_FILE
from mtgraph.runner.jobs import Job
from mtgraph.runner.scheduler import State

FORMAT = 1
SUMMARY = "summary.json"
MODEL_LINK = "model"

# The run's model is the first of these that it made.
_MODEL_LABELS = (
    *("release-", "export-quantized-", "quantize-", "train-student-"),
    *("export-teacher-", "train-teacher-", "train-backwards-"),
)


@dataclass(frozen=True)
class TaskResult:
    kind: str
    state: State
    runs: int
    artifacts: Path
    error: str | None = None

    @property
    def done(self) -> bool:
        return self.state in ("ran", "cached")


@dataclass(frozen=True)
class RunSummary:
    tasks: dict[str, TaskResult]
    model: Path | None
    # Each finished evaluation's metrics.json, by label.
    evaluations: dict[str, dict[str, Any]]
    # Likewise each comparison.json.
    comparisons: dict[str, dict[str, Any]]
    # The ids of the models that are in the config's store, by task.
    stored: dict[str, str] = field(default_factory=dict)

    @property
    def succeeded(self) -> bool:
        return all(task.done for task in self.tasks.values())

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        return {
            label: {key: report[key] for key in ("bleu", "chrf", "comet") if key in report}
            for label, report in self.evaluations.items()
        }

    @classmethod
    def collect(
        cls, jobs: Sequence[Job], states: Mapping[str, State], errors: Mapping[str, str]
    ) -> Self:
        tasks = {}
        for job in jobs:
            runs, state = job.folder.run_count(), states[job.label]
            done = job.folder.completion() if state in ("ran", "cached") else None
            artifacts = job.folder.artifacts(done.run_id if done else max(0, runs - 1))
            tasks[job.label] = TaskResult(job.kind, state, runs, artifacts, errors.get(job.label))
        return cls.of(tasks)

    @classmethod
    def of(cls, tasks: dict[str, TaskResult]) -> Self:
        finished = {label: task for label, task in tasks.items() if task.done}
        models = (
            task.artifacts
            for start in _MODEL_LABELS
            for label, task in finished.items()
            if label.startswith(start)
        )

        def reports(kind: str, name: str) -> dict[str, dict[str, Any]]:
            paths = {label: t.artifacts / name for label, t in finished.items() if t.kind == kind}
            return {label: json.loads(path.read_bytes()) for label, path in paths.items()}

        evaluations = reports("evaluate", METRICS_FILE)
        for label, report in reports("comet", COMET_FILE).items():
            if evaluation := evaluations.get(label.replace("comet", "evaluate", 1)):
                evaluation["comet"] = report["comet"]
        return cls(tasks, next(models, None), evaluations, reports("compare", COMPARISON_FILE))

    def write(self, workdir: Path) -> None:
        tasks = {
            label: {
                "kind": task.kind,
                "state": task.state,
                "runs": task.runs,
                "artifacts": str(task.artifacts),
            }
            for label, task in self.tasks.items()
        }
        model = str(self.model) if self.model else None
        record = {"format": FORMAT, "model": model, "tasks": tasks, "scores": self.scores}
        write_json(workdir / SUMMARY, record | ({"stored": self.stored} if self.stored else {}))

    def link_model(self, workdir: Path, inputs: Sequence[str]) -> None:
        """Point `model` at the new model, unless the run read through that very link.

        Fine-tuning `work/model` would otherwise start from its own result the next time.
        """
        link = workdir / MODEL_LINK
        is_input = any(
            Path(path).parent.resolve() / Path(path).name == workdir.resolve() / MODEL_LINK
            for path in inputs
        )
        forwards = any(t.kind in ("train-teacher", "train-student") for t in self.tasks.values())
        if self.model and self.succeeded and forwards and not is_input:
            # Only a convenience: the name may be taken by a folder of the user's own.
            with contextlib.suppress(OSError):
                if link.is_symlink():
                    link.unlink()
                link.symlink_to(self.model.relative_to(workdir))
