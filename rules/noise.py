"""Whether times depend on the features at all.

Times are shuffled among the schedules, so the test holds for noise of any size and shape. Several
statistics look for several kinds of dependence, and the shuffles pay for trying them all.
"""

import math

import numpy as np
from scipy.stats import chi2, rankdata

from dse.rules.arrays import Bools, Floats

FALSE_ALARMS = 0.01
_SHUFFLES = 999
_ROWS = 1000
# The costlier statistics are there for small samples, and see only this much of a large one.
_FEW_ROWS = 200
_BLOCK = 1024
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
    matrix = matrix[rows]
    values = _shuffled(np.log(seconds[rows]), rng)
    few = _standard(values[:_FEW_ROWS])
    statistics = [
        _one_feature(matrix, values),
        _few_features(matrix[:_FEW_ROWS, :_BLOCK], few),
        _many_features(matrix[:_FEW_ROWS], few),
    ]
    if guesses is not None:
        statistics.append((_standard(guesses[rows]).T @ values).max(axis=0) / len(rows))
    ranks = rankdata(-np.round(statistics, 5), "max", axis=1)
    # A shuffle's best rank counts, and its other ranks break ties.
    surprise = ranks.min(axis=0) + ranks.mean(axis=0) / (_SHUFFLES + 2)
    return float(np.mean(surprise <= surprise[0]))


def _standard(values: Floats) -> Floats:
    spread = values.std(axis=0)
    standard: Floats = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return standard


def _shuffled(logs: Floats, rng: np.random.Generator) -> Floats:
    """A column of the times as they are, then a column for each shuffle."""
    # Outliers would drown real differences, so the tails are pulled in if anything is left.
    low, high = np.percentile(logs, [4, 96], method="nearest")
    values = _standard(logs.clip(low, high) if low < high else logs)
    copies = np.tile(values, (_SHUFFLES + 1, 1))
    copies[1:] = rng.permuted(copies[1:], axis=1)
    return copies.T


def _unit_columns(matrix: Bools) -> Floats:
    return _standard(matrix.astype(np.float64)) / math.sqrt(len(matrix))


def _one_feature(matrix: Bools, values: Floats) -> Floats:
    """The share of the variance that the best single feature explains."""
    blocks = (matrix[:, start : start + _BLOCK] for start in range(0, matrix.shape[1], _BLOCK))
    best: Floats = np.max([((_unit_columns(b).T @ values) ** 2).max(axis=0) for b in blocks], 0)
    return best / len(matrix)


def _few_features(matrix: Bools, values: Floats) -> Floats:
    """The share that a sum of a few features explains, by forward selection in every shuffle."""
    columns = _unit_columns(matrix)
    overlaps = columns.T @ columns
    products = values.T @ columns
    norms = np.ones_like(products)
    shuffles = np.arange(len(products))
    explained = np.zeros(len(products))
    chosen: list[Floats] = []
    for _ in range(min(_TERMS, max(1, len(matrix) // 6))):
        best = np.argmax(products**2 / norms.clip(1e-6), axis=1)
        length = np.sqrt(norms[shuffles, best].clip(1e-6))[:, None]
        known = sum(term * term[shuffles, best, None] for term in chosen)
        chosen.append((overlaps[best] - known) / length)
        size = products[shuffles, best, None] / length
        explained += size[:, 0] ** 2
        products -= size * chosen[-1]
        norms -= chosen[-1] ** 2
    return explained / len(matrix)


def _many_features(matrix: Bools, values: Floats) -> Floats:
    """A Gaussian process's log likelihood, for features that matter a little or only together."""
    bits = matrix.astype(np.float32)
    one_way = (bits @ (1 - bits).T).astype(np.float64)
    distances = (one_way + one_way.T) / (2 * one_way.mean() or 1.0)
    likelihoods = []
    for reach in (0.5, 2.0):
        spectrum, basis = np.linalg.eigh(np.exp(-distances / reach))
        squares = (basis.T @ values) ** 2
        for noise in (0.02, 0.2, 2.0):
            variances = spectrum.clip(0) + noise
            scale = np.maximum((1 / variances) @ squares, 1e-12)
            likelihoods.append(-len(bits) * np.log(scale) - np.log(variances).sum())
    best: Floats = np.max(likelihoods, axis=0)
    return best
