"""Made-up input values that any rank can work out for any position, and limits on settings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import dse


def value_at(positions: NDArray[Any]) -> NDArray[np.float64]:
    """Scattered values from 0.5 to 1.5."""
    # Whole-number arithmetic gives the same bits on every machine, as a resume needs.
    return 0.5 + (positions.astype(np.int64) % 2**31 * 2654435761 % 2**32) / 2**32


def check_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise dse.InputError(f"{name} must be from {least} to {most}, not {value}.")
