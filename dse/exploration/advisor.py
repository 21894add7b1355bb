"""The last trials of a run, which test the recipe.

What to time next follows from the trials so far, so a resumed run carries on where it was.
"""

import math
import random
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, compress

import numpy as np

from dse.core.drift import corrected_trials
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.features.evaluation import follows
from dse.features.keys import Answer, answers_from_json
from dse.findings.finalists import ok_times
from dse.findings.recipe import edited_by
from dse.findings.recipe_choice import choose_recipe, grow_recipe
from dse.findings.recipe_sampling import SteeredDraws
from dse.findings.route import route
from dse.model.surrogate.learner import Learner, Population
from dse.model.threads import one_thread
from dse.rules.arrays import Floats
from dse.search.base import Task
from dse.space.size import listed

_MOST_TESTS = 12
_DRAW_OPS = 30  # For each trial of the run, the ops in the draws that pick a condition.
_LEAST_EFFORT = 0.05  # Trials for each op. With fewer, advice would cost more than the search.
_MOST_PREDICTED = 10_000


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
        """Every earlier proposal must have its trial by now. None when the test is over."""
        spent = [trial.purpose for trial in self._record.trials[self._first :]]
        if len(spent) >= self._reserve or spent.count("recipe") >= _MOST_TESTS:
            return None
        if len(ok_times(self._record)) < 2 or self._effort < _LEAST_EFFORT:
            return None
        with one_thread():
            schedule = self._fresh_schedule() if self._recipe else None
        return schedule and Proposal(schedule, "recipe", {"recipe": self._recipe})

    def _fresh_schedule(self) -> Schedule | None:
        """Drawn at random from the untimed ones that follow the recipe."""
        trials, space = self._record.trials, self._task.space
        rng = random.Random(f"{self._task.seed}/{len(trials)}")
        timed = {trial.schedule for trial in trials}
        if (whole := listed(space)) is not None:
            following = compress(whole, follows(self._recipe, self._structure, whole))
            fresh = [schedule for schedule in following if schedule not in timed]
            return rng.choice(fresh) if fresh else None
        steered = SteeredDraws(space)
        draws = (steered.draw(self._recipe, [rng.getrandbits(64)]) for _ in range(100))
        return next((each for each in chain.from_iterable(draws) if each not in timed), None)

    @cached_property
    def _recipe(self) -> tuple[Answer, ...]:
        record, space = self._record, self._task.space
        if record.trials[-1].purpose == "recipe":
            return answers_from_json(record.trials[-1].notes["recipe"])
        trials = sorted(corrected_trials(record), key=lambda trial: trial.seconds or math.inf)
        ranked, edited = [trial.schedule for trial in trials], edited_by(record, route(record))
        predict_logs = _cautious_model(trials, self._task)
        if (whole := listed(space)) is None:
            draws = int(np.clip(_DRAW_OPS * self._effort, 40, 160))
            recipe = grow_recipe(
                space, ranked[:: 1 + len(ranked) // 200], edited, predict_logs, draws
            )
            # One that is slower than the user's own code is not printed, and so needs no test.
            own = math.inf if record.baseline is None else ok_times(record)[record.baseline]
            sample = SteeredDraws(space).draw(recipe, range(_MOST_TESTS))
            return recipe if sample and np.median(predict_logs(sample)) < math.log(own) else ()
        timed = set(ranked)
        fresh = [schedule for schedule in whole if schedule not in timed]
        if not fresh:
            return ()
        fresh = fresh[:: 1 + len(fresh) // _MOST_PREDICTED]
        slowest = max(trial.seconds or 0 for trial in trials)
        logs = np.log([trial.seconds or slowest for trial in trials])
        logs = np.append(logs, predict_logs(fresh))
        untimed = np.arange(len(logs)) >= len(ranked)
        return choose_recipe(self._structure, [*ranked, *fresh], logs, edited, untimed=untimed)


def _cautious_model(
    fastest_first: Sequence[Trial], task: Task
) -> Callable[[Sequence[Schedule]], Floats]:
    """Log times, one deviation above the forecast. One that may well fail counts as very slow."""
    some = [*fastest_first[:100], *fastest_first[100 :: 1 + len(fastest_first) // 400]]
    sample = [trial.schedule for trial in some[:: 1 + len(some) // 200]]
    population = Population(task.space, listed(task.space), 0, sample, 10_000, task.warm_start)
    learner = Learner(population, 0)
    learner.learn(some, 4)

    def predict_logs(schedules: Sequence[Schedule]) -> Floats:
        points = population.encode(schedules)
        forecast = learner.predict(points)
        logs = forecast.mean + np.sqrt(forecast.variance)
        return np.where(learner.chance_of_working(points) < 0.7, logs + 1, logs)

    return predict_logs
