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
from numpy.typing import NDArray
from scipy.special import expit

from dse.model.surrogate.gaussian import Belief, Inputs, Process, Tuner
from dse.model.surrogate.ranking import Ranking
from dse.model.timeline.fit import Ensemble
from dse.model.timeline.prior import Prior
from dse.model.timeline.tasks import Batch, Floats, Rows

Indices = Sequence[int] | NDArray[np.intp]

MOST_TRIALS = 250  # A fit to more uses the fastest, the latest and a random sample.
LONG_PROGRAM = 500  # With more ops, one step of a fit takes most of a second.
_SLOPE, _SLOPE_DOUBT = 0.5, 0.5  # Of log times here against an earlier run's, beforehand.
_EARLIER_TRIALS = 4  # An earlier run's spread of times counts as so many trials.


class Points(NamedTuple):
    """Schedules in the form that the models read."""

    compiled: list[Rows]
    features: Floats

    def take(self, indices: Indices) -> "Points":
        rows = np.asarray(indices, int)
        return Points([self.compiled[row] for row in rows], self.features[rows])

    def join(self, *others: "Points") -> "Points":
        compiled = [rows for points in (self, *others) for rows in points.compiled]
        return Points(compiled, np.vstack([points.features for points in (self, *others)]))


class Forecast:
    """A mixture of normals for each schedule's log time, with a row for each part.

    The last part is the purely statistical model.
    """

    def __init__(self, weights: Floats, means: Floats, beliefs: tuple[Belief, Belief]) -> None:
        self.weights, self.means, self.beliefs = weights, means, beliefs
        of_errors, plain = beliefs
        variances = np.array([*[of_errors.variance] * (len(weights) - 1), plain.variance])
        self.mean: Floats = weights @ means
        self.variance: Floats = weights @ ((means - self.mean) ** 2 + variances)


class Surrogate:
    """`fit` may be called again and again; it carries on from the last fit."""

    def __init__(
        self, prior: Prior, relevance: Floats, seed: int, earlier: "Surrogate | None" = None
    ) -> None:
        """`relevance` is the weight that is expected of each feature."""
        self._rng = np.random.default_rng(seed % 2**63)
        self.ensemble = Ensemble(prior, self._rng)
        self._of_errors = Tuner(relevance, 0.15**2, 0.04**2)
        self._earlier, self._level = earlier, 0.0
        if earlier:
            # What mattered there probably matters here, whichever way.
            relevance = relevance**0.25 * (2 * earlier._of_times.kernel.weights) ** 0.75
            self.ensemble.start_beside(earlier.ensemble)
        self._of_times: Tuner = Tuner(relevance * 0.5, 1.0, 0.1**2)
        self._ranking = Ranking(relevance, _SLOPE / _SLOPE_DOUBT)
        self._unranked: tuple[Inputs, Floats, Floats] | None = None
        self._ranking_steps = 0
        self._fitted = False
        self.costly = len(prior.structure.op_names) > LONG_PROGRAM
        self.spread = 1.0  # Of the measured log times, and the unit of both processes.
        self.trust = 0.5  # The timeline's share of the predictions.

    def fit(self, points: Points, seconds: Floats, errors: Floats, rounds: int) -> None:
        """`errors` are relative. With no rounds, platforms and kernels stay as they are."""
        chosen = self._some(seconds, MOST_TRIALS)
        points, logs, errors = points.take(chosen), np.log(seconds[chosen]), errors[chosen]
        batch = Batch.of(points.compiled)
        if not self._fitted:
            rounds = max(rounds, 1)
        if rounds:
            variance, self._level = logs.var(), logs.mean()
            if self._earlier:
                share = _EARLIER_TRIALS / (_EARLIER_TRIALS + len(logs))
                variance += share * (self._earlier.spread**2 - variance)
            self.spread = max(math.sqrt(variance), 0.01)
        inputs = self.inputs(points)
        rest = logs - self._expected(inputs)
        # The usual noise is fitted. A timing that was disturbed more than most counts for less.
        extra = np.maximum(errors**2 - (2 * np.median(errors)) ** 2, 0) / self.spread**2
        if rounds:
            given = inputs.given(extra)
            for _ in range(math.ceil(rounds / 3) if self.costly else rounds):
                self._fit_timeline(points, logs, given)
                with_timeline = self._fit_errors(batch, points.features, logs, given)
            targets = (rest - rest.mean()) / self.spread
            without = self._of_times.tune(points.features, targets, given, 8 * min(rounds, 4))
            self.trust = float(expit((with_timeline - without) / 2))
        misses = logs - self.ensemble.log_times(batch)
        self._corrections = Process(self._of_errors.kernel, inputs, extra, misses, self.spread)
        self._statistical = Process(self._of_times.kernel, inputs, extra, rest[None], self.spread)
        self._unranked = inputs, logs, extra
        self._ranking_steps = min(self._ranking_steps + 8 * rounds, 32)

    @property
    def ranking(self) -> Ranking:
        """Fitted when first needed, which for many searches and for reports is never."""
        if self._unranked:
            self._ranking.fit(*self._unranked, self._ranking_steps)
            self._unranked, self._ranking_steps = None, 0
        return self._ranking

    def predict(self, points: Points) -> Forecast:
        inputs = self.inputs(points)
        correction, plain = self._corrections.predict(inputs), self._statistical.predict(inputs)
        times = self.ensemble.log_times(Batch.of(points.compiled))
        return Forecast(
            np.append(self.trust * self.ensemble.weights, 1 - self.trust),
            np.vstack([times + correction.means, plain.means + self._expected(inputs)]),
            (correction, plain),
        )

    def foreseen(self, points: Points) -> Floats:
        """By the earlier run, in log time above its usual one, so that its unit plays no part."""
        if self._earlier is None:
            return np.zeros(len(points.compiled))
        return self._earlier.predict(points).mean - self._earlier._level

    def covariance(self, first: Forecast, second: Forecast) -> Floats:
        """Between the schedules of one forecast (rows) and another, without the noise."""
        total: Floats = ((first.means - first.mean).T * first.weights) @ (
            second.means - second.mean
        )
        parts = (self.trust, self._corrections), (1 - self.trust, self._statistical)
        for (share, process), *beliefs in zip(parts, first.beliefs, second.beliefs, strict=True):
            if share > 0.01:
                total += share * process.covariance(*beliefs)
        return total

    def inputs(self, points: Points) -> Inputs:
        return Inputs(points.features, _SLOPE_DOUBT * self.foreseen(points) / self.spread)

    def _expected(self, inputs: Inputs) -> Floats:
        return _SLOPE / _SLOPE_DOUBT * self.spread * inputs.trend

    def _some(self, seconds: Floats, most: int) -> NDArray[np.intp]:
        if len(seconds) <= most:
            return np.arange(len(seconds))
        priority = self._rng.random(len(seconds))
        priority[np.argsort(seconds)[: most // 8]] = priority[-most // 8 :] = -1
        return np.sort(np.argsort(priority)[:most])

    def _fit_timeline(self, points: Points, logs: Floats, given: Floats) -> None:
        chosen = self._some(logs, self.ensemble.capacity)
        points, logs = points.take(chosen), logs[chosen]
        batch = Batch.of(points.compiled)
        given = given[np.ix_(chosen, chosen)]
        whitener = self._of_errors.kernel.whitener(points.features, given) / self.spread
        if self._fitted:
            self.ensemble.renew()
        elif not self.costly:
            self.ensemble.improve(batch, logs, whitener / 3, 4)
        self.ensemble.improve(batch, logs, whitener, 1 if self.costly else 3)
        self._fitted = True

    def _fit_errors(self, batch: Batch, features: Floats, logs: Floats, given: Floats) -> float:
        # Near its best fit the timeline is a linear model, whose freedom counts against it.
        best = self.ensemble.best
        times, slopes = self.ensemble.slopes(batch, best)
        slopes = (slopes - slopes.mean(axis=1, keepdims=True)) / self.spread
        errors = (logs - times) / self.spread + best @ slopes
        given = slopes.T @ slopes + given
        return self._of_errors.tune(features, errors - errors.mean(), given, 6)
