"""The serial orders that a DAG allows. Ops are numbered as written, and sets of them are bits."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import networkx as nx

from dse.core.schedule import Assignment
from dse.core.structure import Structure

Order = Sequence[int]


class Orders:
    def __init__(self, structure: Structure, choices: Assignment) -> None:
        graph = structure.graph(choices)
        lines = {name: line for line, name in enumerate(graph)}
        self.ops = [
            graph.nodes[name]["op"]
            for name in nx.lexicographical_topological_sort(graph, lines.get)
        ]
        self.written = range(len(self.ops))
        numbers = {op.name: number for number, op in enumerate(self.ops)}
        self._graph = nx.relabel_nodes(graph, numbers)
        self._parents = [list(self._graph.pred[op]) for op in self.written]
        self._ancestors = [0] * len(self.ops)
        for op, parents in enumerate(self._parents):
            for parent in parents:
                self._ancestors[op] |= self._ancestors[parent] | 1 << parent

    def are_free(self, first: int, second: int) -> bool:
        """Whether the DAG lets the two run in either order."""
        earlier, later = sorted((first, second))
        return earlier != later and not self._ancestors[later] >> earlier & 1

    def may_overlap(self, first: int, second: int) -> bool:
        """Whether some schedule has the two at work at the same time."""
        one, other = self.ops[first], self.ops[second]
        take_turns = (
            one.kind == other.kind == "host"
            or other.name in one.excludes
            or (one.pin is not None and one.pin == other.pin)
        )
        return self.are_free(first, second) and not take_turns

    def reversals(self) -> Iterator[Order]:
        """A few orders, one of which has each free pair the other way round."""
        to_pass = [~self._ancestors[op] & ((1 << op) - 1) for op in self.written]
        haste = list(self.written)  # This reverses all of a DAG that is made of forks and joins.
        while any(to_pass):
            order = self._hurrying(haste)
            yield order
            done = 0
            for op in order:
                to_pass[op] &= done
                done |= 1 << op
            # A chain that runs as soon as it can passes all that it may. The neediest goes next.
            for op, parents in enumerate(self._parents):
                haste[op] = to_pass[op].bit_count() + max((haste[p] for p in parents), default=0)

    def interleaved(self) -> Order:
        """Level by level, so that free ops come between an op and those that follow from it."""
        return [op for level in nx.topological_generations(self._graph) for op in sorted(level)]

    def _hurrying(self, haste: Sequence[int]) -> Order:
        """The op with most haste runs as soon as it can, then the next, and so on."""
        order: dict[int, None] = {}
        pending = [(op, False) for op in sorted(self.written, key=haste.__getitem__)]
        while pending:
            op, is_ready = pending.pop()
            if is_ready:
                order[op] = None
            elif op not in order:
                parents = sorted(self._parents[op], key=lambda each: (haste[each], each))
                pending += [(op, True), *((parent, False) for parent in parents)]
        return list(order)


def deciding_pair(order: Order, differs: Callable[[Order], bool]) -> tuple[int, int]:
    """Two ops whose swap matters, given an order whose outcome `differs` from the written one's.

    Swaps of neighbours lead from one order to the other. Bisection finds one that has an effect.
    """

    def after(swaps: int) -> Order:
        current = sorted(order)
        for place, op in enumerate(order):
            start = current.index(op)
            current.insert(max(place, start - swaps), current.pop(start))
            swaps -= start - place
            if swaps <= 0:
                break
        return current

    total = sum(first > second for first, second in combinations(order, 2))
    swaps = bisect_left(range(total), True, lo=1, key=lambda count: differs(after(count)))
    return next((a, b) for a, b in zip(after(swaps - 1), after(swaps), strict=True) if a != b)
