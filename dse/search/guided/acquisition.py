"""What timing a schedule would be worth, by the model's forecast."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from dse.model.surrogate.forecast import OVERCONFIDENCE, Forecast, Surrogate
from dse.model.timeline.tasks import Floats

Worth = Callable[[Forecast], Floats]


def expected_gain(model: Surrogate, best: float, bold: bool) -> Worth:
    """How far below the log time `best` each schedule is expected to come.

    A timeline that lacks an effect is sure of itself where it has never been tested. To be `bold`
    is to add the doubt of the purely statistical model, and to take no interest in slight gains.
    """

    def worth(forecast: Forecast) -> Floats:
        deviations = OVERCONFIDENCE * forecast.deviations
        if bold:
            deviations = np.hypot(deviations, forecast.deviations[-1])
        leads = (best - bold * 0.1 * model.spread - forecast.means) / deviations
        gains = deviations * (leads * ndtr(leads) + np.exp(-0.5 * leads**2) / np.sqrt(2 * np.pi))
        total: Floats = forecast.weights @ gains
        return total

    return worth


def information(model: Surrogate, witnesses: Forecast, pending: Forecast | None) -> Worth:
    """How much each schedule's time would tell of the witnesses, once the pending are timed."""
    if pending:
        among = model.covariance(pending, pending)
        np.fill_diagonal(among, pending.variance)
        inverse = np.linalg.pinv(among, hermitian=True)
        explained = model.covariance(witnesses, pending)

    def worth(forecast: Forecast) -> Floats:
        covariance, variance = model.covariance(witnesses, forecast), forecast.variance
        if pending:
            shared = model.covariance(pending, forecast)
            weights = inverse @ shared
            covariance -= explained @ weights
            variance = np.maximum(variance - (shared * weights).sum(axis=0), 1e-3 * variance)
        told: Floats = (covariance**2).mean(axis=0) / variance
        return told

    return worth
