"""An evolutionary search, whose mutation and crossover are SciPy's differential evolution."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import differential_evolution

from dse.core.schedule import Schedule
from dse.search.keyed import KeyedSearch
from dse.space.encoding import Keys

_SURVIVORS = 8
_IMMIGRANTS = 2  # Random members, without which a key that all survivors share could never change.


class GeneticSearch(KeyedSearch):
    """The population is the fastest schedules told so far, so it needs no state of its own."""

    def candidates(self, rng: np.random.Generator) -> Iterator[Schedule]:
        survivors = [self.keys(schedule) for schedule in self.fastest(_SURVIVORS)]
        immigrants = rng.random((_SURVIVORS + _IMMIGRANTS - len(survivors), self.encoding.size))
        children = _breed(np.vstack([*survivors, immigrants]), rng)
        for child in rng.permutation(children[: len(survivors)]):
            yield self.encoding.decode(child)


def _breed(population: Keys, rng: np.random.Generator) -> Keys:
    """One child for each member of a population that is sorted fastest first."""
    generations: list[Keys] = []

    def ranks(members: Keys) -> Keys:
        generations.append(members.T.copy())
        return np.arange(len(population), dtype=float)

    # SciPy scores the parents and then their children, which is all that is wanted of it.
    differential_evolution(
        ranks,
        [(0, 1)] * population.shape[1],
        strategy="best1bin",
        maxiter=1,
        recombination=rng.uniform(0.1, 0.9),
        seed=rng,
        polish=False,
        init=population,
        updating="deferred",
        vectorized=True,
    )
    return generations[-1]
