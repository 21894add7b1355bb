"""What timing a schedule would be worth, by the model's forecast."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from dse.model.surrogate.forecast import OVERCONFIDENCE, Forecast, Points, Surrogate
from dse.model.timeline.tasks import Floats

Worth = Callable[[Points], Floats]


def expected_gain(model: Surrogate, best: float, bold: bool) -> Worth:
    """How far below the log time `best` each schedule is expected to come.

    A timeline that lacks an effect is sure of itself where it has never been tested. To be `bold`
    is to add the doubt of the purely statistical model, and to take no interest in slight gains.
    """

    def worth(points: Points) -> Floats:
        forecast = model.predict(points)
        deviations = OVERCONFIDENCE * forecast.deviations
        if bold:
            deviations = np.hypot(deviations, forecast.deviations[-1])
        leads = best - bold * 0.1 * model.spread - forecast.means
        total: Floats = forecast.weights @ _improvement(leads, deviations)
        return total

    return worth


def ranked_gain(model: Surrogate) -> Worth:
    """The same by the process on ranks, put roughly in log time."""

    def worth(points: Points) -> Floats:
        means, deviations = model.ranking.predict(model.inputs(points))
        return model.spread * _improvement(model.ranking.best - means, OVERCONFIDENCE * deviations)

    return worth


def _improvement(leads: Floats, deviations: Floats) -> Floats:
    scores = leads / deviations
    density = np.exp(-0.5 * scores**2) / np.sqrt(2 * np.pi)
    gains: Floats = leads * ndtr(scores) + deviations * density
    return gains


def information(model: Surrogate, witnesses: Forecast, pending: Forecast | None) -> Worth:
    """How much each schedule's time would tell of the witnesses, once the pending are timed."""
    if pending:
        among = model.covariance(pending, pending)
        np.fill_diagonal(among, pending.variance)
        inverse = np.linalg.pinv(among, hermitian=True)
        explained = model.covariance(witnesses, pending)

    def worth(points: Points) -> Floats:
        forecast = model.predict(points)
        covariance, variance = model.covariance(witnesses, forecast), forecast.variance
        if pending:
            shared = model.covariance(pending, forecast)
            weights = inverse @ shared
            covariance -= explained @ weights
            variance = np.maximum(variance - (shared * weights).sum(axis=0), 1e-3 * variance)
        told: Floats = (covariance**2).mean(axis=0) / variance
        return told

    return worth
