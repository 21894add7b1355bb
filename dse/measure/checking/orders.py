"""The serial orders that a DAG allows. Ops are numbered as written, and sets of them are bits."""

from collections.abc import Callable, Iterator, Sequence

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
        self._parents = [[numbers[each] for each in graph.pred[op.name]] for op in self.ops]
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
        levels = [0] * len(self.ops)
        for op, parents in enumerate(self._parents):
            levels[op] = max((levels[parent] + 1 for parent in parents), default=0)
        return sorted(self.written, key=levels.__getitem__)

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

    def begun(count: int) -> list[int]:
        return [*order[:count], *sorted(order[count:])]

    count = _last_alike(len(order), lambda count: differs(begun(count)))
    before, moved = begun(count), order[count]
    place = before.index(moved)
    others = [op for op in before if op != moved]

    def advanced(steps: int) -> list[int]:
        return [*others[: place - steps], moved, *others[place - steps :]]

    steps = _last_alike(place - count, lambda steps: differs(advanced(steps)))
    return others[max(place - steps - 1, 0)], moved


def _last_alike(end: int, differs: Callable[[int], bool]) -> int:
    """A number that does not differ, though the next does. 0 does not, and `end` does."""
    low, high = 0, end
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if differs(middle) else (middle, high)
    return low
