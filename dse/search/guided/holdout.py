"""When to test the rules on random schedules, and whether they have stopped changing."""

import numpy as np

from dse.model.timeline.tasks import Floats
from dse.rulebook.accuracy import FEWEST_TESTS

_MOST_TESTS = 40
_FIRST_CHECK, _CHECK_EVERY = 50, 15
_STEADY = 0.25  # Stated times moved by less than this share of their spread.


def holdout_size(trials: int) -> int:
    """How many of so many trials are spent on testing the rules."""
    # A short run has fewest to spare, and no number of tests would make its interval narrow.
    share = max((trials - 16) // 5, FEWEST_TESTS)
    return min(share, _MOST_TESTS) if trials >= 5 * FEWEST_TESTS else 0


class Stability:
    """Compares what the rules state for the same schedules, from one check to the next."""

    def __init__(self) -> None:
        self._last: Floats | None = None
        self._next_check = _FIRST_CHECK
        self._steady_checks = 0

    @property
    def stable(self) -> bool:
        return self._steady_checks >= 2

    def is_due(self, timed: int) -> bool:
        return not self.stable and timed >= self._next_check

    def check(self, timed: int, stated: Floats) -> None:
        logs = np.log(stated)
        change = np.inf if self._last is None else np.std(logs - self._last)
        steady = np.ptp(logs) > 0 and change < _STEADY * logs.std()
        self._steady_checks = self._steady_checks + 1 if steady else 0
        self._last = logs
        self._next_check = timed + max(_CHECK_EVERY, timed // 8)
