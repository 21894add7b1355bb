"""SciPy's Nelder-Mead, in a small subspace at a time.

A simplex over all keys would spend a whole budget on its first corners. So each descent starts
at the fastest schedule so far, and has a handful of axes that each move a few random keys.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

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


class _UnansweredError(Exception):
    """Carries the point that the optimiser wants next out of SciPy."""


@dataclass(eq=False)
class _Descent:
    start: Keys
    axes: Keys
    answers: list[float] = field(default_factory=list)
    awaited: Schedule | None = None

    def next_point(self) -> Keys | None:
        """SciPy has no ask and tell, but it is deterministic: run it again on the answers."""
        answers = iter(self.answers)

        def answer(point: Keys) -> float:
            if (known := next(answers, None)) is None:
                raise _UnansweredError(point)
            return known

        simplex = np.eye(_AXES + 1, _AXES, -1)
        options = {"initial_simplex": simplex, "maxfev": _EVALUATIONS, "xatol": np.inf, "fatol": 0}
        try:
            minimize(answer, simplex[0], method="Nelder-Mead", options=options)
        except _UnansweredError as wanted:
            keys: Keys = self.start + wanted.args[0] @ self.axes
            return keys
        return None


class NelderMeadSearch(KeyedSearch):
    """While one descent awaits a time, another is started, so proposals may be outstanding."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._descents: list[_Descent] = []

    def _candidates(self, rng: np.random.Generator) -> Iterator[Schedule]:
        while True:
            descent = next((d for d in self._descents if d.awaited in self._seconds), None)
            if descent is None:
                descent = self._begin(rng)
                self._descents.append(descent)
            if descent.awaited is not None:
                descent.answers.append(min(self._seconds[descent.awaited], _FAILED))
            point = descent.next_point()
            if point is None:
                self._descents.remove(descent)
            else:
                descent.awaited = self._encoding.decode(point)
                yield descent.awaited

    def _begin(self, rng: np.random.Generator) -> _Descent:
        [fastest] = self._fastest(1)
        start = self._keys(fastest)
        axes = np.zeros((_AXES, len(start)))
        for axis in axes:
            moved = rng.integers(len(start), size=1 + len(start) // _KEYS_PER_MOVED_KEY)
            axis[moved] = (start[moved] + rng.uniform(0.25, 0.75, len(moved))) % 1 - start[moved]
        return _Descent(start, axes, awaited=fastest)
