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

_LEVEL = 4.0  # The variance of the common level, which is thereby left free.
_WEIGHT_SPREAD = 1.5  # Of a feature's log weight, beforehand.


class Kernel(NamedTuple):
    weights: Floats
    signal: float  # A variance, as is `noise`.
    noise: float

    def between(self, first: Floats, second: Floats) -> Floats:
        distance = (first * self.weights) @ (second.T * -2)
        distance += (first @ self.weights)[:, None]
        distance += second @ self.weights
        likeness: Floats = np.exp(-distance, out=distance)
        return self.signal * likeness


class Inputs(NamedTuple):
    features: Floats
    trend: Floats  # Targets may follow it, with a slope that is standard normal beforehand.


class Process:
    """Each `given` is a covariance among the trials, which adds to the kernel's."""

    def __init__(self, relevance: Floats, signal: float, noise: float) -> None:
        """The arguments are what is expected beforehand; `signal` and `noise` are variances."""
        self._expected = np.log([signal, noise, *relevance])
        self._unknowns = np.zeros(len(relevance) + 3)
        self.kernel = self._kernel(self._unknowns)

    def tune(self, features: Floats, targets: Floats, given: Floats, steps: int) -> float:
        """Move on towards the most probable kernel. Returns its log evidence."""
        result = minimize(
            self._loss,
            self._unknowns,
            (features, targets, given),
            "L-BFGS-B",
            jac=True,
            options={"maxfun": steps, "maxiter": steps, "ftol": 1e-4},
        )
        self._unknowns, self.kernel = result.x, self._kernel(result.x)
        return -float(result.fun)

    def whitener(self, features: Floats, given: Floats) -> Floats:
        """Measurements times this are independent and standard normal."""
        identity = np.eye(len(features))
        alike = self.kernel.between(features, features)
        lower = _factor(alike + self.kernel.noise * identity + given + _LEVEL)
        inverse: Floats = solve_triangular(lower, identity, lower=True, check_finite=False)
        return inverse.T

    def observe(self, inputs: Inputs, targets: Floats, given: Floats) -> None:
        """Predict from these rows of targets from now on."""
        self._trials = inputs
        self._whitener = self.whitener(inputs.features, given)
        self._level = targets.mean(axis=1, keepdims=True)
        self._white = (targets - self._level) @ self._whitener

    def predict(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """A row of means for each row of targets, and the variances with the noise."""
        kernel, cross = self.kernel, self._whitener.T @ self._before(self._trials, inputs)
        doubt = kernel.signal + _LEVEL + inputs.trend**2 - np.einsum("ij,ij->j", cross, cross)
        return self._level + self._white @ cross, np.maximum(doubt, 0) + kernel.noise

    def covariance(self, inputs: Inputs, count: int) -> Floats:
        """Of each input (rows) with the first so many, without the noise."""
        first = Inputs(inputs.features[:count], inputs.trend[:count])
        cross = self._whitener.T @ self._before(self._trials, inputs)
        return self._before(inputs, first) - cross.T @ cross[:, :count]

    def _before(self, first: Inputs, second: Inputs) -> Floats:
        covariance = self.kernel.between(first.features, second.features) + _LEVEL
        if first.trend.any():
            covariance += np.outer(first.trend, second.trend)
        return covariance

    def _kernel(self, unknowns: Floats) -> Kernel:
        # The first unknown moves all weights together.
        shifts = np.concatenate([2 * unknowns[1:3], unknowns[0] + _WEIGHT_SPREAD * unknowns[3:]])
        values = np.exp(self._expected + np.clip(shifts, -12, 12))
        return Kernel(values[2:], values[0], values[1] + 1e-6)

    def _loss(
        self, unknowns: Floats, features: Floats, targets: Floats, given: Floats
    ) -> tuple[float, Floats]:
        kernel = self._kernel(unknowns)
        alike = kernel.between(features, features)
        lower = _factor(alike + kernel.noise * np.eye(len(targets)) + _LEVEL + given)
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
