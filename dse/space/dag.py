"""A program's DAG under one set of choices, in the form that walks need."""

from collections.abc import Sequence

import networkx as nx

from dse.core.schedule import Assignment
from dse.core.structure import Structure
from dse.space.base import END, Launch


class Dag:
    """Holds no edge that others imply. All is keyed by the ops' names, in the order written."""

    def __init__(self, structure: Structure, choices: Assignment) -> None:
        self.ops = {op.name: op for op in structure.active_ops(choices)}
        self.index = {name: position for position, name in enumerate(self.ops)}
        self.predecessors: dict[str, list[str]] = {name: [] for name in (*self.ops, END)}
        self.successors: dict[str, list[str]] = {name: [] for name in self.ops}
        graph = structure.graph(choices)
        # Bit sets, because networkx's transitive reduction takes seconds for 2,000 ops.
        below: dict[str, int] = {}
        for name in reversed(list(nx.topological_sort(graph))):
            indirect = 0
            for successor in graph.successors(name):
                indirect |= below[successor]
            below[name] = indirect
            for successor in graph.successors(name):
                if not indirect >> self.index[successor] & 1:
                    below[name] |= 1 << self.index[successor]
                    self.predecessors[successor].append(name)
                    self.successors[name].append(successor)
            if not below[name]:
                self.predecessors[END].append(name)
        self.descendant_counts = {name: bits.bit_count() for name, bits in below.items()}
        self._excluding = [op for op in self.ops.values() if op.excludes]

    def needs(self, launches: Sequence[Launch]) -> dict[str, list[str]]:
        """What each op waits for: its predecessors, and the earlier ops that it excludes."""
        if not self._excluding:
            return self.predecessors
        place = {name: position for position, (name, _) in enumerate(launches)}
        needs = dict(self.predecessors)
        for op in self._excluding:
            earlier = (name for name in op.excludes if place.get(name, len(place)) < place[op.name])
            needs[op.name] = [*needs[op.name], *earlier]
        return needs
