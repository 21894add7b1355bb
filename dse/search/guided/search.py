"""Search on a model of the trials so far, and time only what the model finds most worthwhile.

For the goal `fastest`, that is mostly the highest expected gain. For `rules`, it is mostly what
tells most about all other schedules, and the budget ends with a test of the rules on random ones.
In a space of any size or kind, the tree search of `tree.py` finds the schedules that are weighed.
"""

import math
import random
from dataclasses import replace
from functools import cached_property
from heapq import nsmallest

import numpy as np

from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.model.surrogate.learner import Learner, Population
from dse.model.threads import one_thread
from dse.model.timeline.tasks import Floats
from dse.rulebook.predicted import model_tree
from dse.rules.score import single_time
from dse.rules.tree import Tree, predict
from dse.search.base import Task
from dse.search.guided.acquisition import Worth, expected_gain, information, ranked_gain
from dse.search.guided.holdout import Stability, holdout_size
from dse.search.guided.moves import Moves
from dse.search.guided.tree import Node, Start, grow
from dse.search.seen import Seen, rng_for
from dse.space.base import draw
from dse.space.encoding import Encoding, Keys
from dse.space.size import listed

_BLIND_TRIALS = 4
_EARLY_TRIALS = 30
_DASH = 3  # Trials for speed after those, since the edits and the recipe need the fastest region.
_WITNESSES = 200
# A proposal may play out this many ops, where each playout counts for some more than it has.
_PLAYOUT_OPS, _PLAYOUT_OVERHEAD = 5500, 15
_SLIGHT_GAIN = 5e-4  # As a share of the best time.
_ASIDE = 1e-4  # What `near` and `far` leave of the score, at the wrong distance from the best.
_STALL = 10  # Trials with no gain, after which the best is taken for a local optimum.
_PATIENCE = 50  # Trials with no more than a slight gain, expected or had, that settle `fastest`.
# What the proposals aim at, in turn. Users of rules want the best schedule too, and in a vast
# space no random schedule is anywhere near it.
_AIMS = {
    "fastest": ("gain", "dare", "learn", "dare"),
    "rules": ("gain", "learn", "learn", "dare", "learn", "learn", "learn", "learn"),
    "fastest, vast": ("gain", "dare"),
    "fastest, no timeline": ("rank", "rank", "near"),
    "fastest, stalled": ("far", "far", "rank"),
    "rules, vast": ("gain", "learn", "dare", "learn"),
}


class GuidedSearch:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._seen = Seen(task)
        self._encoding = Encoding(task.space)
        self._moves = Moves(self._encoding)
        self._trials: list[Trial] = []
        self._times: dict[Schedule, float] = {}
        self._pending: dict[Schedule, None] = {}
        self._keys: dict[Schedule, Keys] = {}
        self._leads: dict[bool, list[Start]] = {}  # Left by the last tree that learned, or gained.
        self._stability = Stability()
        self._tested: tuple[Tree, float] | None = None  # The rules, and a single rule's time.
        self._tests_left = 0
        self._last_hope = self._last_gain = 0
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
        proposal = wanted if schedule == wanted.schedule else Proposal(schedule)
        if self._task.warm_start:  # For the report to tell how well it carried over.
            [foreseen] = self._learner.model.foreseen(self._learner.population.encode([schedule]))
            proposal = replace(proposal, notes={**proposal.notes, "foreseen": round(foreseen, 6)})
        return proposal

    def tell(self, trial: Trial) -> None:
        self._seen.add(trial.schedule)
        self._pending.pop(trial.schedule, None)
        self._trials.append(trial)
        # Kept with the trial, so that a resumed run is settled too.
        self._settled |= bool(trial.notes.get("settles"))
        if trial.status == "ok" and trial.seconds:
            self._times[trial.schedule] = trial.seconds
            if trial.seconds < self._best * (1 - _SLIGHT_GAIN):
                self._best = trial.seconds
                self._last_hope = self._last_gain = len(self._seen)

    def settled(self) -> bool:
        return self._settled

    @cached_property
    def _listed(self) -> tuple[Schedule, ...] | None:
        """For uniform draws, which a test of the rules needs. The tree never reads it."""
        return listed(self._task.space)

    @cached_property
    def _rounds(self) -> int:
        """Of each tree search."""
        structure = self._task.space.structure
        ops = len(structure.op_names) + len(structure.decisions)
        rounds = max(_PLAYOUT_OPS // (ops + _PLAYOUT_OVERHEAD), 2)
        return min(rounds, 2 * len(self._listed)) if self._listed else rounds

    @cached_property
    def _learner(self) -> Learner:
        task, rng = self._task, random.Random(self._task.seed)
        count = min(2 * self._rounds, 40)
        orderly = (self._encoding.decode(self._moves.orderly(rng)) for _ in range(count))
        with one_thread():
            warm = task.warm_start
            population = Population(task.space, self._listed, task.seed, orderly, warm_start=warm)
        return Learner(population, task.seed)

    @cached_property
    def _old_leads(self) -> list[Start]:
        """The schedules here that are nearest to the fastest of the warm start."""
        old = self._task.warm_start.schedules if self._task.warm_start else ()
        keys = map(self._encoding.encode, old[: 1 + self._rounds // 10])
        return [
            (each, self._encoding.decode(each) if self._task.space.path(was) is None else was)
            for each, was in zip(keys, old, strict=False)
        ]

    def _propose(self, rng: random.Random) -> Proposal:
        goal, spent = self._task.goal, len(self._seen)
        if self._old_leads and self._old_leads[0][1] not in self._seen:
            return Proposal(self._old_leads[0][1])
        if len(self._times) < _BLIND_TRIALS:
            return Proposal(self._at_random(rng))
        if goal == "rules" and (self._tests_left or self._begins_test()):
            return self._test(rng)
        self._catch_up()
        aims = _AIMS[goal if self._listed else f"{goal}, vast"]
        if goal == "fastest" and self._learner.model.trust < 0.5:
            stalled = spent >= self._last_gain + _STALL
            aims = _AIMS["fastest, stalled" if stalled else "fastest, no timeline"]
        early = goal == "rules" and self._listed and spent < _EARLY_TRIALS
        if goal == "rules" and self._listed and spent < _EARLY_TRIALS + _DASH:
            aims = ("gain", "dare")
        aim = "learn" if early else aims[spent % len(aims)]
        node = self._search(aim, rng)
        if aim in ("gain", "rank") and node.score > _SLIGHT_GAIN:
            self._last_hope = spent
        settles = goal == "fastest" and spent >= self._last_hope + _PATIENCE
        return Proposal(node.schedule, notes={"settles": True} if settles else {})

    def _search(self, aim: str, rng: random.Random) -> Node:
        """Grow a tree from the last one's leads, the fastest trials and some random schedules."""
        learner, learning = self._learner, aim == "learn"
        worth = self._worth(aim, rng)
        made = set(min(self._times, key=self._times.__getitem__).decisions.items())
        half = sum(len(each.values) > 1 for each in self._task.space.structure.decisions) / 2

        def played(keys: Keys) -> Start:
            return keys, self._encoding.decode(keys)

        def score(schedules: list[Schedule]) -> Floats:
            points = learner.population.encode(schedules)
            scores = worth(points) * learner.chance_of_working(points)
            if aim in ("near", "far"):
                changes = np.array([len(each.decisions.items() - made) for each in schedules])
                scores[changes > 1 if aim == "near" else changes <= half] *= _ASIDE
            return scores

        starts = self._leads.get(learning, []) + ([] if learning else self._old_leads)
        for schedule in nsmallest(0 if learning else 3, self._times, key=self._times.__getitem__):
            if schedule not in self._keys:
                self._keys[schedule] = self._encoding.encode(schedule)
            starts.append((self._keys[schedule], schedule))
        fresh = 1 + self._rounds // (3 if learning or len(self._times) < _EARLY_TRIALS else 8)
        generator = np.random.default_rng(rng.getrandbits(64))
        for _ in range(fresh):
            starts.append(
                played(
                    generator.random(self._encoding.size) if learning else self._moves.orderly(rng)
                )
            )
        nodes = grow(starts, lambda keys: played(self._moves.moved(keys, rng)), score, self._rounds)
        best, *others = [node for node in nodes if node.schedule not in self._seen] or nodes
        self._leads[learning] = [(n.keys, n.schedule) for n in others[: self._rounds // 10]]
        if not learning:
            self._keys[best.schedule] = best.keys
        return best

    def _worth(self, aim: str, rng: random.Random) -> Worth:
        learner, population = self._learner, self._learner.population
        if aim in ("rank", "near", "far"):
            return ranked_gain(learner.model)
        if aim != "learn":
            return expected_gain(learner.model, math.log(min(self._times.values())), aim == "dare")
        size = len(population.schedules)
        witnesses = population.points.take(rng.sample(range(size), min(size, _WITNESSES)))
        pending = learner.predict(population.encode(list(self._pending))) if self._pending else None
        return information(learner.model, learner.predict(witnesses), pending)

    def _catch_up(self, rounds: int | None = None) -> None:
        if fresh := self._trials[len(self._learner.trials) :]:
            self._learner.learn(fresh, rounds)

    def _at_random(self, rng: random.Random) -> Schedule:
        if self._listed is None:
            return draw(self._task.space, rng)
        return rng.choice([s for s in self._listed if s not in self._seen] or self._listed)

    def _begins_test(self) -> bool:
        learner, spent = self._learner, len(self._seen)
        total = min(self._task.budget, len(self._listed or ()) or self._task.budget)
        if 0 < total - spent <= holdout_size(total):
            self._tests_left = total - spent
        elif not self._settled and self._stability.is_due(len(self._times)):
            self._catch_up()
            features = learner.population.points.features > 0
            self._stability.check(len(self._times), predict(model_tree(learner), features))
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
