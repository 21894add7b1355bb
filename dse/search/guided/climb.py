"""The tree and the model together: the schedule that promises most, and the way to the best."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dse.core.schedule import Schedule, Value
from dse.edits.change import Change, is_direct
from dse.model.surrogate.forecast import Points
from dse.model.surrogate.learner import Learner
from dse.search.guided.acquisition import Outlook
from dse.search.guided.tree import EditTree
from dse.search.seen import Seen

_WAVE = 16  # Rollouts that the model scores at once, since each call costs as much as two of them.
_KEPT = 60  # Nodes with no time that stay in the tree, and are scored afresh as the model learns.
_WORTH_TIMING = 0.01  # The predicted gain, in log time, that makes a stop on the way to the best.
_MOST_TRIED = 16  # Parts of a path that are tried for leaving out at once.


class Costs(NamedTuple):
    """Where the costs of the tree's nodes come from, for one proposal."""

    times: Mapping[Schedule, float | None]  # None for a schedule that did not work.
    outlook: Outlook
    shunned: frozenset[tuple[str, Value]] = frozenset()  # A schedule must lack most of these.

    def bars(self, schedule: Schedule) -> bool:
        shared = self.shunned.intersection(schedule.choices + schedule.parameters)
        return 2 * len(shared) >= len(self.shunned) > 0


class Climb:
    def __init__(self, tree: EditTree, learner: Learner) -> None:
        self.tree, self._learner = tree, learner
        self._points: dict[Schedule, Points] = {}

    def most_promising(
        self, costs: Costs, seen: Seen, rounds: int, rng: random.Random
    ) -> Schedule | None:
        """After so many more rollouts. None if the tree has no schedule that is not `seen`."""
        tree = self.tree

        def cost(schedule: Schedule) -> float:
            return tree.nodes[schedule].cost

        self._back_up(list(tree.nodes), costs)
        # The model's hopes would draw every rollout away from the trial that has done best.
        start = min((each for each in tree.nodes if each in costs.times), key=cost, default=None)
        for done in range(0, rounds, _WAVE):
            self._back_up(tree.grow(min(_WAVE, rounds - done), rng, None if done else start), costs)
        fresh = sorted((each for each in tree.nodes if each not in seen), key=cost)
        self._prune([each for each in fresh if each != tree.start])
        return fresh[0] if fresh and cost(fresh[0]) < math.inf else None

    def stops(self, best: Schedule, most: int) -> list[Schedule]:
        """The schedules on the path to one that part its gain into edits, largest gain first."""
        tree = self.tree
        path = [tree.start, *reversed(self._way_back(best))]
        logs = dict(zip(path, self._predicted(path), strict=True))
        last, gains = tree.start, {}
        for each in path[1:]:
            if logs[last] - logs[each] > _WORTH_TIMING:
                last, gains[each] = each, logs[last] - logs[each]
        return sorted(gains, key=gains.__getitem__, reverse=True)[:most]

    def _way_back(self, best: Schedule) -> list[Schedule]:
        """Straighten the path to a schedule, and take out the least missed part, again and again.

        A path's moves may cancel in part, since each takes along the ops that are tied to its own.
        """
        tree, builder = self.tree, self.tree.builder
        whole = Change(builder, tree.start, best)
        parts, way = whole.parts, [best]
        while len(parts) > 1:
            left, options = Change(builder, tree.start, way[-1]), {}
            # The parts of a long path go in batches, which bounds the schedules to be built.
            for batch in np.array_split(np.arange(len(parts)), min(len(parts), _MOST_TRIED)):
                fewer = [part for index, part in enumerate(parts) if index not in batch]
                stop = builder.schedule(tree.replay(whole.moves(fewer)).sketch)
                if stop is None:
                    continue
                first, rest = Change(builder, tree.start, stop), Change(builder, stop, way[-1])
                if is_direct(left, first, rest):
                    options[stop] = fewer
            if not options:
                break
            way.append(list(options)[np.argmin(self._predicted(list(options)))])
            parts = options[way[-1]]
        return way[1:]

    def _predicted(self, schedules: Sequence[Schedule]) -> list[float]:
        points = self._learner.population.encode(schedules)
        logs: list[float] = self._learner.predict(points).mean.tolist()
        return logs

    def _back_up(self, schedules: Sequence[Schedule], costs: Costs) -> None:
        """A measured time where there is one, and else the model's hope."""
        untimed = []
        for each in schedules:
            if costs.bars(each) or costs.times.get(each, 1) is None:
                self.tree.back_up(each, math.inf)
            elif seconds := costs.times.get(each):
                self.tree.back_up(each, costs.outlook.measured(seconds))
            else:
                untimed.append(each)
        if untimed:
            for each, cost in zip(untimed, self._hoped(untimed, costs.outlook), strict=True):
                self.tree.back_up(each, cost)

    def _hoped(self, schedules: Sequence[Schedule], outlook: Outlook) -> list[float]:
        if unknown := [each for each in schedules if each not in self._points]:
            encoded = self._learner.population.encode(unknown)
            self._points.update((each, encoded.take([row])) for row, each in enumerate(unknown))
        points = Points.join(*(self._points[each] for each in schedules))
        chances = self._learner.chance_of_working(points)
        # A schedule that may well fail must promise that much more.
        with np.errstate(divide="ignore"):
            costs = outlook.hoped(points) - self._learner.model.spread * np.log(chances)
        return [float(cost) for cost in costs]

    def _prune(self, ranked: Sequence[Schedule]) -> None:
        """The best under each set of choices stays too, or that set would have to start anew."""
        unsynced = self.tree.builder.structure.unsynced
        leaders = list({unsynced(each.choices): each for each in reversed(ranked)}.values())
        kept = {*ranked[:_KEPT], *sorted(leaders, key=ranked.index)[:_KEPT]}
        for schedule in ranked:
            if schedule not in kept:
                self.tree.remove(schedule)
        self._points = {each: points for each, points in self._points.items() if each in kept}
