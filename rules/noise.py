"""Whether times depend on the features at all.

Times are shuffled among the schedules, so the test holds for noise of any size and shape. Several
statistics look for several kinds of dependence, and the shuffles pay for trying them all.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import chi2, rankdata
from sklearn.preprocessing import StandardScaler

from dse.rules.arrays import Bools, Floats

FALSE_ALARMS = 0.01
_SHUFFLES = 999
_ROWS = 1000
_TERMS = 4
_UNDERSTATED = 1.25  # Stated errors miss some of the noise.


def beyond_errors(seconds: Floats, errors: Floats) -> bool:
    """Whether the times differ by more than their relative standard errors allow."""
    logs = np.log(seconds)
    scores = (logs - np.median(logs)) / (_UNDERSTATED * errors.clip(1e-9))
    return bool(chi2.sf(np.sum(scores**2), len(logs)) < FALSE_ALARMS / 10)


def chance_of_noise(matrix: Bools, seconds: Floats, guesses: Floats | None = None) -> float:
    """The p-value of "the times have nothing to do with the features".

    Each column of `guesses` is a way that the log times might go, made without seeing them.
    """
    if not matrix.shape[1] or np.ptp(seconds) == 0:
        return 1.0
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(seconds))[:_ROWS]
    orders = _shuffled(np.log(seconds[rows]), rng)
    statistics = list(_explained(_unit_columns(matrix[rows]), orders))
    if guesses is not None:
        statistics.append((orders @ _unit_columns(guesses[rows])).max(axis=1))
    ranks = rankdata(-np.round(statistics, 5), "max", axis=1)
    # A shuffle's best rank counts, and its other ranks break ties.
    surprise = ranks.min(axis=0) + ranks.mean(axis=0) / (_SHUFFLES + 2)
    return float(np.mean(surprise <= surprise[0]))


def _shuffled(logs: Floats, rng: np.random.Generator) -> Floats:
    """A row of the times as they are, then a row for each shuffle."""
    # Outliers would drown real differences, so the tails are pulled in if anything is left.
    low, high = np.percentile(logs, [4, 96], method="nearest")
    kept = logs.clip(low, high) if low < high else logs
    orders = np.tile(_unit_columns(kept[:, None]).T, (_SHUFFLES + 1, 1))
    orders[1:] = rng.permuted(orders[1:], axis=1)
    return orders


def _unit_columns(matrix: Bools | Floats) -> Floats:
    """With mean 0 and length 1, so that the product of two is their correlation."""
    columns: Floats = StandardScaler().fit_transform(matrix) / np.sqrt(len(matrix))
    return columns


def _explained(features: Floats, orders: Floats) -> Iterator[Floats]:
    """The share of each order's variance that its best feature explains, then its best two..."""
    left, each = orders, np.arange(len(orders))
    for _ in range(_TERMS):
        correlations = left @ features
        best = np.abs(correlations).argmax(axis=1)
        left = left - correlations[each, best, None] * features[:, best].T
        yield 1 - (left**2).sum(axis=1)
