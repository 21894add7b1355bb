"""The ops and orderings of a program, as far as its recorded schedules show them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import networkx as nx

from dse.core.schedule import Schedule
from dse.core.structure import Edge, Op, Structure


def observed_structure(name: str, schedules: Collection[Schedule]) -> Structure:
    """The structure of schedules that all run the same ops. Their order plays no part."""
    positions: Counter[str] = Counter()
    for schedule in schedules:
        for position, op in enumerate(schedule.order):
            positions[op] += position
    # By mean position, which respects every edge and owes nothing to names, ties apart.
    names = sorted(positions, key=lambda op: (positions[op], op))
    bits = {op: 1 << index for index, op in enumerate(names)}
    always_complete = dict.fromkeys(names, -1)
    for schedule in schedules:
        for op, complete in complete_at_start(schedule, bits):
            always_complete[op] &= complete

    graph = nx.DiGraph([(a, b) for a in names for b in names if always_complete[b] & bits[a]])
    edges = sorted(nx.transitive_reduction(graph).edges, key=lambda e: (bits[e[0]], bits[e[1]]))
    kernels = {step.op for step in next(iter(schedules)).steps if step.stream is not None}
    return Structure(
        name,
        tuple(Op(op, "kernel" if op in kernels else "host") for op in names),
        tuple(Edge(before, after, "observed") for before, after in edges),
        observed=True,
    )


def complete_at_start(schedule: Schedule, marks: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each op, with the marks of those that are sure to be complete when it starts, joined by |."""
    lanes: dict[int | None, Any] = {None: False}  # The host is the lane None.
    events: dict[int | None, Any] = {}
    for kind, op, stream, event in schedule.steps:
        complete = lanes[None] | lanes.get(stream, False)
        if op is not None:
            yield op, complete
            lanes[stream] = complete | marks.get(op, False)
        elif kind == "record":
            events[event] = complete
        else:
            lanes[stream] = complete | events.get(event, False)
