"""SciPy's Nelder-Mead, in a small subspace at a time.

A simplex over all keys would spend a whole budget on its first corners. So each descent starts
at the fastest schedule so far, and has a handful of axes that each move a few random keys.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from scipy.optimize import minimize

from dse.core.schedule import Schedule
from dse.search.base import Task
from dse.search.keyed import KeyedSearch
from dse.space.encoding import Keys

_AXES = 5
_KEYS_PER_MOVED_KEY = 30
_EVALUATIONS = 15  # Of one descent. Times move in steps, so a small simplex learns nothing.
_FAILED = 1e30  # SciPy subtracts values from one another, so they must be finite.

_Subspace = Callable[[tuple[float, ...]], Schedule]  # The schedule at each point of one descent.


class _UntimedError(Exception):
    """Carries the schedule that the optimiser wants next out of SciPy."""


class NelderMeadSearch(KeyedSearch):
    """While one descent awaits a time, another is started, so proposals may be outstanding."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._descents: list[_Subspace] = []

    def candidates(self, rng: np.random.Generator) -> Iterator[Schedule]:
        for descent in list(self._descents):
            if (wanted := self._next_in(descent)) is None:
                self._descents.remove(descent)
            elif wanted not in self.seen:
                yield wanted
        [fastest] = self.fastest(1)
        while True:
            self._descents.append(self._subspace(self.keys(fastest), rng))
            yield self._next_in(self._descents[-1]) or fastest

    def _next_in(self, descent: _Subspace) -> Schedule | None:
        """SciPy has no ask and tell, but it is deterministic: run it until it lacks a time."""

        def seconds(point: Keys) -> float:
            schedule = descent(tuple(point))
            if schedule not in self.times:
                raise _UntimedError(schedule)
            return min(self.times[schedule], _FAILED)

        simplex = np.eye(_AXES + 1, _AXES, -1)
        options = {"initial_simplex": simplex, "maxfev": _EVALUATIONS, "xatol": np.inf, "fatol": 0}
        try:
            minimize(seconds, simplex[0], method="Nelder-Mead", options=options)
        except _UntimedError as untimed:
            wanted: Schedule = untimed.args[0]
            return wanted
        return None

    def _subspace(self, start: Keys, rng: np.random.Generator) -> _Subspace:
        axes = np.zeros((_AXES, len(start)))
        for axis in axes:
            moved = rng.integers(len(start), size=1 + len(start) // _KEYS_PER_MOVED_KEY)
            axis[moved] = (start[moved] + rng.uniform(0.25, 0.75, len(moved))) % 1 - start[moved]
        return cache(lambda point: self.encoding.decode(start + point @ axes))
