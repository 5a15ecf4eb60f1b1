"""What a run prints at its end: scores, sample translations and the model's path."""

import shlex
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mtgraph.runner.summary import RunSummary


def print_closing(summary: RunSummary, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    counts = Counter(task.state for task in summary.tasks.values())
    tally = ", ".join(f"{count} {state}" for state, count in counts.items())
    say(f"\nTasks: {tally or 'the target holds none'}")
    if summary.evaluations:
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column("Evaluation", overflow="fold")
        for title in ("Lines", "BLEU", "chrF"):
            table.add_column(title, justify="right", no_wrap=True)
        for label, report in summary.evaluations.items():
            scores = (f"{report[metric]:.2f}" for metric in ("bleu", "chrf"))
            table.add_row(Text(label), f"{report['lines']:,}", *scores)
        console.print(table)
        label = min(summary.evaluations, key=lambda label: not label.startswith("evaluate-teacher"))
        say(f"Sample translations from {label}:")
        for sample in summary.evaluations[label]["samples"]:
            say(f"\n  source       {sample['source']}")
            say(f"  translation  {sample['translation']}", "bold")
            say(f"  reference    {sample['reference']}", "dim")
    if summary.model:
        say(f"\nModel: {summary.model}", "bold")
        say(f"Try it: mtgraph translate {shlex.quote(str(summary.model))} < source.txt")
