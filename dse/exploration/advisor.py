"""The last trials of a run, which time the edits and then test the recipe.

What to time next follows from the trials so far, so a resumed run carries on where it was.
"""

import math
import random
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from dse.core.drift import corrected_trials
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.features.evaluation import follows
from dse.features.keys import answers_from_json
from dse.findings.edits import MOST_EDITS
from dse.findings.finalists import ok_times
from dse.findings.recipe import edited_by
from dse.findings.recipe_choice import choose_recipe, grow_recipe
from dse.findings.recipe_sampling import Conditions, SteeredDraws
from dse.findings.route import route
from dse.model.surrogate.learner import Learner
from dse.model.surrogate.population import Population
from dse.model.threads import one_thread
from dse.rules.arrays import Floats
from dse.search.base import Strategy, Task
from dse.search.guided import GuidedSearch
from dse.space.size import listed

_EDITS_SHARE = 0.6  # Of the reserve, at most.
_MOST_TESTS = 12
_DRAW_OPS = 30  # For each trial of the run, the ops in the draws that pick a condition.
_LEAST_EFFORT = 0.05  # Trials for each op. With fewer, advice would cost more than the search.
_MOST_PREDICTED = 10_000


class Advisor:
    """Has `reserve` trials, of which those at the end of the record are already spent."""

    def __init__(self, record: Record, task: Task, reserve: int, strategy: Strategy) -> None:
        self._record, self._task, self._reserve = record, task, reserve
        self._structure = task.space.structure
        self._first = len(record.trials)
        while self._first and record.trials[self._first - 1].purpose in ("edit", "recipe"):
            self._first -= 1
        self._effort = min(self._first, 200) / max(len(self._structure.op_names), 10)
        self._edits = deque(self._edits_to_time(strategy))

    def ask(self) -> Proposal | None:
        """Every earlier proposal must have its trial by now. None when the test is over."""
        if self._edits:
            return self._edits.popleft()
        spent = [trial.purpose for trial in self._record.trials[self._first :]]
        if len(spent) >= self._reserve or spent.count("recipe") >= _MOST_TESTS:
            return None
        if len(ok_times(self._record)) < 2 or self._effort < _LEAST_EFFORT:
            return None
        with one_thread():
            recipe, tests = self._plan
        timed = {trial.schedule for trial in self._record.trials}
        schedule = next((each for each in tests if each not in timed), None)
        return schedule and Proposal(schedule, "recipe", {"recipe": recipe})

    def _edits_to_time(self, strategy: Strategy) -> list[Proposal]:
        """The schedules on the way from the user's own to the best."""
        trials = self._record.trials
        if trials[-1].purpose == "recipe":
            return []
        if not isinstance(strategy, GuidedSearch):
            if self._effort < _LEAST_EFFORT:
                return []
            strategy = GuidedSearch(self._task)  # It grafts the other's trials on a tree of edits.
            for trial in corrected_trials(self._record):
                strategy.tell(trial)
        most = min(math.ceil(_EDITS_SHARE * self._reserve), MOST_EDITS - 1)
        spent = len(trials) - self._first
        return strategy.stops(max(most - spent, 0))

    @cached_property
    def _plan(self) -> tuple[Conditions, list[Schedule]]:
        """The recipe, and the schedules to test it on."""
        record, space = self._record, self._task.space
        if record.trials[-1].purpose == "recipe":
            recipe = answers_from_json(record.trials[-1].notes["recipe"])
            return recipe, self._tests(recipe)
        trials = sorted(corrected_trials(record), key=lambda trial: trial.seconds or math.inf)
        ranked, edited = [trial.schedule for trial in trials], edited_by(record, route(record))
        predict_logs = _cautious_model(trials, self._task)
        if (whole := listed(space)) is None:
            draws = int(np.clip(_DRAW_OPS * self._effort, 40, 160))
            some = ranked[:: 1 + len(ranked) // 200]
            recipe = grow_recipe(space, some, edited, predict_logs, draws)
            tests = self._tests(recipe)
            # One that is slower than the user's own code is not printed, and so needs no test.
            own = math.inf if record.baseline is None else ok_times(record)[record.baseline]
            is_fast = tests and np.median(predict_logs(tests)) < math.log(own)
            return recipe, tests if is_fast else []
        timed = set(ranked)
        fresh = [schedule for schedule in whole if schedule not in timed]
        if not fresh:
            return (), []
        fresh = fresh[:: 1 + len(fresh) // _MOST_PREDICTED]
        slowest = max(trial.seconds or 0 for trial in trials)
        logs = np.log([trial.seconds or slowest for trial in trials])
        logs = np.append(logs, predict_logs(fresh))
        untimed = np.arange(len(logs)) >= len(ranked)
        recipe = choose_recipe(self._structure, [*ranked, *fresh], logs, edited, untimed=untimed)
        return recipe, self._tests(recipe)

    def _tests(self, recipe: Conditions) -> list[Schedule]:
        """Random schedules that follow the recipe. A resumed run draws the same."""
        space, rng = self._task.space, random.Random(self._task.seed)
        if not recipe:
            return []
        if (whole := listed(space)) is None:
            seeds = [rng.getrandbits(64) for _ in range(4 * _MOST_TESTS)]
            return SteeredDraws(space).draw(recipe, seeds)
        following = list(compress(whole, follows(recipe, self._structure, whole)))
        return rng.sample(following, len(following))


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
        forecast = learner.predict(schedules)
        logs = forecast.mean + np.sqrt(forecast.variance)
        logs[learner.chance_of_working(schedules) < 0.7] += 1
        population.forget(schedules)
        return np.asarray(logs)

    return predict_logs
