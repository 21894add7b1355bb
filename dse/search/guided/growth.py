"""Grow the tree of edits by the model's forecasts, and pick the schedule that promises most."""

import math
import random
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dse.core.schedule import Schedule, Value
from dse.model.surrogate.learner import Learner
from dse.model.timeline.tasks import Floats
from dse.search.guided.tree import EditTree

_WAVE = 16  # Rollouts that the model scores at once, since each call costs as much as two of them.
_KEPT = 60  # Nodes with no time that stay in the tree, and are scored afresh as the model learns.
# By how many deviations a schedule that has no time yet is hoped to beat its forecast.
_HOPE, _RANKED_HOPE = 1.0, 3.0


class Costs(NamedTuple):
    """The costs of the tree's nodes, on about the scale of log times, for one proposal."""

    learner: Learner
    times: Mapping[Schedule, float]  # Infinite for a schedule that did not work.
    by_rank: bool = False  # For where the timeline explains little, as in kernel tuning.
    shunned: frozenset[tuple[str, Value]] = frozenset()  # A schedule must lack most of these.

    def back_up(self, tree: EditTree, schedules: Sequence[Schedule]) -> None:
        untimed = []
        for each in schedules:
            shared = self.shunned.intersection(each.choices + each.parameters)
            if self.shunned and 2 * len(shared) >= len(self.shunned):
                tree.back_up(each, math.inf)
            elif each in self.times:
                tree.back_up(each, self._measured(self.times[each]))
            else:
                untimed.append(each)
        if untimed:
            for each, cost in zip(untimed, self._hoped(untimed), strict=True):
                tree.back_up(each, float(cost))

    def _measured(self, seconds: float) -> float:
        model, log = self.learner.model, math.log(seconds)
        return model.spread * model.ranking.target(log) if self.by_rank and log < math.inf else log

    def _hoped(self, schedules: Sequence[Schedule]) -> Floats:
        model = self.learner.model
        if self.by_rank:
            mean, variance = model.ranking.predict(model.inputs(schedules))
            hoped = model.spread * (mean - _RANKED_HOPE * np.sqrt(variance))
        else:
            mean, variance = model.predict(schedules)
            hoped = mean - _HOPE * np.sqrt(variance)
        # A schedule that may well fail must promise that much more.
        with np.errstate(divide="ignore"):
            return hoped - model.spread * np.log(self.learner.chance_of_working(schedules))


def most_promising(
    tree: EditTree, costs: Costs, seen: Container[Schedule], rounds: int, rng: random.Random
) -> Schedule | None:
    """After so many more rollouts. None if the tree has no schedule that is not `seen`."""

    def cost(schedule: Schedule) -> float:
        return tree.nodes[schedule].cost

    costs.back_up(tree, list(tree.nodes))
    # The first wave starts at the fastest trial, which the model's hopes would draw it away from.
    start = min((each for each in tree.nodes if each in costs.times), key=cost, default=None)
    for done in range(0, rounds, _WAVE):
        costs.back_up(tree, tree.grow(min(_WAVE, rounds - done), rng, start))
        start = None
    fresh = sorted((each for each in tree.nodes if each not in seen), key=cost)
    dropped = _least_promising(tree, [each for each in fresh if each != tree.start])
    for schedule in dropped:
        tree.remove(schedule)
    costs.learner.population.forget(dropped)
    return fresh[0] if fresh and cost(fresh[0]) < math.inf else None


def _least_promising(tree: EditTree, ranked: Sequence[Schedule]) -> list[Schedule]:
    """The best under each set of choices stays too, or that set would have to start anew."""
    leaders: dict[object, Schedule] = {}
    for schedule in ranked:
        leaders.setdefault(tree.builder.structure.unsynced(schedule.choices), schedule)
    kept = list(leaders.values())[:_KEPT]
    return [schedule for schedule in ranked[_KEPT:] if schedule not in kept]
