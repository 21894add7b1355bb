"""What timing a schedule would be worth, by the model's forecast."""

import numpy as np
from scipy.special import ndtr

from dse.model.surrogate.forecast import OVERCONFIDENCE, Forecast, Indices
from dse.model.timeline.tasks import Floats


def expected_gain(forecast: Forecast, best: float, bold: bool = False) -> Floats:
    """How far below the log time `best` each schedule is expected to come.

    A timeline that lacks an effect is sure of itself where it has never been tested. To be `bold`
    is to add the doubt of the purely statistical model, and to take no interest in slight gains.
    """
    deviations = OVERCONFIDENCE * forecast.deviations
    if bold:
        deviations = np.hypot(deviations, forecast.deviations[-1])
        best -= 0.1 * forecast.spread
    leads = (best - forecast.means) / deviations
    gains = deviations * (leads * ndtr(leads) + np.exp(-0.5 * leads**2) / np.sqrt(2 * np.pi))
    total: Floats = forecast.weights @ gains
    return total


def information(forecast: Forecast, witnesses: Indices, pending: Indices) -> Floats:
    """How much each schedule's time would tell of the witnesses, once the pending are timed."""
    covariance = forecast.covariance([*pending, *witnesses])
    variance = forecast.variance
    for row, index in enumerate(pending):
        shared = covariance[row] / np.sqrt(variance[index])
        covariance -= np.outer(covariance[:, index] / np.sqrt(variance[index]), shared)
        variance = np.maximum(variance - shared**2, 1e-3 * forecast.variance)
    told: Floats = (covariance[len(pending) :] ** 2).mean(axis=0) / variance
    return told
