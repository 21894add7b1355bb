"""The default search: which of the tree's edits to time, and which schedules for the rules.

A trial either gains or learns. One that gains is the node of the tree of edits (`tree.py`) that the
model hopes most of. One that learns is the schedule, from anywhere in the space, whose time would
tell most about all the others. The goal `fastest` only gains.
"""

import math
import random
from dataclasses import replace
from functools import cached_property

import numpy as np

from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.edits.sketch import Builder
from dse.edits.start import plainest
from dse.model.surrogate.forecast import Surrogate
from dse.model.surrogate.learner import Learner
from dse.model.surrogate.population import Population
from dse.model.threads import one_thread
from dse.model.timeline.tasks import Floats
from dse.search.base import Strategy, Task
from dse.search.guided.growth import Costs, most_promising
from dse.search.guided.holdout import RuleTests
from dse.search.guided.stops import stops
from dse.search.guided.tree import EditTree
from dse.space.base import draw
from dse.space.checker import violations
from dse.space.encoding import Encoding, arrange
from dse.space.recorded import RecordedSpace
from dse.space.size import listed

_BLIND_TRIALS = 4  # The model needs a few times before it can rank anything.
# For rules, one trial in so many gains. In an unlisted space no random one is near the best.
_GAIN_EVERY, _GAIN_EVERY_UNLISTED = 4, 2
# A rollout costs about as much as its ops and 60 more. This many take about 0.06 s.
_ROLLOUT_OPS, _ROLLOUT_OVERHEAD = 11_000, 60
_SAMPLE = 200  # A trial that learns is picked from so many schedules, to tell of so many.
_GRAFTED = 3  # Of the trials before a resume.
_SLIGHT_GAIN = 5e-4  # As a share of the best time.
# After so many trials with no gain, two in three look far from the fastest's decisions. Tunings
# have isolated optima, which a search that does not do so often misses.
_STALL = 10
_PATIENCE = 60  # Trials with no more than a slight gain, which settle the goal `fastest`.


class GuidedSearch(Strategy):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._trials: list[Trial] = []
        self._best, self._last_gain = math.inf, 0
        self._resumed_at = 0  # The trials so far, when the last came that was not asked for.
        self._rules_settled = False

    def ask(self) -> Proposal | None:
        with one_thread():
            proposal = super().ask()
            if proposal is None or self.task.warm_start is None:
                return proposal
            # For the report to tell how well the warm start carried over.
            [foreseen] = self._learner.model.foreseen([proposal.schedule])
        return replace(proposal, notes=proposal.notes | {"foreseen": round(foreseen, 6)})

    def propose(self, rng: random.Random) -> Proposal:
        spent = len(self.seen)
        if self._carried_over and self._carried_over[0] not in self.seen:
            return Proposal(self._carried_over[0])
        if self.timed < _BLIND_TRIALS:
            start = self._start()
            return Proposal(self._at_random(rng) if start in self.seen else start)
        self._catch_up()
        gain_every = 1
        if self.task.goal == "rules":
            if self._rule_tests.are_due(self._learner, spent, not self._rules_settled):
                return self._rule_tests.test(self._learner, self._at_random(rng))
            gain_every = _GAIN_EVERY if self._listed else _GAIN_EVERY_UNLISTED
        if (spent + 1) % gain_every != 0:
            return Proposal(self._learning(rng))
        rounds = self._rounds * min(gain_every, 2)  # Rarer gains can afford more each.
        return Proposal(self._gaining(rounds, rng) or self._learning(rng))

    def tell(self, trial: Trial) -> None:
        if trial.schedule not in self.seen:
            self._resumed_at = len(self._trials) + 1
        super().tell(trial)
        self._trials.append(trial)
        # Kept with the trial, so that a resumed run is settled too.
        self._rules_settled |= bool(trial.notes.get("settles"))
        if (seconds := self.times[trial.schedule]) < self._best * (1 - _SLIGHT_GAIN):
            self._best, self._last_gain = seconds, len(self._trials)

    def settled(self) -> bool:
        if self.task.goal == "rules":
            return self._rules_settled
        return len(self._trials) >= self._last_gain + _PATIENCE

    def stops(self, most: int) -> list[Proposal]:
        """The schedules on the path to the fastest trial whose times the edits still need."""
        if self.timed < 2:
            return []
        with one_thread():
            self._catch_up()
            path = [self._start(), *stops(self._tree, self._learner, self.fastest(1)[0])[:most]]
        return [Proposal(each, "edit") for each in path if each not in self.seen][:most]

    def _gaining(self, rounds: int, rng: random.Random) -> Schedule | None:
        """The tree's most promising new schedule after so many more rollouts, if it has any."""
        by_rank = self.task.goal == "fastest" and self._learner.model.trust < 0.5
        costs, spent = Costs(self._learner, self.times, by_rank), len(self.seen)
        if by_rank and spent >= self._last_gain + _STALL and spent % 3 != 0:
            varied = {d.name for d in self.task.space.structure.decisions if len(d.values) > 1}
            made = self.fastest(1)[0].decisions.items()
            costs = costs._replace(shunned=frozenset(pair for pair in made if pair[0] in varied))
        return most_promising(self._tree, costs, self.seen, rounds, rng)

    def _learning(self, rng: random.Random) -> Schedule:
        schedules = self._learner.population.schedules
        fresh = [each for each in schedules if each not in self.seen]
        if not fresh:
            return self._at_random(rng)
        picked = rng.sample(fresh, min(len(fresh), _SAMPLE))
        sample = rng.sample(schedules, min(len(schedules), _SAMPLE))
        pending = [each for each in self.seen if each not in self.times]
        told = _information(self._learner.model, picked, sample, pending)
        return picked[np.argmax(told * self._learner.chance_of_working(picked))]

    def _at_random(self, rng: random.Random) -> Schedule:
        if self._listed is None:
            return draw(self.task.space, rng)
        return rng.choice([s for s in self._listed if s not in self.seen] or self._listed)

    def _within_space(self, count: int) -> int:
        return min(count, len(self._listed)) if self._listed else count

    def _catch_up(self) -> None:
        if fresh := self._trials[len(self._learner.trials) :]:
            self._learner.learn(fresh)

    def _start(self) -> Schedule:
        """The user's own schedule, the program as written, or the plainest that may work."""
        for purpose in ("baseline", "written"):
            if own := [t.schedule for t in self._trials if t.purpose == purpose and t.seconds]:
                return min(own, key=self.times.__getitem__)
        space = self.task.space
        if not isinstance(space, RecordedSpace):
            return arrange(space)
        left = (each for each in space.schedules if self.times.get(each) != math.inf)
        return plainest(space.structure, left) or space.schedules[0]

    @cached_property
    def _listed(self) -> tuple[Schedule, ...] | None:
        return listed(self.task.space)

    @cached_property
    def _only(self) -> tuple[Schedule, ...] | None:
        """The schedules that edits must keep to. Elsewhere, they may record an event earlier."""
        all_timed = self._listed is not None and len(self._listed) <= self.task.budget
        return self._listed if all_timed or isinstance(self.task.space, RecordedSpace) else None

    @cached_property
    def _tree(self) -> EditTree:
        space, start = self.task.space, self._start()
        builder = Builder(space.structure, self._only)
        tree = EditTree(builder, start, max(space.streams, start.stream_count))
        # A resumed run regrows its tree from the fastest trials, and a warm one from its source's.
        earlier = [trial.schedule for trial in self._trials[: self._resumed_at] if trial.seconds]
        earlier.sort(key=self.times.__getitem__)
        for schedule in (*earlier[:_GRAFTED], *self._carried_over):
            tree.graft(schedule)
        return tree

    @cached_property
    def _rounds(self) -> int:
        """The rollouts for each trial of the run."""
        structure = self.task.space.structure
        size = len(structure.op_names) + len(structure.decisions)
        return self._within_space(_ROLLOUT_OPS // (size + _ROLLOUT_OVERHEAD) + 1)

    @cached_property
    def _learner(self) -> Learner:
        task = self.task
        # The model needs features for what edits do, which random schedules would hardly show.
        edited = () if self._listed else self._tree.sample(min(self._rounds, 40), task.seed)
        warm = task.warm_start
        population = Population(task.space, self._listed, task.seed, edited, warm_start=warm)
        return Learner(population, task.seed)

    @cached_property
    def _rule_tests(self) -> RuleTests:
        return RuleTests(self._within_space(self.task.budget))

    @cached_property
    def _carried_over(self) -> list[Schedule]:
        """The schedules here that are nearest to the fastest of the warm start."""
        space, warm = self.task.space, self.task.warm_start
        encoding = Encoding(space)

        def nearest(old: Schedule) -> Schedule:
            safe = old.stream_count <= space.streams and not violations(space.structure, old)
            fits = safe if self._only is None else space.path(old) is not None
            return old if fits else encoding.decode(encoding.encode(old))

        return list(map(nearest, warm.schedules[: 1 + self._rounds // 10])) if warm else []


def _information(
    model: Surrogate, candidates: list[Schedule], sample: list[Schedule], pending: list[Schedule]
) -> Floats:
    """How much each candidate's time would tell of a sample, once the pending are timed."""
    known, count = len(pending), len(pending) + len(candidates)
    covariance = model.covariance([*pending, *candidates, *sample], count)
    weights = np.linalg.pinv(covariance[:known, :known]) @ covariance[:known, known:]
    before = covariance[known:, known:]
    left = before - covariance[known:, :known] @ weights
    variance = np.maximum(left.diagonal(), 1e-3 * before.diagonal())
    told: Floats = (left[len(candidates) :] ** 2).mean(axis=0) / variance
    return told
