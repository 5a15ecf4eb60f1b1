"""Run a config for a benchmark, which ends if a task fails."""

from pathlib import Path

from mtgraph import api


def finished(config: dict, workdir: Path, base: Path | None = None) -> api.RunSummary:
    """The config's files are relative to `base`, or else to the work directory."""
    summary = api.run(api.TrainingConfig.from_mapping(config, base or workdir), workdir)
    if not summary.succeeded:
        raise SystemExit("\n".join(task.error for task in summary.tasks.values() if task.error))
    return summary


def print_scores(name: str, scores: dict) -> None:
    print(f"{name}: {scores['bleu']:.2f} BLEU, {scores['chrf']:.2f} chrF", flush=True)
