"""Times, sizes and progress as people read them, for the terminal and the report alike."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from mtgraph.runner.status import RunStatus, TaskStatus

METRIC_NAMES = {"bleu": "BLEU", "bleu-detok": "BLEU", "chrf": "chrF", "comet": "COMET"}
METRIC_NAMES["chrf++"] = "chrF++"
SIGNIFICANT = 0.05
_METRICS_SHOWN = 2
_LABELS_SHOWN = 4


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp).astimezone():%Y-%m-%d %H:%M %Z}"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.{int(count < 9.95 and unit != 'bytes')}f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def headline(run: RunStatus) -> str:
    elapsed = duration(run.seconds)
    if run.request.group and run.state in ("stopped", "killed"):
        return f"No longer followed after {elapsed}. The tasks go on at {run.request.group}"
    if run.state == "running":
        return f"Running for {elapsed}, as process {run.pid} on {run.host}."
    if run.state == "finished":
        return f"Finished {'its target ' * bool(run.request.remaining)}in {elapsed}."
    if run.state == "failed":
        return f"Failed after {elapsed}."
    return f"{run.state.capitalize()} after {elapsed}."


def what_remains(run: RunStatus) -> list[str]:
    """A sentence, and the command line that does the rest if the config is a file."""
    request, beyond = run.request, run.request.remaining
    unfinished = [label for label, task in run.tasks.items() if not task.done]
    if run.state == "running" or not (left := [*unfinished, *beyond]):
        return []
    more = f" and {len(left) - _LABELS_SHOWN} more" if left[_LABELS_SHOWN:] else ""
    sentence = f"Still to run: {', '.join(left[:_LABELS_SHOWN])}{more}."
    if any(label.startswith("train-") for label in left) and not run.summary.model:
        sentence = f"This run has made no model yet. {sentence}"
    command = request.command if unfinished else request.remaining_command
    return [f"{sentence} To go on:", command] if command else [sentence]


def tally(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def progress(task: TaskStatus) -> str:
    if not (course := task.training):
        return ""
    parts = [f"update {course.update:,}"]
    if not task.done and course.share is not None:
        parts[0] += f" ({course.share:.0%} of {course.settings.get('after', course.total)})"
    if cost := course.training.get("cost"):
        parts.append(f"cost {cost[max(cost)]:.3f}")
    known = [metric for metric in course.validation if metric in METRIC_NAMES]
    for metric in (known or list(course.validation))[:_METRICS_SHOWN]:
        curve = course.validation[metric]
        parts.append(
            f"{METRIC_NAMES.get(metric, metric)} {curve[max(curve)]:.{2 if known else 3}f}"
        )
    if task.state == "running" and course.seconds_left is not None:
        parts.append(f"about {duration(course.seconds_left)} left")
    return ", ".join(parts)


def score(metric: str, result: Mapping[str, Any]) -> str:
    """`result` is one system's entry for that metric in a comparison's record."""
    digits, ends = 4 if metric == "comet" else 2, result["interval"]
    margin = f" ±{(ends[1] - ends[0]) / 2:.{digits - 1}f}" if ends else ""
    return f"{result['score']:.{digits}f}{margin}"


def difference(metric: str, result: Mapping[str, Any]) -> str:
    if "difference" not in result:
        return ""
    test = f" p={result['p']:.3f}{'*' * is_significant(result)}" if result["p"] else ""
    return f"{result['difference']:+.{4 if metric == 'comet' else 2}f}{test}"


def is_significant(result: Mapping[str, Any]) -> bool:
    return (result.get("p") or 1) < SIGNIFICANT


def numbered_values(ranking: Mapping[str, Any]) -> dict[str, str]:
    """A sweep's names say what differs, but for marks such as `train=value2`. These are theirs."""
    values = dict[str, str]()
    # A name has one mark for each key, in the keys' alphabetical order.
    for place, (_, by_name) in enumerate(sorted(ranking["differences"].items())):
        values |= {name.split(",")[place]: value for name, value in by_name.items()}
    return {mark: value for mark, value in values.items() if mark.partition("=")[2] != value}


def legend(comparison: Mapping[str, Any]) -> str:
    baseline, metric = comparison["systems"][0], comparison.get("ranked-by")
    ranked = f"Ranked by {METRIC_NAMES[metric]} on the dev set. " if metric else ""
    return (
        f"{ranked}Each score has its 95% interval, and its difference from {baseline}. A star "
        f"marks p < {SIGNIFICANT} in a paired bootstrap."
    )
