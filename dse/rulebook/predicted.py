"""A tree that draws on a model's predictions for the schedules that were not timed."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from dse.core.record import Header
from dse.core.trial import Trial
from dse.features import Embedding
from dse.features.readability import awkward, codable
from dse.model.surrogate.forecast import MOST_TRIALS
from dse.model.surrogate.learner import Learner
from dse.model.surrogate.population import Population
from dse.rules import regression
from dse.rules.arrays import Bools, Floats
from dse.rules.tree import Tree
from dse.space.recorded import space_of
from dse.space.size import listed

_ROUNDS, _FOLD_ROUNDS = 5, 2  # Of the model's fit: to all trials, and in cross-validation.
_DRAWN_OPS = 90_000  # More than a search can afford, so that the tree does not fit the sample.


class RunModel:
    """The model of a run, rebuilt from its trials alone."""

    def __init__(self, population: Population, timed: Sequence[Trial], others: Sequence[Trial]):
        self._population = population
        self._timed, self._others = timed, others
        self._schedules = [trial.schedule for trial in timed]
        self.embedding = Embedding(population.keys, population.features(self._schedules) > 0)

    @classmethod
    def of(
        cls, header: Header, timed: Sequence[Trial], others: Sequence[Trial]
    ) -> "RunModel | None":
        """None for a run that leaves nothing to predict."""
        space = space_of(header)
        whole = listed(space)
        if whole is not None and set(whole) <= {trial.schedule for trial in (*timed, *others)}:
            return None
        sample = [trial.schedule for trial in timed[:: 1 + len(timed) // 500]]
        population = Population(space, whole, 0, sample, _DRAWN_OPS, header.warm_start)
        return cls(population, timed, others)

    def guesses(self) -> Floats:
        return self._population.guesses(self._schedules)

    def fit(self, used: Bools, anchors: Sequence[int] = ()) -> Tree:
        """Rows of the tree count the timed trials that are used, and then predicted schedules."""
        learner = Learner(self._population, 0)
        rounds = _ROUNDS if used.all() else _FOLD_ROUNDS
        learner.learn([*compress(self._timed, used), *self._others], rounds)
        return model_tree(learner, anchors=anchors)


def model_tree(learner: Learner, *, anchors: Sequence[int] = ()) -> Tree:
    """Its columns are the population's. Its rows are the timed trials, then untried schedules.

    `anchors` are rows of timed trials whose rules must state about their measured times.
    """
    population = learner.population
    timed = [trial for trial in learner.trials if trial.status == "ok"]
    tried = {trial.schedule for trial in learner.trials}
    working = compress(population.schedules, learner.chance_of_working(population.schedules) > 0.5)
    schedules = [*(trial.schedule for trial in timed), *(s for s in working if s not in tried)]
    seconds = np.exp(learner.predict(schedules).mean)
    # A forecast takes the noise out of the trials that it was fitted to, but it sees only so many.
    as_measured = range(len(timed)) if len(timed) > MOST_TRIALS else anchors
    for row in as_measured:
        seconds[row] = timed[row].seconds
    matrix = (population.features(schedules) > 0) & codable(population.keys)
    hard = awkward(population.keys, population.structure)
    return regression.fit_tree(matrix, seconds, anchors=anchors, awkward=hard)
