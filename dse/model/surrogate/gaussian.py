"""A Gaussian process on yes/no features, which learns how much each feature matters.

Two schedules are alike to the degree exp(-sum of the weights of the features where they differ).
scikit-learn's process cannot take the timeline's own uncertainty as a given covariance, and its
gradient needs an array of n * n * features.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from dse.model.timeline.tasks import Floats

LEVEL = 4.0  # The variance of the common level, which is thereby left free.
_WEIGHT_SPREAD = 1.5  # Of a feature's log weight, beforehand.


class Covariance(NamedTuple):
    weights: Floats
    signal: float  # A variance, as is `noise`.
    noise: float

    def between(self, first: Floats, second: Floats) -> Floats:
        distance = (first * self.weights) @ (second.T * -2)
        distance += (first @ self.weights)[:, None]
        distance += second @ self.weights
        likeness: Floats = np.exp(-distance, out=distance)
        return self.signal * likeness

    def whitener(self, features: Floats, given: Floats) -> Floats:
        """Measurements times this are independent and standard normal, if `given` is added."""
        identity = np.eye(len(features))
        lower = _factor(self.between(features, features) + self.noise * identity + given + LEVEL)
        inverse: Floats = solve_triangular(lower, identity, lower=True, check_finite=False)
        return inverse.T


class Inputs(NamedTuple):
    features: Floats
    trend: Floats  # Targets may follow it, with a slope that is standard normal beforehand.

    def given(self, extra: Floats) -> Floats:
        """The covariance that the trend adds, and `extra` noise."""
        return np.outer(self.trend, self.trend) + np.diag(extra)


class Belief(NamedTuple):
    """What a process holds of some schedules."""

    means: Floats  # A row for each row of targets.
    variance: Floats  # With the noise.
    inputs: Inputs
    cross: Floats  # Their whitened covariance with the trials.


class Process:
    """Given one or more rows of targets. The kernel's variances are in units of `unit` squared."""

    def __init__(
        self, kernel: Covariance, inputs: Inputs, extra: Floats, targets: Floats, unit: float
    ) -> None:
        self._kernel, self._inputs, self._unit = kernel, inputs, unit
        self._whitener = kernel.whitener(inputs.features, inputs.given(extra))
        self._level = targets.mean(axis=1, keepdims=True)
        self._white = (targets - self._level) @ self._whitener

    def predict(self, inputs: Inputs) -> Belief:
        kernel = self._kernel
        cross = self._whitener.T @ self._before(self._inputs, inputs)
        doubt = kernel.signal + LEVEL + inputs.trend**2 - np.einsum("ij,ij->j", cross, cross)
        means = self._level + self._white @ cross
        return Belief(means, self._unit**2 * (np.maximum(doubt, 0) + kernel.noise), inputs, cross)

    def covariance(self, first: Belief, second: Belief) -> Floats:
        """Without the noise."""
        after: Floats = self._before(first.inputs, second.inputs) - first.cross.T @ second.cross
        return self._unit**2 * after

    def _before(self, first: Inputs, second: Inputs) -> Floats:
        covariance = self._kernel.between(first.features, second.features) + LEVEL
        if first.trend.any():
            covariance += np.outer(first.trend, second.trend)
        return covariance


class Tuner:
    """Finds the most probable kernel, each time starting from the last one."""

    def __init__(self, relevance: Floats, signal: float, noise: float) -> None:
        """The arguments are what is expected beforehand; `signal` and `noise` are variances."""
        self._expected = np.log([signal, noise, *relevance])
        self._unknowns = np.zeros(len(relevance) + 3)

    @property
    def kernel(self) -> Covariance:
        return self._kernel(self._unknowns)

    def tune(self, features: Floats, targets: Floats, given: Floats, steps: int) -> float:
        """The log evidence for targets whose covariance is the kernel's plus `given`."""
        result = minimize(
            self._loss,
            self._unknowns,
            (features, targets, given),
            "L-BFGS-B",
            jac=True,
            options={"maxfun": steps, "maxiter": steps, "ftol": 1e-4},
        )
        self._unknowns = result.x
        return -float(result.fun)

    def _kernel(self, unknowns: Floats) -> Covariance:
        # The first unknown moves all weights together.
        shifts = np.concatenate([2 * unknowns[1:3], unknowns[0] + _WEIGHT_SPREAD * unknowns[3:]])
        values = np.exp(self._expected + np.clip(shifts, -12, 12))
        return Covariance(values[2:], values[0], values[1] + 1e-6)

    def _loss(
        self, unknowns: Floats, features: Floats, targets: Floats, given: Floats
    ) -> tuple[float, Floats]:
        kernel = self._kernel(unknowns)
        alike = kernel.between(features, features)
        lower = _factor(alike + kernel.noise * np.eye(len(targets)) + LEVEL + given)
        inverse = lapack.dpotri(lower, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        solved = cho_solve((lower, True), targets, check_finite=False)
        loss = 0.5 * (targets @ solved + unknowns @ unknowns) + np.log(lower.diagonal()).sum()
        slope = 0.5 * (inverse - np.outer(solved, solved))
        by_noise = kernel.noise * slope.trace()
        slope *= alike
        differing = slope.sum(axis=1) @ features - (features * (slope @ features)).sum(axis=0)
        by_weight = -2 * kernel.weights * differing
        head = [by_weight.sum(), 2 * slope.sum(), 2 * by_noise]
        return loss, np.concatenate([head, _WEIGHT_SPREAD * by_weight]) + unknowns


def _factor(covariance: Floats) -> Floats:
    """The lower Cholesky factor, with a floor under the diagonal against rounding."""
    floor = 1e-10 * covariance.diagonal().max() * np.eye(len(covariance))
    lower: Floats = cholesky(covariance + floor, lower=True, check_finite=False)
    return lower
