"""The default search: which of the tree's edits to time, and which schedules for the rules.

A trial either gains or learns. One that gains is the node of the tree of edits (`tree.py`) that the
model hopes most of. One that learns is the schedule, from anywhere in the space, whose time would
tell most about all the others. The goal `fastest` only gains.
"""

import random
from dataclasses import replace
from functools import cached_property

import numpy as np

from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.edits.sketch import Builder
from dse.edits.start import plainest
from dse.model.surrogate.learner import Learner, Population
from dse.model.threads import one_thread
from dse.search.base import Task
from dse.search.guided.acquisition import RankOutlook, TimeOutlook, information
from dse.search.guided.climb import Climb, Costs
from dse.search.guided.holdout import RuleTests
from dse.search.guided.tree import EditTree
from dse.search.seen import Seen, rng_for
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


class GuidedSearch:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._seen = Seen(task)
        self._trials: list[Trial] = []
        self._times: dict[Schedule, float | None] = {}
        self._pending: dict[Schedule, None] = {}
        self._best, self._last_gain = np.inf, 0
        self._resumed_at = 0  # The trials so far, when the last came that was not asked for.
        self._rules_settled = False

    def ask(self) -> Proposal | None:
        rng = rng_for(self._task, len(self._seen))
        with one_thread():
            wanted = self._propose(rng)
        schedule = self._seen.claim(wanted.schedule, rng)
        if schedule is None:
            return None
        self._pending[schedule] = None
        proposal = wanted if schedule == wanted.schedule else Proposal(schedule)
        if self._task.warm_start:  # For the report to tell how well it carried over.
            [foreseen] = self._learner.model.foreseen(self._learner.population.encode([schedule]))
            proposal = replace(proposal, notes=proposal.notes | {"foreseen": round(foreseen, 6)})
        return proposal

    def tell(self, trial: Trial) -> None:
        if trial.schedule not in self._seen:
            self._resumed_at = len(self._trials) + 1
        self._seen.add(trial.schedule)
        self._pending.pop(trial.schedule, None)
        self._trials.append(trial)
        self._times[trial.schedule] = seconds = trial.seconds if trial.status == "ok" else None
        # Kept with the trial, so that a resumed run is settled too.
        self._rules_settled |= bool(trial.notes.get("settles"))
        if seconds and seconds < self._best * (1 - _SLIGHT_GAIN):
            self._best, self._last_gain = seconds, len(self._trials)

    def settled(self) -> bool:
        if self._task.goal == "rules":
            return self._rules_settled
        return len(self._trials) >= self._last_gain + _PATIENCE

    def stops(self, most: int) -> list[Proposal]:
        """The schedules on the path to the fastest trial whose times the edits still need."""
        if self._timed < 2:
            return []
        with one_thread():
            self._catch_up()
            path = [self._start, *self._climb.stops(self._fastest, most)]
        fresh = [each for each in path if each not in self._seen][:most]
        return [Proposal(each, "edit") for each in fresh]

    @property
    def _timed(self) -> int:
        return sum(seconds is not None for seconds in self._times.values())

    @property
    def _fastest(self) -> Schedule:
        return min(self._times, key=lambda each: self._times[each] or np.inf)

    @cached_property
    def _listed(self) -> tuple[Schedule, ...] | None:
        return listed(self._task.space)

    @property
    def _start(self) -> Schedule:
        """The user's own schedule, the program as written, or the plainest that may work."""
        for purpose in ("baseline", "written"):
            if own := [t for t in self._trials if t.purpose == purpose and t.seconds]:
                return min(own, key=lambda trial: trial.seconds or 0).schedule
        if self._times.get(self._plainest, 1) is None:
            del self._plainest
        return self._plainest

    @cached_property
    def _plainest(self) -> Schedule:
        space = self._task.space
        if not isinstance(space, RecordedSpace):
            return arrange(space)
        left = (each for each in space.schedules if self._times.get(each, 1))
        return plainest(space.structure, left) or space.schedules[0]

    @cached_property
    def _only(self) -> tuple[Schedule, ...] | None:
        """The schedules that edits must keep to. Elsewhere, they may record an event earlier."""
        all_timed = self._listed is not None and len(self._listed) <= self._task.budget
        return self._listed if all_timed or isinstance(self._task.space, RecordedSpace) else None

    @cached_property
    def _tree(self) -> EditTree:
        space, start = self._task.space, self._start
        builder = Builder(space.structure, self._only)
        return EditTree(builder, start, max(space.streams, start.stream_count))

    @cached_property
    def _climb(self) -> Climb:
        # A resumed run regrows its tree from the fastest trials, and a warm one from its source's.
        earlier = [t for t in self._trials[: self._resumed_at] if t.seconds]
        earlier.sort(key=lambda trial: trial.seconds or 0)
        for schedule in (*(trial.schedule for trial in earlier[:_GRAFTED]), *self._carried_over):
            self._tree.graft(schedule)
        return Climb(self._tree, self._learner)

    @cached_property
    def _rounds(self) -> int:
        """The rollouts for each trial of the run."""
        structure = self._task.space.structure
        size = len(structure.op_names) + len(structure.decisions)
        return min(_ROLLOUT_OPS // (size + _ROLLOUT_OVERHEAD) + 1, len(self._listed or ()) or 1000)

    @cached_property
    def _learner(self) -> Learner:
        task = self._task
        # The model needs features for what edits do, which random schedules would hardly show.
        edited = () if self._listed else self._tree.sample(min(self._rounds, 40), task.seed)
        with one_thread():
            warm = task.warm_start
            population = Population(task.space, self._listed, task.seed, edited, warm_start=warm)
        return Learner(population, task.seed)

    @cached_property
    def _rule_tests(self) -> RuleTests:
        return RuleTests(min(self._task.budget, len(self._listed or ()) or self._task.budget))

    @cached_property
    def _carried_over(self) -> list[Schedule]:
        """The schedules here that are nearest to the fastest of the warm start."""
        space, warm = self._task.space, self._task.warm_start
        encoding = Encoding(space)

        def nearest(old: Schedule) -> Schedule:
            safe = old.stream_count <= space.streams and not violations(space.structure, old)
            fits = safe if self._only is None else space.path(old) is not None
            return old if fits else encoding.decode(encoding.encode(old))

        return list(map(nearest, warm.schedules[: 1 + self._rounds // 10])) if warm else []

    def _propose(self, rng: random.Random) -> Proposal:
        spent = len(self._seen)
        if self._carried_over and self._carried_over[0] not in self._seen:
            return Proposal(self._carried_over[0])
        if self._timed < _BLIND_TRIALS:
            return Proposal(self._at_random(rng) if self._start in self._seen else self._start)
        self._catch_up()
        gain_every = 1
        if self._task.goal == "rules":
            if self._rule_tests.are_due(self._learner, spent, not self._rules_settled):
                return self._rule_tests.test(self._learner, self._at_random(rng))
            gain_every = _GAIN_EVERY if self._listed else _GAIN_EVERY_UNLISTED
        rounds = self._rounds * min(gain_every, 2)
        gaining = None if (spent + 1) % gain_every else self._gaining(rounds, rng)
        return Proposal(gaining or self._learning(rng))

    def _gaining(self, rounds: int, rng: random.Random) -> Schedule | None:
        model, spent = self._learner.model, len(self._seen)
        costs = Costs(self._times, TimeOutlook(model))
        if self._task.goal == "fastest" and model.trust < 0.5:
            costs = Costs(self._times, RankOutlook(model))
            if spent >= self._last_gain + _STALL and spent % 3:
                open_ones = {d.name for d in self._task.space.structure.decisions if d.values[1:]}
                made = (pair for pair in self._fastest.decisions.items() if pair[0] in open_ones)
                costs = costs._replace(shunned=frozenset(made))
        return self._climb.most_promising(costs, self._seen, rounds, rng)

    def _learning(self, rng: random.Random) -> Schedule:
        learner, population = self._learner, self._learner.population
        rows = range(len(population.schedules))
        fresh = [row for row in rows if population.schedules[row] not in self._seen]
        if not fresh:
            return self._at_random(rng)
        picked, sampled = (rng.sample(each, min(len(each), _SAMPLE)) for each in (fresh, rows))
        points = population.points.take(picked)
        sample = learner.predict(population.points.take(sampled))
        pending = learner.predict(population.encode(list(self._pending))) if self._pending else None
        told = information(learner.model, learner.predict(points), sample, pending)
        return population.schedules[picked[np.argmax(told * learner.chance_of_working(points))]]

    def _catch_up(self) -> None:
        if fresh := self._trials[len(self._learner.trials) :]:
            self._learner.learn(fresh)

    def _at_random(self, rng: random.Random) -> Schedule:
        if self._listed is None:
            return draw(self._task.space, rng)
        return rng.choice([s for s in self._listed if s not in self._seen] or self._listed)
