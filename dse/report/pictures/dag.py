"""The program's DAG in layers. Like ops of a layer share a box, to keep large ones legible."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise
from statistics import mean

import networkx as nx

from dse.core.structure import Op
from dse.findings.findings import Findings
from dse.report.pictures.svg import FULL, Figure, Svg, text_width
from dse.report.words import listing

_ROW, _BOX, _GAP, _WIDEST = 54, 26, 18, 210
_MOST_ABREAST = 7
_STYLES = {"kernel": "work", "copy": "work", "host": "hostwork", "post": "mpi", "wait": "mpi"}
_LEGEND = {"work": "kernel or copy", "hostwork": "host op", "mpi": "MPI call"}
_Box = tuple[Op, ...]


def dag(findings: Findings) -> Figure | None:
    structure, best = findings.record.header.structure, findings.best
    made = findings.record.trials[best.trial].schedule.choices if best else structure.complete()
    ops = structure.graph(made)
    if not ops:
        return None
    layers = [
        _boxes([ops.nodes[name]["op"] for name in layer])
        for layer in nx.topological_generations(ops)
    ]
    box_of = {op.name: box for layer in layers for box in layer for op in box}
    # A box goes by its first op's name, which is far quicker to hash.
    graph = nx.DiGraph((box_of[a][0].name, box_of[b][0].name) for a, b in ops.edges)
    depth = {box: row for row, layer in enumerate(layers) for box in layer}
    # An edge gets a slot of its own in each layer that it crosses, so that it misses the boxes.
    edges = [(box_of[a], box_of[b]) for a, b in sorted(nx.transitive_reduction(graph).edges)]
    routes: list[list[Hashable]] = []
    rows: list[list[Hashable]] = [list(layer) for layer in layers]
    for first, last in edges:
        crossed = range(depth[first] + 1, depth[last])
        for row in crossed:
            if (row, last) not in rows[row]:
                rows[row].append((row, last))
        routes.append([first, *((row, last) for row in crossed), last])
    widths = {box: min(text_width(_label(box)) + 20, _WIDEST) for box in depth}
    centres, width = _arrange(rows, routes, dict(widths.items()))

    svg = Svg(width, _ROW * (len(layers) - 1) + _BOX + 4, "The program's DAG")
    for (first, last), route in zip(edges, routes, strict=True):
        top = 2 + depth[first] * _ROW
        points = [
            (centres[slot], top + n * _ROW + drop)
            for n, slot in enumerate(route)
            for drop in (0, _BOX)
        ][1:-1]
        reason = ops.get_edge_data(first[0].name, last[0].name, {}).get("reason", "")
        svg.line(points, "edge arrow", reason)
    for box, row in depth.items():
        x, y = centres[box], 2 + row * _ROW
        frame = {"x": x - widths[box] / 2, "y": y, "width": widths[box], "height": _BOX, "rx": 4}
        svg.add("rect", f"bar {_STYLES[box[0].kind]}", listing([op.name for op in box]), **frame)
        svg.text(x, y + 17, _label(box), "middle", widths[box] - 10)
    caption = (
        "Arrows are orderings observed in every schedule; a partial table shows false ones."
        if structure.observed
        else "An op must be complete before those that it points to start."
    )
    caption += " Arrows that others imply are left out."
    if len(depth) < len(ops):
        caption += " An arrow to or from a shared box may concern only some of its ops."
    if any(decision.kind == "choice" for decision in structure.decisions):
        caption += f" The choices are {'those of the best schedule' if best else 'as written'}."
    used = {_STYLES[box[0].kind] for box in depth}
    legend = [pair for pair in _LEGEND.items() if pair[0] in used]
    return Figure("The program's DAG", [svg.markup()], legend, caption)


def _boxes(layer: list[Op]) -> list[_Box]:
    """Each op alone if there is room, else by group, else by kind."""
    for fields in (("name",), ("group", "name"), ("kind",)):
        boxes: dict[str, list[Op]] = defaultdict(list)
        for op in layer:
            boxes[next(filter(None, (getattr(op, field) for field in fields)))].append(op)
        crowded = fields == ("name",) and any(
            sum(op.group == other.group for other in layer) > 2 for op in layer if op.group
        )
        if len(boxes) <= _MOST_ABREAST and not crowded:
            break
    return [tuple(ops) for ops in boxes.values()]


def _label(box: _Box) -> str:
    if len(box) == 1:
        return box[0].name
    if box[0].group and all(op.group == box[0].group for op in box):
        return f"{box[0].group} × {len(box)}"
    return f"{box[0].name} and {len(box) - 1} more"


def _arrange(
    rows: list[list[Hashable]], routes: list[list[Hashable]], widths: dict[Hashable, float]
) -> tuple[dict[Hashable, float], float]:
    """The centre of each slot, and the picture's width. Slots move towards their neighbours."""
    neighbours = nx.Graph(pair for route in routes for pair in pairwise(route))
    widest = max(sum(widths.get(slot, 0) + _GAP for slot in row) for row in rows)
    width = max(widest, min(1.5 * widest, FULL))
    centres: dict[Hashable, float] = {}

    def pull(slot: Hashable) -> float:
        placed = [centres[other] for other in neighbours.adj.get(slot, ()) if other in centres]
        return mean(placed) if placed else centres.get(slot, width)

    for row in (*rows, *rows[::-1], *rows):
        row.sort(key=pull)
        share = (width - sum(widths.get(slot, 0) for slot in row)) / len(row)
        edge = 0.0
        for slot in row:
            centres[slot] = edge + (share + widths.get(slot, 0)) / 2
            edge += share + widths.get(slot, 0)
    return centres, width
