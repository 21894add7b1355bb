"""Search on a model of the trials so far, and time only what the model finds most worthwhile.

For the goal `fastest`, that is mostly the highest expected gain. For `rules`, it is mostly what
tells most about all other schedules, and the budget ends with a test of the rules on random ones.
Where the space is listed, the model scores all of it; elsewhere see `playouts.py`.
"""

import math
import random
from functools import cached_property
from heapq import nsmallest

import numpy as np

from dse.advice.accuracy import single_time
from dse.advice.rulemodel import model_tree
from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.model.surrogate.learner import Learner, Population
from dse.model.threads import one_thread
from dse.model.timeline.tasks import Floats
from dse.rules.tree import Tree, predict
from dse.search.base import Task
from dse.search.guided.acquisition import expected_gain, information
from dse.search.guided.habits import Editor, Habits
from dse.search.guided.holdout import Stability, holdout_size
from dse.search.guided.playouts import explore
from dse.search.seen import Seen, rng_for
from dse.space.base import draw
from dse.space.size import listed

_BLIND_TRIALS = 4
_EARLY_TRIALS = 30
_WITNESSES = 200
_PLAYOUT_OPS = 5000  # For each proposal, playouts of this many ops in all.
_SLIGHT_GAIN = 5e-4  # As a share of the best time.
_PATIENCE = 50  # Trials with no more than a slight gain, expected or had, that settle `fastest`.
# By goal and whether the space is listed: what the proposals aim at, in turn. Users of rules want
# the best schedule too, and in a large space no random schedule is anywhere near it.
_MOVES = {
    ("fastest", True): ("gain", "dare", "learn", "dare"),
    ("fastest", False): ("gain", "dare"),
    ("rules", True): ("gain", "learn", "learn", "dare", "learn", "learn", "learn", "learn"),
    ("rules", False): ("gain", "learn", "dare", "learn"),
}


class GuidedSearch:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._seen = Seen(task)
        self._editor = Editor(task.space)
        self._trials: list[Trial] = []
        self._times: dict[Schedule, float] = {}
        self._pending: dict[Schedule, None] = {}
        self._habits: dict[Schedule, Habits] = {}
        self._promising: list[Schedule] = []
        self._stability = Stability()
        self._tested: tuple[Tree, float] | None = None  # The rules, and a single rule's time.
        self._tests_left = 0
        self._last_hope = 0
        self._best = math.inf
        self._settled = False

    def ask(self) -> Proposal | None:
        rng = rng_for(self._task, len(self._seen))
        with one_thread():
            wanted = self._propose(rng)
        schedule = self._seen.claim(wanted.schedule, rng)
        if schedule is None:
            return None
        self._pending[schedule] = None
        return wanted if schedule == wanted.schedule else Proposal(schedule)

    def tell(self, trial: Trial) -> None:
        self._seen.add(trial.schedule)
        self._pending.pop(trial.schedule, None)
        self._trials.append(trial)
        # Kept with the trial, so that a resumed run is settled too.
        self._settled |= bool(trial.notes.get("settles"))
        if trial.status == "ok" and trial.seconds:
            self._times[trial.schedule] = trial.seconds
            if trial.seconds < self._best * (1 - _SLIGHT_GAIN):
                self._best, self._last_hope = trial.seconds, len(self._seen)

    def settled(self) -> bool:
        return self._settled

    @cached_property
    def _listed(self) -> tuple[Schedule, ...] | None:
        return listed(self._task.space)

    @cached_property
    def _learner(self) -> Learner:
        task, rng = self._task, random.Random(self._task.seed)
        orderly = (self._editor.play(self._editor.orderly(rng)) for _ in range(40))
        return Learner(Population(task.space, self._listed, task.seed, orderly), task.seed)

    def _propose(self, rng: random.Random) -> Proposal:
        if len(self._times) < _BLIND_TRIALS:
            return Proposal(self._at_random(rng))
        if self._task.goal == "rules" and (self._tests_left or self._begins_test()):
            return self._test(rng)
        self._catch_up()
        moves = _MOVES[self._task.goal, self._listed is not None]
        move = moves[len(self._seen) % len(moves)]
        early = self._task.goal == "rules" and self._listed and len(self._seen) < _EARLY_TRIALS
        if move == "learn" or early:
            return Proposal(self._most_telling(rng))
        schedule, gain = self._most_promising(move == "dare", rng)
        if move == "gain" and gain > _SLIGHT_GAIN:
            self._last_hope = len(self._seen)
        if self._task.goal == "fastest" and len(self._seen) >= self._last_hope + _PATIENCE:
            return Proposal(schedule, notes={"settles": True})
        return Proposal(schedule)

    def _most_telling(self, rng: random.Random) -> Schedule:
        population = self._learner.population
        size = len(population.schedules)
        witnesses = rng.sample(range(size), min(size, _WITNESSES))
        told = information(self._learner.predict(), witnesses, population.rows(self._pending))
        return self._best_unseen(told, rng)[0]

    def _catch_up(self, rounds: int | None = None) -> None:
        if fresh := self._trials[len(self._learner.trials) :]:
            self._learner.learn(fresh, rounds)

    def _at_random(self, rng: random.Random) -> Schedule:
        if self._listed is None:
            return draw(self._task.space, rng)
        return rng.choice([s for s in self._listed if s not in self._seen] or self._listed)

    def _best_unseen(self, worth: Floats, rng: random.Random) -> tuple[Schedule, float]:
        population = self._learner.population
        chances = self._learner.chance_of_working(population.points)
        worth = np.where(chances > 0, worth * chances, -1)
        for row in np.argsort(-worth, kind="stable"):
            if population.schedules[row] not in self._seen:
                return population.schedules[row], float(worth[row])
        return self._at_random(rng), 0.0

    def _most_promising(self, bold: bool, rng: random.Random) -> tuple[Schedule, float]:
        """With its expected gain."""
        learner, editor = self._learner, self._editor
        fastest = nsmallest(3, self._times, key=self._times.__getitem__)
        best = math.log(self._times[fastest[0]])
        if self._listed is not None and len(self._listed) == len(learner.population.schedules):
            return self._best_unseen(expected_gain(learner.predict(), best, bold), rng)
        known = dict.fromkeys([*fastest, *self._promising])
        self._habits = {s: self._habits.get(s) or editor.of(s) for s in known}
        starts = [(habits, schedule) for schedule, habits in self._habits.items()]
        count = min(max(_PLAYOUT_OPS // len(self._task.space.structure.op_names), 8), 80)
        for _ in range(count // 2 if len(self._times) < _EARLY_TRIALS else count // 8):
            habits = editor.orderly(rng)
            starts.append((habits, editor.play(habits)))

        def score(schedules: list[Schedule]) -> Floats:
            points = learner.population.encode(schedules)
            gains = expected_gain(learner.predict(points), best, bold)
            return gains * learner.chance_of_working(points)

        found = explore(editor, starts, score, count, self._seen, rng)
        if not found:
            return self._at_random(rng), 0.0
        self._promising = [playout.schedule for playout in found[1:4]]
        self._habits |= {playout.schedule: playout.habits for playout in found[:4]}
        return found[0].schedule, found[0].score

    def _begins_test(self) -> bool:
        learner, spent = self._learner, len(self._seen)
        total = min(self._task.budget, len(self._listed or ()) or self._task.budget)
        if 0 < total - spent <= holdout_size(total):
            self._tests_left = total - spent
        elif not self._settled and self._stability.is_due(len(self._times)):
            self._catch_up()
            features = learner.population.points.features > 0
            self._stability.check(len(self._times), predict(model_tree(learner, False), features))
            if self._stability.stable:
                self._tests_left = holdout_size(spent * 5 // 4)
        if self._tests_left:
            self._catch_up(rounds=2)
            self._tested = model_tree(learner), single_time(np.exp(learner.predict().mean))
        return self._tests_left > 0

    def _test(self, rng: random.Random) -> Proposal:
        assert self._tested is not None
        tree, single = self._tested
        self._tests_left -= 1
        schedule = self._at_random(rng)
        stated = predict(tree, self._learner.population.encode([schedule]).features > 0)
        notes = {"stated": float(stated[0]), "single_rule": single}
        if self._stability.stable and not self._tests_left:
            notes["settles"] = True
        return Proposal(schedule, "holdout", notes)
