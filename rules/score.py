"""How well a stated time fits the times that it speaks for."""

import numpy as np
from scipy.stats import binomtest

from dse.rules.arrays import Bools, Floats, Indices

TOLERANCE = 0.05
_BINS = 120


def hits(stated: Floats | float, seconds: Floats) -> Bools:
    """Whether each stated time is within the tolerance of the real one."""
    return np.abs(stated / seconds - 1) <= TOLERANCE


def interval(successes: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 90% interval, which holds for few trials and a share near 1."""
    bounds = binomtest(successes, count).proportion_ci(0.9, "exact")
    return float(bounds.low), float(bounds.high)


def misfit(errors: Floats) -> Floats:
    """The loss of errors in log time: mostly a soft count of misses.

    A slowly rising part keeps a miss by a factor of two worse than one by a tenth.
    """
    squares = (errors / TOLERANCE) ** 2
    steep = np.square(squares * squares)
    loss: Floats = steep / (1 + steep) + 0.2 * np.log1p(squares)
    return loss


def misfit_table(logs: Floats, chances: Floats, zoom: float = 1.0) -> tuple[Floats, Floats]:
    """Log times that could be stated, and each row's expected misfit for each of them.

    A row of `logs` holds one schedule's possible log times, which have these `chances`.
    """
    return _misfits(logs, chances, zoom, np.arange(len(logs)))


def best_statement(logs: Floats, chances: Floats, zoom: float = 1.0) -> float:
    """The time to state for all rows."""
    grid, table = _misfits(logs, chances, zoom, np.zeros(len(logs), int))
    return float(np.exp(grid[table.argmin()]))


def _misfits(logs: Floats, chances: Floats, zoom: float, pools: Indices) -> tuple[Floats, Floats]:
    means, count = logs @ chances, pools.max() + 1
    grid = np.linspace(means.min(), means.max(), _BINS)
    # Chances are gathered in bins that reach past the means, at the same fineness or coarser.
    reach = 2 * TOLERANCE / zoom * (len(chances) > 1) + 1e-9
    centres = np.linspace(grid[0] - reach, grid[-1] + reach, 2 * _BINS - 1)
    bins = np.rint((logs - centres[0]) / (centres[1] - centres[0])).clip(0, len(centres) - 1)
    cells = bins.astype(int) + len(centres) * pools[:, None]
    gathered = np.bincount(cells.ravel(), np.tile(chances, len(logs)), count * len(centres))
    return grid, gathered.reshape(count, -1) @ misfit(zoom * (centres[:, None] - grid))
