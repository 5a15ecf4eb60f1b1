"""What a run prints at its end: scores, sample translations and the model's path."""

import shlex
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mtgraph.runner.summary import RunSummary

# Samples come from the first of these that was evaluated.
_SAMPLED = ("evaluate-quantized", "evaluate-student", "evaluate-teacher")
_METRICS = {"bleu": "BLEU", "chrf": "chrF"}


def _table(subject: str, *figures: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(subject, overflow="fold")
    for title in figures:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def score_table(summary: RunSummary) -> Table:
    with_comet = any("comet" in report for report in summary.evaluations.values())
    table = _table("Evaluation", "Lines", *_METRICS.values(), *["COMET"] * with_comet)
    for label, report in summary.evaluations.items():
        cells = []
        for metric in _METRICS:
            low, high = report["intervals"][metric]
            cells.append(f"{report[metric]:.2f} ±{(high - low) / 2:.1f}")
        cells += [f"{report['comet']:.4f}"] if "comet" in report else []
        table.add_row(Text(label), f"{report['lines']:,}", *cells)
    return table


def _differences(summary: RunSummary) -> Table:
    table = _table("Difference", *_METRICS.values())
    for label, report in summary.comparisons.items():
        table.add_row(Text(label, "bold"))
        for pair in report["pairs"]:
            cells = (f"{pair[m]['difference']:+.2f}, p={pair[m]['p']:.3f}" for m in _METRICS)
            table.add_row(Text(f"  {pair['system']} against {pair['baseline']}"), *cells)
    return table


def print_closing(summary: RunSummary, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    counts = Counter(task.state for task in summary.tasks.values())
    tally = ", ".join(f"{count} {state}" for state, count in counts.items())
    say(f"\nTasks: {tally or 'the target holds none'}")
    if summary.evaluations:
        console.print(score_table(summary))
        if summary.comparisons:
            console.print(_differences(summary))
        label = min(
            summary.evaluations,
            key=lambda label: [not label.startswith(start) for start in _SAMPLED],
        )
        say(f"Sample translations from {label}:")
        for sample in summary.evaluations[label]["samples"]:
            say(f"\n  source       {sample['source']}")
            say(f"  translation  {sample['translation']}", "bold")
            say(f"  reference    {sample['reference']}", "dim")
    if summary.stored:
        say("\nIn the store:")
        for label, model in summary.stored.items():
            say(f"  {model}  from {label}")
    if summary.model:
        say(f"\nModel: {summary.model}", "bold")
        say(f"Try it: mtgraph translate {shlex.quote(str(summary.model))} < source.txt")
