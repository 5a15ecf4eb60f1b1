"""What the commands show of runs. Text from logs and corpora is never taken for markup."""

import contextlib
import logging
import os
import re
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, cast

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from mtgraph.contract import events
from mtgraph.contract.tasks import RANKING
from mtgraph.report import wording
from mtgraph.runner.jobs import Job, Outcome
from mtgraph.runner.reasons import Explanation
from mtgraph.runner.scheduler import Observer
from mtgraph.runner.status import RunStatus
from mtgraph.runner.summary import RunSummary
from mtgraph.runner.tidying import ALL_MODELS, Cleaning
from mtgraph.runner.transcript import EventReader, Failure

# Without a terminal there is no live table, so a long task repeats its last line this often.
_PLAIN_INTERVAL_SECONDS = 30
_REASONS_AT_START = 3
_INDENT = " " * 8
_METRICS = {"bleu": "BLEU", "chrf": "chrF"}
_STYLES = {
    **dict.fromkeys(("ran", "finished", "done"), "green"),
    **dict.fromkeys(("running", "would run"), "bold cyan"),
    **dict.fromkeys(("failed", "killed"), "bold red"),
    **dict.fromkeys(("stopped", "blocked", "may run", "warning", "again"), "yellow"),
    "started": "",
}
# A folder of catalogs can change in hundreds of files at once.
_REASONS_SHOWN = 20
_WIDEST_TABLE = 200
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

log = logging.getLogger(__name__)


def printable(text: str) -> str:
    """Logs quote corpora, whose control characters a terminal would obey."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _say(console: Console, text: str, word: str = "", width: int = 0) -> None:
    line = Text.assemble((word.ljust(width), _STYLES.get(word, "dim")), printable(text))
    console.print(line, soft_wrap=True)


@dataclass
class _Running:
    job: Job
    run_id: int
    started: float = field(default_factory=time.monotonic)
    shown: float = field(default_factory=time.monotonic)
    last_line: str = ""
    has_figures: bool = False

    def __post_init__(self) -> None:
        self._reader = EventReader(self.job.folder.run(self.run_id))
        if attempt := self.job.folder.attempt(self.run_id):  # On Taskcluster, perhaps days ago.
            self.started -= max(0, time.time() - attempt.started)

    def new_events(self) -> Iterator[events.Event]:
        yield from self._reader.new_events()
        # Dask starts the next run by itself when a worker dies.
        while (following := self.job.folder.run(self.run_id + 1)).is_dir():
            self.run_id, self._reader = self.run_id + 1, EventReader(following)
            self.has_figures = False
            yield from self._reader.new_events()

    @property
    def elapsed(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self.started), 60)
        return f"{minutes}:{seconds:02}"


class _LastingStream:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


def _lasting(console: Console) -> Console:
    """One that falls silent when its terminal or pipe closes: a run must outlive both."""
    console.file = cast("IO[str]", _LastingStream(console.file))
    return console


class _Display(Observer):
    def __init__(self, console: Console) -> None:
        self._console = _lasting(console)
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._running: dict[str, _Running] = {}
        self._next_run: dict[str, int] = {}
        self._reasons: dict[str, tuple[str, ...]] = {}
        self._done = self._total = 0
        self._failures: list[Failure] = []
        self._failure_in_view = False

    def close(self) -> None:
        self._live.stop()
        if len(self._failures) > 1 or not self._failure_in_view:
            for failure in self._failures:
                again = f"; to run just this task again:\n{_INDENT}  {failure.command}"
                self._say("failed", failure.label + (again if failure.command else ""))

    def planned(self, jobs: Sequence[Job]) -> None:
        self._total = len(jobs)
        self._next_run = {job.label: job.folder.run_count() for job in jobs}
        self._reasons = {job.label: job.reasons for job in jobs}
        if self._console.is_terminal:
            self._live.start()

    def started(self, job: Job) -> None:
        self._running[job.label] = _Running(job, self._next_run[job.label])
        if reasons := self._reasons.pop(job.label, ()):
            shown, more = reasons[:_REASONS_AT_START], len(reasons) - _REASONS_AT_START
            rest = f"; and {more} more" if more > 0 else ""
            self._say("started", f"{job.label}: {'; '.join(shown)}{rest}")
        elif not self._console.is_terminal:
            self._say("started", job.label)

    def ended(self, job: Job, outcome: Outcome) -> None:
        running = self._running.pop(job.label, None)
        if running:
            self._follow(running)
        self._next_run[job.label] = runs = job.folder.run_count()
        self._done += outcome.status in ("completed", "cached")
        if outcome.status == "completed" and running:
            self._say("done", f"{job.label} in {running.elapsed}")
        elif outcome.status == "transient":
            self._say("again", f"{job.label}: {outcome.message}")
        elif outcome.disk_is_full:  # The run's own error says what to do, once.
            self._say("failed", f"{job.label}: {outcome.message}")
        elif outcome.status == "failed":
            # It may have failed before a run began, and an older log would mislead.
            run_id = max(runs - 1, running.run_id if running else 0)
            failure = Failure.of(job.label, outcome.message, job.folder.run(run_id), job.command)
            lines = [f"{job.label}: {failure.message}", *failure.details()]
            self._say("failed", f"\n{_INDENT}".join(lines))
            self._failures.append(failure)
            self._failure_in_view = True
        else:
            self._say("done" if outcome.status == "completed" else outcome.status, job.label)
        is_unheard = outcome.status == "cached" or (outcome.status == "completed" and not running)
        if is_unheard and (done := job.folder.recorded_completion()):
            for message in job.folder.warnings(done.run_id):
                self._say("warning", f"{job.label}: {message}")

    def stopping(self) -> None:
        self._say("", "Stopping once the running tasks have saved; Ctrl-C again stops at once.")

    def tick(self) -> None:
        table = Table.grid(padding=(0, 2))
        for _ in range(3):
            table.add_column(no_wrap=True)
        for label, running in self._running.items():
            self._follow(running)
            room = max(0, self._console.width - max(map(len, self._running)) - 10)
            table.add_row(Text(label, "bold"), running.elapsed, Text(running.last_line[:room]))
            overdue = time.monotonic() - running.shown > _PLAIN_INTERVAL_SECONDS
            if overdue and running.last_line and not self._console.is_terminal:
                running.shown = time.monotonic()
                self._say("", f"{label}: {running.last_line}")
        table.add_row(Text(f"{self._done} of {self._total} tasks done", "dim"))
        self._live.update(table, refresh=self._console.is_terminal)

    def _follow(self, running: _Running) -> None:
        for event in running.new_events():
            match event:
                case events.Warned():
                    self._say("warning", f"{running.job.label}: {event.message}")
                case events.Resumed():
                    self._say("", f"{running.job.label}: {event.message}")
                case events.Detail():
                    pass
                # Such as a saved checkpoint, which would hide the last word on progress.
                case events.Note() if running.has_figures:
                    pass
                case _:
                    running.has_figures |= isinstance(event, events.Trained)
                    running.last_line = printable(event.mark + event.message.partition("\n")[0])

    def _say(self, word: str, message: str) -> None:
        self._failure_in_view = False
        _say(self._console, message, word, len(_INDENT))


@contextlib.contextmanager
def shown_progress() -> Iterator[Observer]:
    """An observer that shows a run's progress and failures on standard error."""
    try:
        with contextlib.closing(_Display(Console(stderr=True))) as display:
            yield display
    except KeyboardInterrupt:
        log.info("Stopped. The same command goes on from here.")
        raise


def _tally(states: Iterable[str]) -> str:
    return wording.tally(Counter(states)) or "the target holds none"


def _table(subject: str, *figures: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(subject, overflow="fold")
    for title in figures:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _score_table(summary: RunSummary) -> Table:
    with_comet = any("comet" in report for report in summary.evaluations.values())
    with_costs = any("bytes" in report for report in summary.evaluations.values())
    has_others = len(summary.model_evaluations) < len(summary.evaluations)
    table = _table(
        "Evaluation",
        "Lines",
        *_METRICS.values(),
        *["COMET"] * with_comet,
        *["Size", "Lines/s"] * with_costs,
    )
    for label, report in summary.evaluations.items():
        cells = []
        for metric in _METRICS:
            ends = report["intervals"][metric]
            margin = f" ±{(ends[1] - ends[0]) / 2:.1f}" if ends else ""
            cells.append(f"{report[metric]:.2f}{margin}")
        cells += [f"{report['comet']:.4f}"] if "comet" in report else []
        if "bytes" in report:
            cells += [wording.size(report["bytes"]), str(report.get("lines-per-second", ""))]
        is_marked = has_others and label in summary.model_evaluations
        table.add_row(Text(label + " *" * is_marked), f"{report['lines']:,}", *cells)
        if is_marked:
            table.caption, table.caption_justify = "  * the model that this run delivers", "left"
    return table


def _differences(summary: RunSummary) -> Table:
    table = _table("Difference", *_METRICS.values())
    for label, report in summary.comparisons.items():
        table.add_row(Text(label, "bold"))
        for pair in report["pairs"]:
            cells = (
                f"{each['difference']:+.2f}" + (f", p={each['p']:.3f}" if each["p"] else "")
                for each in map(pair.get, _METRICS)
            )
            table.add_row(Text(f"  {pair['system']} against {pair['baseline']}"), *cells)
    return table


def _comparison_table(comparison: Mapping[str, Any]) -> Table:
    first = comparison["systems"][0]
    metrics = [*dict.fromkeys(m for test in comparison["sets"] for m in test["scores"][first])]
    table = _table("System")
    table.pad_edge, table.collapse_padding = False, True
    for metric in metrics:
        table.add_column(wording.METRIC_NAMES[metric], justify="right", overflow="fold")
        table.add_column(overflow="fold")
    for test in comparison["sets"]:
        table.add_row(Text(printable(f"{test['name']}, {test['lines']:,} lines"), "bold"))
        for system, scores in test["scores"].items():
            cells: list[str | Text] = []
            for metric, result in scores.items():
                tone = "green" if result.get("difference", 0) > 0 else "red"
                style = tone if wording.is_significant(result) else "dim"
                cells += [
                    wording.score(metric, result),
                    Text(wording.difference(metric, result), style),
                ]
            table.add_row(Text(printable(f"  {system}")), *cells)
    return table


def print_comparison(comparison: Mapping[str, Any], console: Console | None = None) -> None:
    console = console or Console()
    # A file or a pipe has no width to keep to.
    whole = console if console.is_terminal else Console(file=console.file, width=_WIDEST_TABLE)
    whole.print(_comparison_table(comparison))
    _say(console, wording.legend(comparison))
    if "best" in comparison:
        for mark, value in wording.numbered_values(comparison).items():
            _say(console, f"  {mark} is {value}")
    elif rows := comparison["differences"]:
        systems = [name for name in comparison["systems"] if any(name in r for r in rows.values())]
        table = _table("What differs")
        for name in systems:
            table.add_column(Text(printable(name)), overflow="fold")
        for key, values in rows.items():
            cells = (key, *(values.get(name, "unknown") for name in systems))
            table.add_row(*(Text(printable(cell)) for cell in cells))
        whole.print(table)


def _print_scores(summary: RunSummary, console: Console) -> None:
    if summary.ranking:
        print_comparison(summary.ranking, console)
    elif summary.evaluations:
        console.print(_score_table(summary))


def print_closing(summary: RunSummary) -> None:
    """What a run prints at its end: scores, sample translations and the model's path."""
    console = _lasting(Console())

    def say(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    say(f"\nTasks: {_tally(task.state for task in summary.tasks.values())}")
    if summary.warnings:
        say(f"Warnings: {len(summary.warnings)}, above and in summary.json", "yellow")
    _print_scores(summary, console)
    if summary.evaluations:
        if summary.comparisons and not summary.ranking:
            console.print(_differences(summary))
        label = next(iter(summary.model_evaluations or summary.evaluations))
        say(f"Sample translations from {label}:")
        for sample in summary.evaluations[label]["samples"]:
            say(f"\n  source       {sample['source']}")
            say(f"  translation  {sample['translation']}", "bold")
            say(f"  reference    {sample['reference']}", "dim")
    if any(task.role == RANKING and not task.done for task in summary.tasks.values()):
        say(
            "\nThe sweep is ranked once every variant has finished. If a value cannot train, take "
            "it out of `sweep` and run again: the other variants stay cached.",
            "yellow",
        )
    if summary.stored:
        say("\nIn the store:")
        for label, model in summary.stored.items():
            say(f"  {model}  from {label}")
    if summary.bundle:
        say(f"\nFirefox bundle: {summary.bundle}", "bold")
    if summary.model:
        say(f"\nModel: {summary.model}", "bold")
        say(f"Try it: mtgraph translate {shlex.quote(str(summary.model))} < source.txt")


def print_explanations(explained: Mapping[str, Explanation]) -> None:
    console = Console()
    for label, each in explained.items():
        _say(console, label, each.state, 11)
        for reason in each.reasons[:_REASONS_SHOWN]:
            _say(console, reason, width=13)
        if more := each.reasons[_REASONS_SHOWN:]:
            _say(console, f"and {len(more)} more", width=13)
    new = sum(each == Explanation("would run") for each in explained.values())
    rest = " Those without a reason are new to this work directory." if new else ""
    log.info(f"Tasks: {_tally(each.state for each in explained.values())}.{rest}")


def print_status(run: RunStatus) -> None:
    console = Console()
    console.print(Text(wording.headline(run), _STYLES[run.state]), soft_wrap=True)
    _say(console, f"Started {wording.moment(run.started)} from {run.request.config or 'Python'}")
    if run.other_live_runs:
        _say(console, f"Earlier runs that are live here too: {run.other_live_runs}")
    for line in wording.what_remains(run):
        _say(console, line)
    for label, message in run.summary.warnings:
        _say(console, f"{label}: {message}" if label else message, "warning", 9)
    console.print()
    width = max(map(len, run.tasks), default=0)
    for label, task in run.tasks.items():
        notes = filter(None, (f"{task.runs} runs" * (task.runs > 1), wording.progress(task)))
        line = f"{label:{width}}  {wording.duration(task.seconds):>11}  {'; '.join(notes)}"
        _say(console, line.rstrip(), task.state, 9)
    _say(console, f"\nTasks: {wording.tally(run.counts) or 'no tasks'}")
    _print_scores(run.summary, console)
    for failure in filter(None, (task.failure for task in run.tasks.values())):
        console.print()
        _say(console, f"{failure.label}: {failure.message}", "failed", 9)
        for line in failure.details():
            _say(console, line, width=9)
    if run.error:
        _say(console, f"\nerror: {run.error}")
    if run.summary.model:
        _say(console, f"Model: {run.summary.model}")


def print_cleaning(cleaning: Cleaning) -> None:
    console, would = Console(), "would " * cleaning.dry_run
    width = len(f"{would}remove ")
    for entry in cleaning.removals:
        what = f"{wording.size(entry.size):>9}  {entry.folder.name}  {entry.label or ''}"
        _say(console, what.rstrip(), would + ("remove" if entry.whole else "trim"), width)
    for path, reason in cleaning.kept.items():
        _say(console, f"{path}: {reason}", "keep", width)
    for path, label in cleaning.models.items():
        _say(console, f"{path.name}  {label or ''}: a trained model", "keep", width)
    if cleaning.models:
        advice = f"To delete those models too, add --models with their names, or `{ALL_MODELS}`."
        _say(console, advice)
    verb = "Would free" if cleaning.dry_run else "Freed"
    _say(console, f"{verb} {wording.size(cleaning.size)}.")
