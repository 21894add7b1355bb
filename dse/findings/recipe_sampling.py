"""A recipe for a space that is too large to list, and schedules that follow it.

A draw is random in all that the conditions leave open. It is steered to meet them, and is thrown
away if it does not.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np

from dse.core.schedule import Schedule
from dse.features.evaluation import DECISION_KINDS, accepts, evaluate, follows, hold_up
from dse.features.keys import Answer, Moment, groups_of, moments_of
from dse.features.logic import simplify
from dse.findings.recipe import MOST_CONDITIONS, conditions_of, promise
from dse.rules.arrays import Bools, Floats
from dse.space.base import Space
from dse.space.encoding import Encoding, Keys

_EAGER = ("eager",), True
_SHORTLIST, _ROUNDS = 4, 8
_SHARE = 4  # A condition is tried on one draw in so many.


def grow_recipe(
    space: Space,
    fastest_first: Sequence[Schedule],
    guess: Callable[[Sequence[Schedule]], Floats],
    draws: int,
) -> tuple[Answer, ...]:
    """Adds the condition that does most for drawn followers, and again; then swaps the weakest.

    What the search's own schedules share may be chance, so they only suggest conditions to try:
    those that random draws hardly ever meet.
    """
    structure, followers = space.structure, Followers(space)
    drawn = followers.draw((), range(draws))
    keys, prices = conditions_of(structure, fastest_first[:1], [*fastest_first, *drawn])
    conditions = [(key, truth) for truth in (True, False) for key in keys]
    prices, floor = np.tile(prices, 2), guess(fastest_first[:5]).min()

    def sample(schedules: Sequence[Schedule]) -> tuple[Bools, Floats]:
        matrix = evaluate(keys, structure, schedules)
        return np.hstack([matrix, ~matrix]), (guess(schedules) - floor).clip(0)

    @cache
    def risk(recipe: tuple[Answer, ...]) -> float:
        # Every recipe starts from the same random keys, so that they differ by little else.
        found = followers.draw(recipe, range(draws // _SHARE))
        if len(found) < draws / _SHARE / 3:
            return np.inf
        spread = np.sqrt(np.mean((guess(found) - floor).clip(0) ** 2))
        return float(spread + 3 * prices[list(map(conditions.index, recipe))].sum())

    def shortlist(recipe: tuple[Answer, ...]) -> list[Answer]:
        rows = known[:, list(map(conditions.index, recipe))].all(axis=1)
        samples = [sample(followers.draw(recipe, range(draws)) if recipe else drawn)]
        samples += [(known[rows], known_excess[rows])] * bool(rows.any())
        columns = [conditions.index(_EAGER)]  # Neither kind of schedule is ever quite that.
        for met, excess in samples:
            scores = promise(met, excess, doubt=len(met) / 20 + 2) + 3 * prices
            scores[[*columns, *map(conditions.index, spurned)]] = np.inf
            columns += [c for c in np.argsort(scores)[:_SHORTLIST] if scores[c] < np.inf]
        return [conditions[c] for c in columns if conditions[c] not in recipe]

    known, known_excess = sample(fastest_first)
    recipe: tuple[Answer, ...] = ()
    best, spurned = recipe, []
    for _ in range(_ROUNDS):
        if len(recipe) == MOST_CONDITIONS:
            kept = min(combinations(recipe, len(recipe) - 1), key=risk)
            recipe, spurned = kept, [each for each in recipe if each not in kept]
        offered = shortlist(recipe)
        grown = min([recipe, *((*recipe, each) for each in offered)], key=risk)
        spurned = [*spurned, *offered] if grown == recipe else []
        # The new condition may imply an earlier one, which makes room for another.
        recipe = tuple(simplify([grown], structure, space.streams)[0])
        best = min(best, recipe, key=risk)
    return best


class Followers:
    def __init__(self, space: Space) -> None:
        self._space, self._rng = space, random.Random()
        self._encoding = Encoding(space)
        self._groups = groups_of(space.structure)
        self._graph = cache(space.structure.graph)

    def draw(self, answers: Sequence[Answer], seeds: Iterable[int]) -> list[Schedule]:
        drawn = list(dict.fromkeys(self._one(answers, seed) for seed in seeds))
        met = follows(answers, self._space.structure, drawn)
        return [drawn[row] for row in np.flatnonzero(met)]

    def _one(self, answers: Sequence[Answer], seed: int) -> Schedule:
        rng, index, structure = self._rng, self._encoding.index, self._space.structure
        rng.seed(seed)
        keys = np.array([rng.random() for _ in range(self._encoding.size)])
        # People place their syncs by habit, so many draws do too.
        waits = (1, 1) if {(("late_waits",), True), _EAGER} & set(answers) else (1, None)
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
                first, second = moments_of(key)[:: 1 if truth else -1]
                earlier, later = self._ops(first, "last", graph), self._ops(second, "first", graph)
                if second.kind != "run":  # A sync comes at the latest with the op that needs it.
                    later = [after for op in later for after in graph[op]]
                steered.add_edges_from((a, b) for a in earlier for b in later if a != b)
                neighbours += [(earlier, later)] * (key[0] == "next" and bool(earlier and later))
        if not nx.is_directed_acyclic_graph(steered):
            return
        if _EAGER in answers:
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
        for key, truth in answers:
            match key, truth:
                case ("same_stream", first, second), _:
                    yield [second], first, truth
                case (("shares", group, "all", op), True) | (("shares", group, "some", op), False):
                    yield self._groups[group], op, truth
                case ("alone", op), True:
                    yield (
                        [other for other in self._encoding.index["stream"] if other != op],
                        op,
                        False,
                    )
                case ("spread", group, 2), False:
                    ops = self._groups[group] if group else list(self._encoding.index["stream"])
                    yield ops, ops[0], True

    def _ops(self, moment: Moment, whole: str, graph: nx.DiGraph) -> list[str]:
        """The ops that a moment binds: all of a group at its `whole` rank, and else any one."""
        ops = [
            op
            for op in (self._groups[moment.name] if moment.rank else [moment.name])
            if op in graph
        ]
        return ops if moment.rank == whole or not ops else [self._rng.choice(ops)]
