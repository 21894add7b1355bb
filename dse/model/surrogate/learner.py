"""Learn from trials how long other schedules take, and whether they work."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.model.surrogate.forecast import Forecast, Surrogate
from dse.model.surrogate.population import Population
from dse.model.timeline.tasks import Floats


class Learner:
    def __init__(self, population: Population, seed: int) -> None:
        self.population = population
        self.trials: list[Trial] = []
        self._old, earlier = _warm_start(population)
        self.model = Surrogate(population, seed, earlier)
        self._last_refit = 0
        self._failures: DecisionTreeClassifier | None = None

    def learn(self, trials: Sequence[Trial], rounds: int | None = None) -> None:
        """Take in further trials. By default, refits get rarer as each trial matters less."""
        self.trials += trials
        timed = [trial for trial in self.trials if trial.status == "ok"]
        if rounds is None:
            rounds = self._rounds_due(len(timed) - self._last_refit)
        if rounds:
            self._last_refit = len(timed)
        self.model.fit(timed, rounds)
        self._fit_failures()

    def predict(self, schedules: Sequence[Schedule]) -> Forecast:
        return self.model.predict(schedules)

    def chance_of_working(self, schedules: Sequence[Schedule]) -> Floats:
        if self._failures is None:
            return np.ones(len(schedules))
        leaves = self._failures.apply(self.population.features(schedules))
        return self._chances.take(np.asarray(leaves))

    def _rounds_due(self, fresh: int) -> int:
        if fresh > 10 + self._last_refit:  # As on a resume.
            return 3
        # A refit is due once the trials have grown by a third, or by a fifteenth.
        return 1 if fresh > self._last_refit // (3 if self.population.costly else 15) else 0

    def _fit_failures(self) -> None:
        trials = [*self.trials, *self._old]
        works = np.array([trial.status == "ok" for trial in trials])
        if works.all() or not self.population.keys:
            return
        features = self.population.features([trial.schedule for trial in trials])
        tree = self._failures = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0)
        leaves = tree.fit(features, works).apply(features)
        own = np.arange(len(trials)) < len(self.trials)
        tried, worked, old_tried, old_worked = (
            np.bincount(leaves[counted], minlength=tree.tree_.node_count)
            for counted in (own, own & works, ~own, ~own & works)
        )
        # An earlier run counts as two trials at most, and rules nothing out.
        weight = 2 / np.maximum(old_tried, 2)
        chances = (worked + weight * old_worked + 0.3) / (tried + weight * old_tried + 0.3)
        # One failure may have been bad luck, so it takes three to rule out all that is like them.
        self._chances: Floats = np.where((worked == 0) & (tried >= 3), 0.0, chances)


@lru_cache(1)
def _warm_start(population: Population) -> tuple[list[Trial], Surrogate | None]:
    """An earlier run's trials, and a model of them. Kept, since each fold of a test needs both."""
    if (warm := population.warm_start) is None:
        return [], None
    pairs = zip(warm.schedules, warm.seconds, strict=True)
    trials = [Trial(each, "ok" if seconds else "failed", seconds) for each, seconds in pairs]
    model = Surrogate(population, 0)
    model.fit([trial for trial in trials if trial.seconds], 4)
    return trials, model
