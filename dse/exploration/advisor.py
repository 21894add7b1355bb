"""The last trials of a run, which test the recipe.

What to time next follows from the trials so far, so a resumed run carries on where it was.
"""

import math
import random
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from dse.core.drift import corrected_trials
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.trial import Proposal
from dse.features.evaluation import follows
from dse.features.keys import Answer, answers_from_json
from dse.findings.finalists import ok_times
from dse.findings.recipe import choose
from dse.findings.recipe_sampling import Followers, grow_recipe
from dse.model.surrogate.learner import Learner, Population
from dse.model.threads import one_thread
from dse.rules.arrays import Floats
from dse.search.base import Task
from dse.space.size import listed

_MOST_TESTS = 12
_DRAW_OPS = 30  # For each trial of the run, the ops in the draws that pick a condition.
_LEAST_EFFORT = 0.05  # Trials for each op. With fewer, advice would cost more than the search.
_MOST_PREDICTED = 10_000
_CAUTION = 1.0  # Deviations that a prediction is taken to be too hopeful by.


class Advisor:
    """Has `reserve` trials, of which those at the end of the record are already spent."""

    def __init__(self, record: Record, task: Task, reserve: int) -> None:
        self._record, self._task, self._reserve = record, task, reserve
        self._structure = task.space.structure
        self._first = len(record.trials)
        while self._first and record.trials[self._first - 1].purpose in ("edit", "recipe"):
            self._first -= 1
        self._effort = min(self._first, 200) / max(len(self._structure.op_names), 10)

    def ask(self) -> Proposal | None:
        """Every earlier proposal must have its trial by now. None when the advice is timed."""
        spent = [trial.purpose for trial in self._record.trials[self._first :]]
        if len(spent) >= self._reserve or len(self._searched) < 2 or self._effort < _LEAST_EFFORT:
            return None
        with one_thread():
            return self._test() if spent.count("recipe") < _MOST_TESTS else None

    @cached_property
    def _searched(self) -> dict[int, float]:
        return {i: time for i, time in ok_times(self._record).items() if i < self._first}

    @cached_property
    def _learner(self) -> Learner:
        trials, space = corrected_trials(self._record)[: self._first], self._task.space
        sample = [trial.schedule for trial in trials[:: 1 + len(trials) // 200]]
        population = Population(space, listed(space), 0, sample, 10_000, self._task.warm_start)
        learner = Learner(population, 0)
        ranked = sorted(trials, key=lambda trial: trial.seconds or math.inf)
        learner.learn([*ranked[:100], *ranked[100 :: 1 + len(ranked) // 400]], 4)
        return learner

    def _logs(self) -> dict[Schedule, float | None]:
        trials = corrected_trials(self._record)
        return {t.schedule: math.log(t.seconds) if t.seconds else None for t in trials}

    def _guess(self, schedules: Sequence[Schedule], caution: float = 0.0) -> Floats:
        points = self._learner.population.encode(schedules)
        forecast = self._learner.predict(points)
        doubt = 1 - self._learner.chance_of_working(points)
        guesses: Floats = forecast.mean + caution * np.sqrt(forecast.variance) + (doubt > 0.3)
        return guesses

    def _test(self) -> Proposal | None:
        """A schedule drawn at random from the untimed ones that follow the recipe."""
        trials, answers = self._record.trials, self._recipe
        if not answers:
            return None
        rng, timed = random.Random(f"{self._task.seed}/{len(trials)}"), self._logs()
        if (whole := listed(self._task.space)) is not None:
            found = [whole[row] for row in np.flatnonzero(follows(answers, self._structure, whole))]
        else:
            followers = Followers(self._task.space)
            draws = (followers.draw(answers, [rng.getrandbits(64)]) for _ in range(100))
            found = next((some for some in draws if set(some) - set(timed)), [])
        fresh = [schedule for schedule in found if schedule not in timed]
        return Proposal(rng.choice(fresh), "recipe", {"recipe": answers}) if fresh else None

    @cached_property
    def _recipe(self) -> tuple[Answer, ...]:
        trials = corrected_trials(self._record)
        if trials[-1].purpose == "recipe":
            return answers_from_json(trials[-1].notes["recipe"])
        if trials[self._first :]:
            self._learner.learn(trials[self._first :], 1)
        timed = {t.schedule: t.seconds for t in trials}
        ranked = sorted(timed, key=lambda schedule: timed[schedule] or math.inf)
        if (whole := listed(self._task.space)) is None:
            guess = partial(self._guess, caution=_CAUTION)
            draws = int(np.clip(_DRAW_OPS * self._effort, 40, 160))
            return grow_recipe(self._task.space, ranked[:: 1 + len(ranked) // 200], guess, draws)
        fresh = [schedule for schedule in whole if schedule not in timed]
        fresh = fresh[:: 1 + len(fresh) // _MOST_PREDICTED]
        guesses = self._guess(fresh, _CAUTION) if fresh else np.empty(0)
        slowest = max(filter(None, timed.values()))
        logs = np.append(np.log([timed[schedule] or slowest for schedule in ranked]), guesses)
        untimed = np.arange(len(logs)) >= len(ranked)
        return choose(self._structure, [*ranked, *fresh], logs, fresh=untimed)
