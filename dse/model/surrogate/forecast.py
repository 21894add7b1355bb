"""Predict times from trials: the timeline plus a statistical model of its errors.

A purely statistical model is fitted beside it, and each counts by its evidence. So where the
timeline fits badly, the predictions come from the features alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from dse.model.surrogate.gaussian import Belief, Process, Tuner
from dse.model.timeline.fit import Ensemble
from dse.model.timeline.prior import Prior
from dse.model.timeline.tasks import Batch, Floats, Rows

Indices = Sequence[int] | NDArray[np.intp]

OVERCONFIDENCE = 1.5  # Fitted to few trials, a model is surer of itself than it should be.
MOST_TRIALS = 250  # A fit to more uses the fastest, the latest and a random sample.
LONG_PROGRAM = 500  # With more ops, one step of a fit takes most of a second.


class Points(NamedTuple):
    """Schedules in the form that the models read."""

    compiled: list[Rows]
    features: Floats

    def take(self, indices: Indices) -> "Points":
        rows = np.asarray(indices, int)
        return Points([self.compiled[row] for row in rows], self.features[rows])

    def join(self, other: "Points") -> "Points":
        return Points(self.compiled + other.compiled, np.vstack([self.features, other.features]))


class Forecast:
    """A mixture of normals for each schedule's log time, with a row for each part.

    The last part is the purely statistical model.
    """

    def __init__(self, weights: Floats, means: Floats, beliefs: tuple[Belief, Belief]) -> None:
        self.weights, self.means, self.beliefs = weights, means, beliefs
        self.deviations = np.sqrt([belief.variance for belief in beliefs])[
            [0] * (len(weights) - 1) + [1]
        ]
        self.mean: Floats = weights @ means
        self.variance: Floats = weights @ ((means - self.mean) ** 2 + self.deviations**2)


class Surrogate:
    """`fit` may be called again and again; it carries on from the last fit."""

    def __init__(self, prior: Prior, features: int, variety: float, seed: int) -> None:
        """`variety` is the sum of the features' variances over the space."""
        self._rng = np.random.default_rng(seed % 2**63)
        self.ensemble = Ensemble(prior, self._rng)
        relevance = np.full(features, 0.5 / max(variety, 0.25))
        self._of_errors = Tuner(relevance, 0.15**2, 0.04**2)
        self._of_times = Tuner(relevance * 0.5, 1.0, 0.1**2)
        self._fitted = False
        self.costly = len(prior.structure.op_names) > LONG_PROGRAM
        self.spread = 1.0  # Of the measured log times, and the unit of both processes.
        self.trust = 0.5  # The timeline's share of the predictions.

    @property
    def noise(self) -> float:
        """The scatter of log times that neither model can account for."""
        with_timeline, without = self._of_errors.kernel.noise, self._of_times.kernel.noise
        return self.spread * math.sqrt(self.trust * with_timeline + (1 - self.trust) * without)

    def fit(self, points: Points, seconds: Floats, errors: Floats, rounds: int) -> None:
        """`errors` are relative. With no rounds, platforms and kernels stay as they are."""
        chosen = self._some(seconds, MOST_TRIALS)
        points, logs, errors = points.take(chosen), np.log(seconds[chosen]), errors[chosen]
        features, batch = points.features, Batch.of(points.compiled)
        if not self._fitted:
            rounds = max(rounds, 1)
        if rounds:
            self.spread = max(float(logs.std()), 0.01)
        # The usual noise is fitted. A timing that was disturbed more than most counts for less.
        extra = np.maximum(errors**2 - (2 * np.median(errors)) ** 2, 0) / self.spread**2
        if rounds:
            for _ in range(math.ceil(rounds / 3) if self.costly else rounds):
                self._fit_timeline(points, logs, extra)
                with_timeline = self._fit_errors(batch, features, logs, extra)
            targets = (logs - logs.mean()) / self.spread
            without = self._of_times.tune(features, targets, np.diag(extra), 8 * min(rounds, 4))
            self.trust = float(expit((with_timeline - without) / 2))
        misses = logs - self.ensemble.log_times(batch)
        self._corrections = Process(self._of_errors.kernel, features, extra, misses, self.spread)
        self._statistical = Process(self._of_times.kernel, features, extra, logs[None], self.spread)

    def predict(self, points: Points) -> Forecast:
        correction = self._corrections.predict(points.features)
        plain = self._statistical.predict(points.features)
        times = self.ensemble.log_times(Batch.of(points.compiled))
        return Forecast(
            np.append(self.trust * self.ensemble.weights, 1 - self.trust),
            np.vstack([times + correction.means, plain.means]),
            (correction, plain),
        )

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

    def _some(self, seconds: Floats, most: int) -> NDArray[np.intp]:
        if len(seconds) <= most:
            return np.arange(len(seconds))
        priority = self._rng.random(len(seconds))
        priority[np.argsort(seconds)[: most // 8]] = priority[-most // 8 :] = -1
        return np.sort(np.argsort(priority)[:most])

    def _fit_timeline(self, points: Points, logs: Floats, extra: Floats) -> None:
        chosen = self._some(logs, self.ensemble.capacity)
        points, logs = points.take(chosen), logs[chosen]
        batch = Batch.of(points.compiled)
        whitener = self._of_errors.kernel.whitener(points.features, extra[chosen]) / self.spread
        if self._fitted:
            self.ensemble.renew()
        elif not self.costly:
            self.ensemble.improve(batch, logs, whitener / 3, 4)
        self.ensemble.improve(batch, logs, whitener, 1 if self.costly else 3)
        self._fitted = True

    def _fit_errors(self, batch: Batch, features: Floats, logs: Floats, extra: Floats) -> float:
        # Near its best fit the timeline is a linear model, whose freedom counts against it.
        best = self.ensemble.best
        times, slopes = self.ensemble.slopes(batch, best)
        slopes = (slopes - slopes.mean(axis=1, keepdims=True)) / self.spread
        errors = (logs - times) / self.spread + best @ slopes
        given = slopes.T @ slopes + np.diag(extra)
        return self._of_errors.tune(features, errors - errors.mean(), given, 6)
