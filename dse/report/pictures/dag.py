"""The program's DAG in layers. Like ops of a layer share a box, to keep large ones legible."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import mean

import networkx as nx
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle
from matplotlib.path import Path

from dse.core.structure import Op
from dse.findings.findings import Findings
from dse.report.pictures import canvas
from dse.report.pictures.canvas import Drawing

_TOP, _ROW, _BOX, _GAP, _WIDEST = 32, 50, 24, 18, 190  # Pixels.
_MOST_ABREAST, _MOST_LAYERS = 7, 100
_COLOURS = {"kernel or copy": "#9cc7ee", "host op": "#cdbdea", "MPI call": "#f5cf82"}
_Slot = tuple[int, str]  # A layer, and the box there or the one that an edge is on its way to.


def dag(findings: Findings) -> Drawing | None:
    structure, best = findings.record.header.structure, findings.best
    made = findings.record.trials[best.trial].schedule.choices if best else structure.complete()
    ops = structure.graph(structure.unsynced(made))
    if not ops:
        return None
    layers = list(nx.topological_generations(ops))
    # A box goes by the name of its first op.
    boxes, depth = {}, {}
    for row, layer in enumerate(layers[:_MOST_LAYERS]):
        for box in _boxes([ops.nodes[name]["op"] for name in layer]):
            boxes[box[0].name], depth[box[0].name] = box, row
    box_of = {op.name: name for name, box in boxes.items() for op in box}
    graph = nx.DiGraph((box_of[a], box_of[b]) for a, b in ops.subgraph(box_of).edges)
    # An edge gets a slot of its own in each layer that it crosses, so that it misses the boxes.
    routes = [
        [(depth[first], first), *((row, last) for row in range(depth[first] + 1, depth[last] + 1))]
        for first, last in sorted(nx.transitive_reduction(graph).edges)
    ]
    labels = {name: _label(box) for name, box in boxes.items()}
    widths = {(depth[name], name): canvas.text_width(text) + 16 for name, text in labels.items()}
    centres = _arrange(routes, widths)

    width = max(canvas.WIDTH, max(x + widths.get(slot, 0) / 2 + 2 for slot, x in centres.items()))
    figure = canvas.new_figure(_TOP + _ROW * max(depth.values()) + _BOX + 4, width)
    axes = canvas.pixel_axes(figure)
    for route in routes:
        ends = [(centres[s], _TOP + s[0] * _ROW + drop) for s in route for drop in (0, _BOX)]
        arrow = FancyArrowPatch(path=Path(ends[1:-1]), arrowstyle="-|>", mutation_scale=9)
        arrow.set(color=canvas.FAINT, linewidth=0.8)
        axes.add_artist(arrow)
    for (row, name), size in widths.items():
        x, y, colour = centres[row, name], _TOP + row * _ROW, _COLOURS[_role(boxes[name][0])]
        axes.add_artist(Rectangle((x - size / 2, y), size, _BOX, facecolor=colour))
        axes.text(x, y + 16, labels[name], ha="center")
    roles = {_role(box[0]) for box in boxes.values()}
    canvas.add_legend(figure, [Patch(color=c, label=r) for r, c in _COLOURS.items() if r in roles])

    caption = "An op must be complete before those that it points to start."
    if structure.observed:
        caption = "Arrows are orderings seen in every schedule; a partial table shows false ones."
    caption += " Arrows that others imply are left out."
    if len(boxes) < len(box_of):
        caption += " An arrow to or from a shared box may concern only some of its ops."
    if len(layers) > _MOST_LAYERS:
        caption += f" These are the first {_MOST_LAYERS} of {len(layers):,} layers."
    if any(decision.kind == "choice" for decision in structure.decisions):
        caption += f" The choices are {'those of the best schedule' if best else 'as written'}."
    return Drawing("The program's DAG", figure, caption)


def _boxes(layer: Sequence[Op]) -> list[list[Op]]:
    """Each op alone if there is room, else by group, else by kind."""
    sizes = Counter(op.group for op in layer if op.group)
    if len(layer) <= _MOST_ABREAST and max(sizes.values(), default=0) <= 2:
        return [[op] for op in layer]
    by_group, by_kind = defaultdict(list), defaultdict(list)
    for op in layer:
        by_group[op.group or op.name].append(op)
        by_kind[op.kind].append(op)
    return list(by_group.values() if len(by_group) <= _MOST_ABREAST else by_kind.values())


def _label(box: Sequence[Op]) -> str:
    first = box[0]
    if len(box) == 1:
        return canvas.fitted(first.name, _WIDEST)
    if first.group and all(op.group == first.group for op in box):
        return f"{canvas.fitted(first.group, _WIDEST)} × {len(box)}"
    return f"{canvas.fitted(first.name, _WIDEST)} and {len(box) - 1} more"


def _role(op: Op) -> str:
    if op.on_stream:
        return "kernel or copy"
    return "MPI call" if op.kind in ("post", "wait") else "host op"


def _arrange(
    routes: Sequence[Sequence[_Slot]], widths: Mapping[_Slot, float]
) -> dict[_Slot, float]:
    """The centre of each slot. Within a layer, slots move towards their neighbours."""
    neighbours = nx.Graph(pair for route in routes for pair in pairwise(route))
    neighbours.add_nodes_from(widths)
    layers = defaultdict(list)
    for slot in dict.fromkeys([*widths, *neighbours]):
        layers[slot[0]].append(slot)
    rows = list(layers.values())
    widest = max(sum(widths.get(slot, 0) + _GAP for slot in row) for row in rows)
    width = max(widest, min(1.5 * widest, canvas.WIDTH))
    centres: dict[_Slot, float] = {}

    def pull(slot: _Slot) -> float:
        placed = [centres[other] for other in neighbours[slot] if other in centres]
        return mean(placed) if placed else centres.get(slot, width)

    for row in (*rows, *rows[::-1], *rows):
        row.sort(key=pull)
        gap = (width - sum(widths.get(slot, 0) for slot in row)) / len(row)
        edge = 0.0
        for slot in row:
            centres[slot] = edge + (gap + widths.get(slot, 0)) / 2
            edge += gap + widths.get(slot, 0)
    return centres
