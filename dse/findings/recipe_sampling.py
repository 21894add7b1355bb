"""Random schedules that follow a recipe, in a space that is too large to list.

A draw is random in all that the conditions leave open. It is steered to meet them, and is thrown
away if it does not.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress

import networkx as nx
import numpy as np

from dse.core.schedule import Schedule
from dse.features.evaluation import follows, hold_up
from dse.features.keys import DECISION_KINDS, Answer, Moment, accepts, groups_of, moments_of
from dse.space.base import Space
from dse.space.encoding import Encoding, Keys

Conditions = tuple[Answer, ...]
EAGER: Answer = ("eager",), True
_LATE_WAITS: Answer = ("late_waits",), True


class SteeredDraws:
    def __init__(self, space: Space) -> None:
        self._space, self._rng = space, random.Random()
        self._encoding = Encoding(space)
        self._groups = groups_of(space.structure)
        self._graph = cache(space.structure.graph)

    def draw(self, answers: Sequence[Answer], seeds: Iterable[int]) -> list[Schedule]:
        drawn = list(dict.fromkeys(self._one(answers, seed) for seed in seeds))
        return list(compress(drawn, follows(answers, self._space.structure, drawn)))

    def _one(self, answers: Sequence[Answer], seed: int) -> Schedule:
        rng, index, structure = self._rng, self._encoding.index, self._space.structure
        rng.seed(seed)
        keys = np.array([rng.random() for _ in range(self._encoding.size)])
        # People place their syncs by habit, so many draws do too.
        waits = (1, 1) if _LATE_WAITS in answers or EAGER in answers else (1, None)
        for role, habits in (("record", (0, 1, None)), ("wait", waits)):
            if (habit := rng.choice(habits)) is not None:
                keys[list(index[role].values())] = habit
        made = {}
        for decision in structure.decisions:
            asked = [a for a in answers if a[0][0] in DECISION_KINDS and a[0][1] == decision.name]
            values = decision.values
            able = [n for n, v in enumerate(values) if all(accepts(k, v) == t for k, t in asked)]
            rank = rng.choice(able or range(len(values)))
            made[decision.name] = values[rank]
            keys[index["decide"][decision.name]] = (rank + 0.5) / len(values)
        choices, _ = structure.split(structure.complete(made))
        self._steer_order(keys, answers, self._graph(tuple(choices.items())))
        self._steer_streams(keys, answers)
        return self._encoding.decode(keys)

    def _steer_order(self, keys: Keys, answers: Sequence[Answer], graph: nx.DiGraph) -> None:
        priority, steered, neighbours = self._encoding.index["priority"], graph.copy(), []
        for key, truth in answers:
            if key[0] == "before" or (key[0] == "next" and truth):
                first, second = moments_of(key)
                if not truth:
                    first, second = second, first
                earlier, later = self._ops(first, "last", graph), self._ops(second, "first", graph)
                if second.kind != "run":  # A sync comes at the latest with the op that needs it.
                    later = [after for op in later for after in graph[op]]
                steered.add_edges_from((a, b) for a in earlier for b in later if a != b)
                if key[0] == "next" and earlier and later:
                    neighbours.append((earlier, later))
        if not nx.is_directed_acyclic_graph(steered):
            return
        if EAGER in answers:
            keys[[priority[op] for op in graph]] += [hold_up(op, graph) for op in graph]
        order = list(nx.lexicographical_topological_sort(steered, lambda op: keys[priority[op]]))
        for earlier, later in neighbours:
            low, high = max(map(order.index, earlier)), min(map(order.index, later))
            # The ops in between go first, unless they need the earlier of the two.
            held = nx.descendants(steered, order[low])
            between = order[low + 1 : high]
            free, bound = [o for o in between if o not in held], [o for o in between if o in held]
            if low < high:
                order[low : high + 1] = [*free, order[low], order[high], *bound]
        keys[[priority[op] for op in order]] = np.linspace(0, 1, len(order))

    def _steer_streams(self, keys: Keys, answers: Sequence[Answer]) -> None:
        place, count = self._encoding.index["stream"], self._space.streams
        for ops, leader, together in self._stream_ties(answers):
            for op in ops:
                if op in place and leader in place:
                    shift = 0 if together or count == 1 else self._rng.randrange(1, count)
                    keys[place[op]] = (keys[place[leader]] + shift / count) % 1

    def _stream_ties(self, answers: Sequence[Answer]) -> Iterator[tuple[Sequence[str], str, bool]]:
        """Some ops, another op, and whether they must share its stream or keep off it."""
        kernels = list(self._encoding.index["stream"])
        for key, truth in answers:
            match key, truth:
                case ("same_stream", first, second), _:
                    yield [second], first, truth
                case (("shares", group, "all", op), True) | (("shares", group, "some", op), False):
                    yield self._groups[group], op, truth
                case ("alone", op), True:
                    yield [other for other in kernels if other != op], op, False
                case ("spread", group, 2), False:
                    ops = self._groups[group] if group else kernels
                    yield ops, ops[0], True

    def _ops(self, moment: Moment, whole: str, graph: nx.DiGraph) -> list[str]:
        """The ops that a moment binds: all of a group at its `whole` rank, and else any one."""
        named = self._groups[moment.name] if moment.rank else [moment.name]
        ops = [op for op in named if op in graph]
        return ops if moment.rank == whole or not ops else [self._rng.choice(ops)]
