"""A schedule's time from its samples: their mean, which is what a long run pays."""

import math
from collections.abc import Sequence

import numpy as np

_FEWEST_TO_TELL = 20  # Among fewer samples, a single slow one may well be the schedule's habit.
_ALONE = 3  # A stall stands so many times as far above the median as any other sample.


def lone_stall(samples: Sequence[float]) -> int | None:
    """The position of a sample that is slow as no other is.

    A stall that comes once is put down to the machine. One that comes again counts in full.
    """
    if len(samples) < _FEWEST_TO_TELL:
        return None
    ordered = sorted(samples)
    middle, second, slowest = ordered[len(ordered) // 2], ordered[-2], ordered[-1]
    return samples.index(slowest) if slowest - middle > _ALONE * (second - middle) else None


def estimate(samples: Sequence[float]) -> tuple[float, float]:
    """The mean, without a lone stall, and its standard error."""
    kept = np.array(samples, dtype=float)
    if (stall := lone_stall(samples)) is not None:
        kept = np.delete(kept, stall)
    error = kept.std(ddof=1) / math.sqrt(len(kept)) if len(kept) > 1 else 0.0
    return float(kept.mean()), float(error)


def ratio_error(first: Sequence[float], second: Sequence[float]) -> float:
    """The relative standard error of the ratio of two times whose samples took turns.

    Noise that the two samples of a turn share cancels.
    """
    stalls = [stall for stall in map(lone_stall, (first, second)) if stall is not None]
    pairs = np.delete(np.array(list(zip(first, second, strict=False))), stalls, axis=0)
    shares = pairs / pairs.mean(axis=0)
    return float(np.std(shares[:, 0] - shares[:, 1], ddof=1) / math.sqrt(len(pairs)))
