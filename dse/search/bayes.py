"""Bayesian optimisation with a forest, which copes with hundreds of keys and with steps in time."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.ensemble import ExtraTreesRegressor

from dse.core.schedule import Schedule
from dse.search.base import Task
from dse.search.keyed import KeyedSearch
from dse.space.encoding import Keys

_TREES = 24
_PARENTS = 5
_POINTS = 400
_MOST_CHANGED_KEYS = 24
_REFIT_GROWTH = 1.04  # Refitting this rarely keeps the cost per trial flat.


class BayesSearch(KeyedSearch):
    """Proposes, of many variations on the fastest schedules, the most expected improvement."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._forest = ExtraTreesRegressor(_TREES, max_features=0.33)
        self._fitted_on = 0
        self._target = 0.0

    def candidates(self, rng: np.random.Generator) -> Iterator[Schedule]:
        if len(self.times) > self._fitted_on * _REFIT_GROWTH:
            self._fit(rng)
        points = self._variations(rng)
        for index in np.argsort(-self._expected_improvement(points), kind="stable"):
            yield self.encoding.decode(points[index])

    def _fit(self, rng: np.random.Generator) -> None:
        # Normal scores of the ranks: outliers and failures count as slow, and no more.
        scores = norm.ppf(rankdata(list(self.times.values())) / (len(self.times) + 1))
        self._forest.set_params(random_state=int(rng.integers(2**32)))
        self._forest.fit(np.array([self.keys(schedule) for schedule in self.times]), scores)
        self._fitted_on, self._target = len(scores), scores.min()

    def _variations(self, rng: np.random.Generator) -> Keys:
        parents = np.array([self.keys(schedule) for schedule in self.fastest(_PARENTS)])
        shape = (_POINTS, self.encoding.size)
        # The forest is least sure far from every trial, so unbounded changes end in random search.
        counts = min(shape[1], _MOST_CHANGED_KEYS) ** rng.random((_POINTS, 1))
        changed = rng.random(shape) < counts / shape[1]
        changed[np.arange(_POINTS), rng.integers(shape[1], size=_POINTS)] = True
        return np.where(changed, rng.random(shape), rng.choice(parents, _POINTS))

    def _expected_improvement(self, points: Keys) -> Keys:
        rows = points.astype(np.float32)
        votes = np.array([tree.predict(rows, check_input=False) for tree in self._forest])
        gain, spread = self._target - votes.mean(axis=0), votes.std(axis=0) + 1e-9
        expected: Keys = gain * norm.cdf(gain / spread) + spread * norm.pdf(gain / spread)
        return expected
