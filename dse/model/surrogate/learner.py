"""A surrogate that is fed trials, and the population of schedules that it speaks for."""

import random
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from dse.core.record import WarmStart
from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.features import embed, evaluate
from dse.model.surrogate.forecast import LONG_PROGRAM, Forecast, Points, Surrogate
from dse.model.timeline.engine import simulate
from dse.model.timeline.prior import Prior
from dse.model.timeline.tasks import Batch, Floats, Rows
from dse.rules.columns import promising_columns
from dse.space.base import Space, draw

_MOST_LISTED = 4000
_MOST_FEATURES = 400
_OLD_SAMPLE = 40
_GUESSED_TASKS = 2_000_000


class Population:
    """All of a small space, or else a random sample, and the features that tell them apart."""

    def __init__(
        self,
        space: Space,
        listed: Sequence[Schedule] | None,
        seed: int,
        others: Iterable[Schedule] = (),
        drawn_ops: int = 30_000,
        warm_start: WarmStart | None = None,
    ) -> None:
        """An unlisted space is stood for by random schedules with `drawn_ops` ops in all.

        `others` show features that random schedules would hardly ever have.
        """
        rng = random.Random(seed)
        self.structure = space.structure
        if listed is None:
            ops = len(self.structure.op_names)
            count = 8 if ops > LONG_PROGRAM else min(drawn_ops // ops, 1000)
            self.schedules = list(dict.fromkeys(draw(space, rng) for _ in range(count)))
        else:
            whole = len(listed) <= _MOST_LISTED
            self.schedules = list(listed) if whole else rng.sample(listed, _MOST_LISTED)
        self._rows = {schedule: row for row, schedule in enumerate(self.schedules)}
        self.prior = Prior(self.structure)
        old = warm_start.schedules if warm_start else ()
        sample = [*self.schedules, *((*others, *old[:_OLD_SAMPLE]) if listed is None else ())]
        compiled = [self.prior.compiler.compile(schedule) for schedule in sample]
        embedding = embed(self.structure, sample)
        columns = np.arange(len(embedding.keys))
        if len(columns) > _MOST_FEATURES:
            guess = self.guesses(compiled, 16).mean(axis=1)
            columns = promising_columns(embedding.matrix, guess, _MOST_FEATURES)
        self.keys = tuple(embedding.keys[column] for column in columns)
        features = embedding.matrix[:, columns].astype(float, order="C")
        self._relevance = np.full(len(columns), 0.5 / max(features.var(axis=0).sum(), 0.25))
        self.points = Points(compiled, features).take(range(len(self.schedules)))
        self._earlier: Surrogate | None = None
        self.old, self.old_works = self.encode(old), np.zeros(0, bool)
        if warm_start:
            earlier, seconds = self.surrogate(0), np.array(warm_start.seconds, float)
            self.old_works = seconds > 0
            timed = np.flatnonzero(self.old_works)
            earlier.fit(self.old.take(timed), seconds[timed], np.zeros(len(timed)), 4)
            self._earlier = earlier

    def surrogate(self, seed: int) -> Surrogate:
        """One that has had no trial yet, but starts from what the warm start taught."""
        return Surrogate(self.prior, self._relevance, seed, self._earlier)

    def rows(self, schedules: Iterable[Schedule]) -> list[int]:
        """The places of those schedules that are in the population."""
        return [self._rows[schedule] for schedule in schedules if schedule in self._rows]

    def encode(self, schedules: Sequence[Schedule]) -> Points:
        known = self.points.take(self.rows(schedules))
        outside = [schedule not in self._rows for schedule in schedules]
        if not any(outside):
            return known
        others = list(compress(schedules, outside))
        fresh = Points(
            [self.prior.compiler.compile(schedule) for schedule in others],
            evaluate(self.keys, self.structure, others).astype(float, order="C"),
        )
        # The known rows come first, so each is put back in its schedule's place.
        places = np.argsort(outside, kind="stable")
        return known.join(fresh).take(np.argsort(places))

    def guesses(self, compiled: Sequence[Rows], most: int = 1000) -> Floats:
        """Log times on random platforms, a column for each. They owe nothing to any timing."""
        batch = Batch.of(compiled)
        count = min(max(_GUESSED_TASKS // len(batch.rows), 16), most)
        unknowns = np.random.default_rng(0).standard_normal((count, self.prior.size))
        return np.log(simulate(batch, self.prior.values(unknowns))).T


class Learner:
    def __init__(self, population: Population, seed: int) -> None:
        self.population = population
        self.model = population.surrogate(seed)
        self.trials: list[Trial] = []
        self.tried = population.points.take([])
        self._last_refit = 0
        self._failures: DecisionTreeClassifier | None = None

    def learn(
        self, trials: Sequence[Trial], rounds: int | None = None, points: Points | None = None
    ) -> None:
        """Take in further trials. By default, refits get rarer as each trial matters less."""
        self.trials += trials
        points = points or self.population.encode([trial.schedule for trial in trials])
        self.tried = self.tried.join(points)
        works = np.array([trial.status == "ok" for trial in self.trials])
        timed = np.flatnonzero(works)
        if rounds is None:
            rounds = self._rounds_due(len(timed) - self._last_refit)
        if rounds:
            self._last_refit = len(timed)
        seconds = np.array([self.trials[index].seconds for index in timed], float)
        errors = np.array([self.trials[index].error or 0 for index in timed]) / seconds
        self.model.fit(self.tried.take(timed), seconds, errors, rounds)
        self._fit_failures(works)

    def predict(self, points: Points | None = None) -> Forecast:
        """By default, for the population."""
        return self.model.predict(points or self.population.points)

    def chance_of_working(self, points: Points) -> Floats:
        if self._failures is None:
            return np.ones(len(points.compiled))
        return self._chances.take(np.asarray(self._failures.apply(points.features)))

    def _rounds_due(self, fresh: int) -> int:
        if fresh > 10 + self._last_refit:  # As on a resume.
            return 3
        return int(fresh > self._last_refit // (3 if self.model.costly else 15))

    def _fit_failures(self, works: NDArray[np.bool_]) -> None:
        population, own = self.population, len(works)
        works = np.append(works, population.old_works)
        if works.all() or not population.keys:
            return
        features = np.vstack([self.tried.features, population.old.features])
        self._failures = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0)
        leaves = self._failures.fit(features, works).apply(features)
        tried, worked, old_tried, old_worked = (
            np.bincount(leaves[rows], weights[rows], self._failures.tree_.node_count)
            for rows in (slice(own), slice(own, None))
            for weights in (np.ones(len(works)), works)
        )
        # An earlier run counts as two trials at most, and rules nothing out.
        weight = 2 / np.maximum(old_tried, 2)
        chances = (worked + weight * old_worked + 0.3) / (tried + weight * old_tried + 0.3)
        # One failure may have been bad luck, so it takes three to rule out all that is like them.
        self._chances: Floats = np.where((worked == 0) & (tried >= 3), 0.0, chances)
