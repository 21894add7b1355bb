"""How well a stated time fits the times that it speaks for."""

import numpy as np

from dse.rules.arrays import Bools, Floats

TOLERANCE = 0.05
_CANDIDATES, _MOST_TIMES = 100, 500


def hits(stated: Floats | float, seconds: Floats | float) -> Bools:
    """Whether each stated time is within the tolerance of the real one."""
    return np.asarray(np.abs(stated / seconds - 1) <= TOLERANCE)


def single_time(seconds: Floats) -> float:
    """The one time to state for all of these: mainly, that within the tolerance of the most."""
    logs = np.sort(np.log(seconds))[:: 1 + len(seconds) // _MOST_TIMES]
    candidates = np.linspace(logs[0], logs[-1], _CANDIDATES)
    candidates = np.append(candidates, np.median(logs))
    squares = ((candidates[:, None] - logs) / TOLERANCE) ** 2
    # A soft count of misses, and a part that keeps a miss by half worse than one by a tenth.
    losses = squares**4 / (1 + squares**4) + 0.2 * np.log1p(squares)
    return float(np.exp(candidates[losses.sum(axis=1).argmin()]))
