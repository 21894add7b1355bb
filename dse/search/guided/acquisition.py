"""What timing a schedule would be worth, by the model's forecast."""

import math
from typing import Protocol

import numpy as np

from dse.model.surrogate.forecast import Forecast, Points, Surrogate
from dse.model.timeline.tasks import Floats

# By how many deviations a schedule that has no time yet is hoped to beat its forecast.
_HOPE, _RANKED_HOPE = 1.0, 3.0


class Outlook(Protocol):
    """Puts forecasts and timings on one scale, which is about that of log times."""

    def hoped(self, points: Points) -> Floats: ...

    def measured(self, seconds: float) -> float: ...


class TimeOutlook:
    def __init__(self, model: Surrogate) -> None:
        self._model = model

    def hoped(self, points: Points) -> Floats:
        forecast = self._model.predict(points)
        return forecast.mean - _HOPE * np.sqrt(forecast.variance)

    def measured(self, seconds: float) -> float:
        return math.log(seconds)


class RankOutlook:
    """For where the timeline explains little, as where block sizes decide the time."""

    def __init__(self, model: Surrogate) -> None:
        self._model = model

    def hoped(self, points: Points) -> Floats:
        means, deviations = self._model.ranking.predict(self._model.inputs(points))
        return self._model.spread * (means - _RANKED_HOPE * deviations)

    def measured(self, seconds: float) -> float:
        return self._model.spread * self._model.ranking.target(math.log(seconds))


def information(
    model: Surrogate, candidates: Forecast, sample: Forecast, pending: Forecast | None
) -> Floats:
    """How much each candidate's time would tell of a sample, once the pending are timed."""
    covariance, variance = model.covariance(sample, candidates), candidates.variance
    if pending:
        among = model.covariance(pending, pending)
        np.fill_diagonal(among, pending.variance)
        shared = model.covariance(pending, candidates)
        weights = np.linalg.pinv(among, hermitian=True) @ shared
        covariance -= model.covariance(sample, pending) @ weights
        variance = np.maximum(variance - (shared * weights).sum(axis=0), 1e-3 * variance)
    told: Floats = (covariance**2).mean(axis=0) / variance
    return told
