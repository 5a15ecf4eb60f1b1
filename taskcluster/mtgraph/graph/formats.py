"""A graph as text."""

import json
from collections.abc import Callable

import msgspec
from taskgraph.taskgraph import TaskGraph


def ordered_labels(graph: TaskGraph) -> list[str]:
    """Dependencies first, and the same order every time."""
    depths: dict[str, int] = {}
    for label in graph.graph.visit_postorder():
        parents = graph.tasks[label].dependencies.values()
        depths[label] = 1 + max((depths[parent] for parent in parents), default=0)
    return sorted(depths, key=lambda label: (depths[label], label))


def _json(graph: TaskGraph) -> str:
    # Python's own indenting encoder takes ten times as long.
    return msgspec.json.format(json.dumps(graph.to_json(), sort_keys=True), indent=2)


def _mermaid(graph: TaskGraph) -> str:
    nodes = {label: f"t{number}" for number, label in enumerate(ordered_labels(graph))}
    lines = ["flowchart LR", *(f'    {node}["{label}"]' for label, node in nodes.items())]
    for label, node in nodes.items():
        parents = sorted(set(graph.tasks[label].dependencies.values()))
        lines += [f"    {nodes[parent]} --> {node}" for parent in parents]
    return "\n".join(lines)


FORMATS: dict[str, Callable[[TaskGraph], str]] = {
    "labels": lambda graph: "\n".join(ordered_labels(graph)),
    "json": _json,
    "mermaid": _mermaid,
}
