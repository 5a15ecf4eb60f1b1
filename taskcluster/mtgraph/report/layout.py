"""Place the nodes of a directed acyclic graph in layers, with few crossings and straight edges."""

import graphlib
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from statistics import fmean

_SWEEPS = 8


@dataclass(frozen=True)
class Place:
    layer: int
    # The node's middle, along its layer.
    offset: float


@dataclass(frozen=True)
class Layout:
    nodes: dict[str, Place]
    # Each edge, with a place in every layer from its start to its end.
    routes: list[list[Place]]
    layers: int
    breadth: float


def arrange(parents: Mapping[str, Set[str]], size: float, gap: float) -> Layout:
    """`size` is the room that a node takes along its layer. Implied edges are left out."""
    parents = _reduced(parents)
    layer_of: dict[Hashable, int] = dict(_layers(parents).items())
    chains: list[list[Hashable]] = []
    for child, own in parents.items():
        for parent in sorted(own):
            # Edges from one node share their way through the layers that they pass.
            passed = [(parent, n) for n in range(layer_of[parent] + 1, layer_of[child])]
            layer_of |= {bend: bend[1] for bend in passed}
            chains.append([parent, *passed, child])
    rows: list[list[Hashable]] = [[] for _ in range(max(layer_of.values(), default=-1) + 1)]
    for node, layer in layer_of.items():
        rows[layer].append(node)
    links = list(dict.fromkeys(pair for chain in chains for pair in itertools.pairwise(chain)))
    sizes = {node: size if node in parents else 0.0 for node in layer_of}
    offsets = _offsets(rows, links, sizes, gap)
    for parent in parents:
        bends = [(parent, n) for n in range(len(rows)) if (parent, n) in offsets]
        rooms = [_room(bend, rows[bend[1]], offsets, sizes, gap) for bend in bends]
        offsets |= zip(bends, _straightened(offsets[parent], rooms), strict=True)
    low = min((offsets[node] - sizes[node] / 2 for node in offsets), default=0)
    places = {node: Place(layer_of[node], offset - low) for node, offset in offsets.items()}
    return Layout(
        {node: places[node] for node in parents},
        [[places[node] for node in chain] for chain in chains],
        len(rows),
        max((place.offset + sizes[node] / 2 for node, place in places.items()), default=0),
    )


def in_one_column(parents: Mapping[str, Set[str]]) -> tuple[list[str], list[tuple[int, int, int]]]:
    """The nodes in order, and each edge's two rows and lane. Lane 0 leads straight to the next."""
    parents = _reduced(parents)
    order: dict[str, None] = {}

    def visit(node: str) -> None:  # Depth first, which keeps a chain's nodes together.
        if node not in order:
            for parent in sorted(parents[node], key=lambda other: (layers[other], other)):
                visit(parent)
            order[node] = None

    layers = _layers(parents)
    for node in sorted(parents, key=lambda node: (not parents[node], layers[node], node)):
        visit(node)
    rows = {node: row for row, node in enumerate(order)}
    edges, busy_until = [], dict[int, int]()
    for node, row in rows.items():
        ends = [rows[child] for child in order if node in parents[child]]
        lane = next(n for n in itertools.count(1) if busy_until.get(n, 0) <= row)
        if ends and ends[-1] > row + 1:
            busy_until[lane] = ends[-1]
        edges += [(row, end, lane if end > row + 1 else 0) for end in ends]
    return list(order), edges


def _reduced(parents: Mapping[str, Set[str]]) -> dict[str, set[str]]:
    ancestors: dict[str, set[str]] = {}
    direct = {}
    for node in graphlib.TopologicalSorter(parents).static_order():
        further = set[str]().union(*(ancestors[parent] for parent in parents[node]))
        direct[node], ancestors[node] = set(parents[node]) - further, further.union(parents[node])
    return {node: direct[node] for node in parents}


def _layers(parents: Mapping[str, Set[str]]) -> dict[str, int]:
    order = list(graphlib.TopologicalSorter(parents).static_order())
    layers = dict.fromkeys(parents, 0)
    for node in order:
        layers[node] = max((layers[parent] + 1 for parent in parents[node]), default=0)
    # A node that waits for nothing goes next to the first that needs it.
    for node in (node for node in order if not parents[node]):
        if children := [layers[child] for child in parents if node in parents[child]]:
            layers[node] = min(children) - 1
    return layers


def _offsets(
    rows: list[list[Hashable]],
    links: Sequence[tuple[Hashable, Hashable]],
    sizes: Mapping[Hashable, float],
    gap: float,
) -> dict[Hashable, float]:
    """Sweep down and up, moving each node towards its neighbours in the layer just done."""
    above: dict[Hashable, list[Hashable]] = {node: [] for node in sizes}
    below: dict[Hashable, list[Hashable]] = {node: [] for node in sizes}
    for start, end in links:
        above[end].append(start)
        below[start].append(end)
    offsets: dict[Hashable, float] = {}
    for row in rows:
        offsets |= _packed(row, dict.fromkeys(row, 0.0), sizes, gap)
    # First the order is found. Then both sides pull, and a last sweep down lines the chains up.
    for sweep in range(2 * _SWEEPS + 1):
        for row in reversed(rows) if sweep % 2 else rows:
            wanted = {}
            for node in row:
                near = (below if sweep % 2 else above)[node]
                if _SWEEPS <= sweep < 2 * _SWEEPS or not near:
                    near = above[node] + below[node]
                wanted[node] = fmean(offsets[other] for other in near or [node])
            if sweep < _SWEEPS:
                row.sort(key=wanted.__getitem__)
            offsets |= _packed(row, wanted, sizes, gap)
    return offsets


def _room(
    bend: Hashable,
    row: list[Hashable],
    offsets: Mapping[Hashable, float],
    sizes: Mapping[Hashable, float],
    gap: float,
) -> tuple[float, float]:
    """How far it can move between its neighbours."""
    place = row.index(bend)
    return (
        max((offsets[n] + sizes[n] / 2 + gap for n in row[:place]), default=-math.inf),
        min((offsets[n] - sizes[n] / 2 - gap for n in row[place + 1 :]), default=math.inf),
    )


def _straightened(start: float, rooms: Sequence[tuple[float, float]]) -> list[float]:
    """An offset in each room, which changes as seldom as can be."""
    offsets: list[float] = []
    while rest := rooms[len(offsets) :]:
        (low, high), count = rest[0], 1
        while count < len(rest) and max(low, rest[count][0]) <= min(high, rest[count][1]):
            low, high, count = max(low, rest[count][0]), min(high, rest[count][1]), count + 1
        start = min(high, max(low, start))
        offsets += [start] * count
    return offsets


def _packed(
    row: Sequence[Hashable],
    wanted: Mapping[Hashable, float],
    sizes: Mapping[Hashable, float],
    gap: float,
) -> dict[Hashable, float]:
    """The nearest offsets that keep the order and overlap nowhere: isotonic regression."""
    steps = ((sizes[a] + sizes[b]) / 2 + gap for a, b in itertools.pairwise(row))
    tight = list(itertools.accumulate(steps, initial=0.0))
    blocks: list[list[float]] = []
    for node, position in zip(row, tight, strict=True):
        blocks.append([wanted[node] - position])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    shifts = (fmean(block) for block in blocks for _ in block)
    return {node: at + shift for node, at, shift in zip(row, tight, shifts, strict=True)}
