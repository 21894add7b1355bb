"""The last trials of a run, which time the edits and test the recipe.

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
from dse.edits.sketch import Builder
from dse.features.evaluation import follows
from dse.features.keys import Answer, answers_from_json
from dse.findings.edits import Planner, starting_point
from dse.findings.finalists import ok_times, timing_error
from dse.findings.recipe import choose
from dse.findings.recipe_sampling import Followers, grow_recipe
from dse.model.surrogate.learner import Learner, Population
from dse.model.threads import one_thread
from dse.rules.arrays import Floats
from dse.search.base import Task
from dse.space.checker import violations
from dse.space.recorded import RecordedSpace
from dse.space.size import listed

_MOST_TESTS = 12
_EDITS_SHARE = 0.6
_MOVE_OPS = 30  # For each trial of the run, the ops in all the moves from one schedule.
_DRAW_OPS = 30  # And those in the draws that each condition of a recipe is picked on.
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
        self._planner: Planner | None = None

    def ask(self) -> Proposal | None:
        """Every earlier proposal must have its trial by now. None when the advice is timed."""
        spent = [trial.purpose for trial in self._record.trials[self._first :]]
        if len(spent) >= self._reserve or len(self._searched) < 2 or self._effort < _LEAST_EFFORT:
            return None
        with one_thread():
            left = math.ceil(_EDITS_SHARE * self._reserve) - len(spent)
            edit = self._edit(left) if left > 0 and "recipe" not in spent else None
            return edit or (self._test() if spent.count("recipe") < _MOST_TESTS else None)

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

    def _edit(self, left: int) -> Proposal | None:
        logs, start, space = self._logs(), starting_point(self._record), self._task.space
        target = min(self._searched, key=self._searched.__getitem__)
        if start is None or start not in logs:
            return start and Proposal(start, "edit", {"toward": target})
        noise = timing_error(self._record) or 0.0
        if (logs[start] or 0) - math.log(ok_times(self._record)[target]) <= noise:
            return None
        if self._planner is None:
            among = space.schedules if isinstance(space, RecordedSpace) else None
            builder = Builder(self._structure, max(space.streams, start.stream_count), among)
            goal, most = self._record.trials[target].schedule, int(_MOVE_OPS * self._effort) + 8
            own = next(trial for trial in self._record.trials if trial.schedule == start)
            self._planner = Planner(builder, own, goal, self._guess, most)
        while True:
            chain = self._planner.chain(logs, noise, left)
            schedule = next((link.schedule for link in chain if not link.timed), None)
            if schedule is None or not violations(self._structure, schedule):
                return schedule and Proposal(schedule, "edit", {"toward": target})
            logs[schedule] = None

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
