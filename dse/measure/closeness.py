"""When two arrays of numbers count as the same answer. docs/measuring.md gives the reasons."""

from typing import Any

import numpy as np

from dse.program.checks import Check

Values = np.ndarray[Any, Any]
_SAMPLE = 2**16


def allowance(check: Check, reference: Values, dtype: np.dtype[Any], terms: Values | None) -> Any:
    """How far each cell may be off.

    `terms` is the size of the numbers that each cell was made from: 0 where that is unknown, and
    None before it has been measured, which allows the least.
    """
    epsilon = float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0
    # Half the digits: a sum in another order passes, and a missing term does not.
    rtol = epsilon**0.5 if check.rtol is None else check.rtol
    sizes = np.abs(reference.astype(np.result_type(reference, float), copy=False))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    if check.atol is not None or (terms is None and epsilon):
        return rtol * sizes + (check.atol or 0)
    some = sizes.reshape(-1)
    if some.size > _SAMPLE:  # At random, since a stride could meet only one column.
        some = np.random.default_rng(0).choice(some, _SAMPLE)
    small, usual = np.quantile(some[some > 0], (0.1, 0.5), method="lower") if some.any() else (0, 0)
    if terms is None:
        return rtol * (sizes + small)
    rounding = min(rtol, epsilon**0.75, 1024 * epsilon) * terms
    return rtol * (sizes + np.where(terms > 0, np.minimum(terms, usual), small)) + rounding


def differing(check: Check, actual: Values, reference: Values, terms: Values | None) -> Values:
    dtype = actual.dtype
    if dtype.kind not in "fc":
        exact = not (check.rtol or check.atol)
        if not exact or np.result_type(dtype, reference).kind == "f":
            actual = actual.astype(np.longdouble)  # Unlike a double, it holds every 64-bit integer.
        if exact:
            return np.array(actual != reference)
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.abs(actual - reference) <= allowance(check, reference, dtype, terms)
    return np.array(~(close | (actual == reference) | (np.isnan(actual) & np.isnan(reference))))


def nudge_size(epsilon: float) -> float:
    """Enough steps of `epsilon` that two terms which cancel are seldom nudged alike."""
    return min(32 * epsilon, epsilon**0.5 / 8)


def nudged(values: Values, epsilon: float, rng: np.random.Generator) -> Values:
    """Reals grown in their last bits. Whole numbers among them still truncate alike."""
    if values.dtype.kind not in "fc":
        return values
    factors = 1 + rng.uniform(epsilon, nudge_size(epsilon), values.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        grown = np.asarray(values * factors).astype(values.dtype)
    return np.where(np.isfinite(grown), grown, values)


def largest(values: Values) -> float:
    if values.dtype.kind not in "fc":
        return 0.0
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))
