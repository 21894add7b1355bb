"""Predict times from trials: the timeline plus a statistical model of its errors.

A purely statistical model is fitted beside it, and each counts by its evidence. So where the
timeline fits badly, the predictions come from the features alone.

An earlier run's model gives a forecast that both may follow, with a slope that the trials decide:
near 1 if it carries over, 0 if it tells nothing, and below that if it misleads.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.model.surrogate.gaussian import Inputs, Process
from dse.model.surrogate.population import Population
from dse.model.surrogate.ranking import Ranking
from dse.model.timeline.fit import Ensemble
from dse.model.timeline.tasks import Batch, Floats

MOST_TRIALS = 250  # A fit to more uses the fastest, the latest and a random sample.
_SLOPE = 0.5  # Of log times here against an earlier run's, beforehand. Its doubt is as large.
_EARLIER_TRIALS = 4  # An earlier run's spread of times counts as so many trials.


class Forecast(NamedTuple):
    """Of each schedule's log time."""

    mean: Floats
    variance: Floats


class Surrogate:
    """`fit` may be called again and again; it carries on from the last fit."""

    def __init__(
        self, population: Population, seed: int, earlier: "Surrogate | None" = None
    ) -> None:
        self._population, relevance = population, population.relevance
        self._rng = np.random.default_rng(seed % 2**63)
        self.ensemble = Ensemble(population.prior, self._rng)
        self._of_errors = Process(relevance, 0.15**2, 0.04**2)
        self._earlier, self._level = earlier, 0.0
        if earlier:
            # What mattered there probably matters here, whichever way.
            relevance = relevance**0.25 * (2 * earlier._of_times.kernel.weights) ** 0.75
            self.ensemble.start_beside(earlier.ensemble)
        self._of_times: Process = Process(relevance * 0.5, 1.0, 0.1**2)
        self._ranking, self._ranking_steps = Ranking(relevance), 0
        self._unranked: tuple[Inputs, Floats, Floats] | None = None
        self._fitted = False
        self.spread = 1.0  # Of the measured log times, and the unit of both processes.
        self.trust = 0.5  # The timeline's share of the predictions.

    def fit(self, timed: Sequence[Trial], rounds: int) -> None:
        """With no rounds, platforms and kernels stay as they are."""
        seconds = np.array([trial.seconds for trial in timed], float)
        chosen = self._some(seconds, MOST_TRIALS)
        schedules, logs = [timed[index].schedule for index in chosen], np.log(seconds[chosen])
        errors = np.array([timed[index].error or 0 for index in chosen]) / seconds[chosen]
        batch = self._population.batch(schedules)
        if not self._fitted:
            rounds = max(rounds, 1)
        if rounds:
            variance, self._level = logs.var(), logs.mean()
            if self._earlier:
                share = _EARLIER_TRIALS / (_EARLIER_TRIALS + len(logs))
                variance += share * (self._earlier.spread**2 - variance)
            self.spread = max(math.sqrt(variance), 0.01)
        inputs = self.inputs(schedules)
        rest = logs - self.spread * inputs.trend
        # The usual noise is fitted. A timing that was disturbed more than most counts for less.
        extra = np.maximum(errors**2 - (2 * np.median(errors)) ** 2, 0) / self.spread**2
        given = np.outer(inputs.trend, inputs.trend) + np.diag(extra)
        if rounds:
            for _ in range(math.ceil(rounds / 3) if self._population.costly else rounds):
                self._fit_timeline(schedules, logs, given)
                with_timeline = self._fit_errors(batch, inputs.features, logs, given)
            targets = (rest - rest.mean()) / self.spread
            without = self._of_times.tune(inputs.features, targets, given, 8 * min(rounds, 4))
            self.trust = float(expit((with_timeline - without) / 2))
        self._of_errors.observe(inputs, logs - self.ensemble.log_times(batch), given)
        self._of_times.observe(inputs, rest[None], given)
        self._unranked = inputs, logs, given
        self._ranking_steps = min(self._ranking_steps + 8 * rounds, 32)

    @property
    def ranking(self) -> Ranking:
        """Fitted when first needed, which for many searches and for reports is never."""
        if self._unranked:
            self._ranking.fit(*self._unranked, self._ranking_steps)
            self._unranked, self._ranking_steps = None, 0
        return self._ranking

    def predict(self, schedules: Sequence[Schedule]) -> Forecast:
        return self._mixture(schedules, self.inputs(schedules))[0]

    def covariance(self, schedules: Sequence[Schedule], count: int) -> Floats:
        """Of each schedule's measured log time (rows) with those of the first so many."""
        inputs = self.inputs(schedules)
        (mean, variance), weights, means = self._mixture(schedules, inputs)
        total: Floats = ((means - mean).T * weights) @ (means - mean)[:, :count]
        for share, process in ((self.trust, self._of_errors), (1 - self.trust, self._of_times)):
            if share > 0.01:
                total += share * self.spread**2 * process.covariance(inputs, count)
        np.fill_diagonal(total, variance[:count])
        return total

    def foreseen(self, schedules: Sequence[Schedule]) -> Floats:
        """By the earlier run, in log time above its usual one, so that its unit plays no part."""
        if self._earlier is None:
            return np.zeros(len(schedules))
        return self._earlier.predict(schedules).mean - self._earlier._level

    def inputs(self, schedules: Sequence[Schedule]) -> Inputs:
        trend = _SLOPE * self.foreseen(schedules) / self.spread
        return Inputs(self._population.features(schedules), trend)

    def _mixture(
        self, schedules: Sequence[Schedule], inputs: Inputs
    ) -> tuple[Forecast, Floats, Floats]:
        """With the weight and means of each part: every platform, and the statistical model."""
        corrections, of_errors = self._of_errors.predict(inputs)
        plain, of_times = self._of_times.predict(inputs)
        times = self.ensemble.log_times(self._population.batch(schedules))
        weights = np.append(self.trust * self.ensemble.weights, 1 - self.trust)
        means = np.vstack([times + corrections, plain + self.spread * inputs.trend])
        variances = self.spread**2 * np.array([*[of_errors] * len(times), of_times])
        mean = weights @ means
        return Forecast(mean, weights @ ((means - mean) ** 2 + variances)), weights, means

    def _some(self, seconds: Floats, most: int) -> list[int]:
        if len(seconds) <= most:
            return list(range(len(seconds)))
        priority = self._rng.random(len(seconds))
        fastest, latest = np.argsort(seconds)[: most // 8], slice(-most // 8, None)
        priority[fastest] = priority[latest] = -1
        return sorted(np.argsort(priority)[:most])

    def _fit_timeline(self, schedules: Sequence[Schedule], logs: Floats, given: Floats) -> None:
        chosen = self._some(logs, self.ensemble.capacity)
        schedules, logs = [schedules[index] for index in chosen], logs[chosen]
        batch, features = self._population.batch(schedules), self._population.features(schedules)
        given = given[np.ix_(chosen, chosen)]
        whitener = self._of_errors.whitener(features, given) / self.spread
        if self._fitted:
            self.ensemble.renew()
        elif not self._population.costly:
            self.ensemble.improve(batch, logs, whitener / 3, 4)
        self.ensemble.improve(batch, logs, whitener, 1 if self._population.costly else 3)
        self._fitted = True

    def _fit_errors(self, batch: Batch, features: Floats, logs: Floats, given: Floats) -> float:
        # Near its best fit the timeline is a linear model, whose freedom counts against it.
        best = self.ensemble.best
        times, slopes = self.ensemble.slopes(batch, best)
        slopes = (slopes - slopes.mean(axis=1, keepdims=True)) / self.spread
        errors = (logs - times) / self.spread + best @ slopes
        given = slopes.T @ slopes + given
        return self._of_errors.tune(features, errors - errors.mean(), given, 6)
