"""When two arrays of numbers count as the same answer. docs/checking.md gives the reasons."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dse.execute.memory import Values
from dse.measure.checking.compared import Check
from dse.measure.checking.other_inputs import Inputs

Field = tuple[str, str, str]  # A check's name, and a field of its records.
_NUDGES = 8  # In a single nudged run, a cell's changes may cancel by chance.
_SAMPLE = 2**16


class Terms(NamedTuple):
    """What the cells of a result were made from."""

    sizes: Values  # 0 where that is unknown.
    per_cell: float = 1  # How many of them a cell may be the sum of.


def epsilon_of(dtype: np.dtype[Any]) -> float:
    """0 if the type is exact."""
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0


def differing(check: Check, actual: Values, reference: Values, terms: Terms | None) -> Values:
    dtype = actual.dtype
    if dtype.kind not in "fc":
        exact = not (check.rtol or check.atol or check.extra_rtol or check.extra_atol)
        if not exact or np.result_type(dtype, reference).kind == "f":
            actual = actual.astype(np.longdouble)  # Unlike a double, it holds every 64-bit integer.
        if exact:
            return np.array(actual != reference)
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.abs(actual - reference) <= allowance(check, reference, dtype, terms)
    return np.array(~(close | (actual == reference) | (np.isnan(actual) & np.isnan(reference))))


def allowance(check: Check, reference: Values, dtype: np.dtype[Any], terms: Terms | None) -> Any:
    """How far each cell may be off. Before `terms` has been measured, that is the least."""
    epsilon = epsilon_of(dtype)
    # Half the digits: a sum in another order passes, and a missing term does not.
    rtol = epsilon**0.5 if check.rtol is None else check.rtol
    sizes = np.abs(reference.astype(np.result_type(reference, float), copy=False))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    relative = (rtol + check.extra_rtol) * sizes + check.extra_atol
    if check.atol is not None or terms is None:
        return relative + (check.atol or 0)
    some = sizes.reshape(-1)
    if some.size > _SAMPLE:  # At random, since a stride could meet only one column.
        some = np.random.default_rng(0).choice(some, _SAMPLE)
    # Each value also counts once, so that a fill value sets no scale however often it comes.
    small, usual = np.minimum(
        *(np.quantile(each, (0.1, 0.5), method="lower") for each in (some, np.unique(some)))
    )
    rounding = min(rtol, max(_few_steps(epsilon), terms.per_cell * epsilon))
    return relative + np.where(
        terms.sizes > 0,
        rtol * np.minimum(terms.sizes, usual) + rounding * terms.sizes,
        rtol * min(small, 1) + rounding * min(some.max(), 1),
    )


def left_behind(actual: Values, reference: Values, given: Values, terms: Terms | None) -> Values:
    """The cells that kept their first value, though the reference moved by more than rounding.

    A small step, as of a solver, is within the tolerance of the value that it is added to.
    """
    sizes = np.maximum(np.abs(given), 0 if terms is None else terms.sizes)
    rounding = _few_steps(epsilon_of(actual.dtype)) * sizes
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray((actual == given) & (np.abs(reference - given) > rounding))


def measure_terms(
    run: Callable[[Inputs], dict[Field, Values]], inputs: Inputs, epsilon: float, seed: int
) -> dict[Field, Terms]:
    """From how far each cell of the results moves when the inputs change in their last bits."""
    rng = np.random.default_rng(seed)
    # Enough steps of `epsilon` that two terms which cancel are seldom nudged alike.
    nudge = min(4096 * epsilon, epsilon**0.5 / 8)
    plain = run(inputs)
    least: dict[Field, Values] = {}
    most: dict[Field, Values] = {}
    for _ in range(_NUDGES):
        results = run({b: _nudged(values, epsilon, nudge, rng) for b, values in inputs.items()})
        for name in results.keys() & plain.keys():
            with np.errstate(invalid="ignore", over="ignore"):
                moved = np.abs(results[name] - plain[name]).astype(float) / nudge
            least[name] = np.minimum(least.get(name, moved), moved)
            most[name] = np.maximum(most.get(name, moved), moved)
    input_cells = max((each.size for each in inputs.values()), default=1)
    input_size = max(map(_largest, inputs.values()), default=0.0)
    found = {}
    for name, sizes in most.items():
        count = input_cells / max(sizes.size, 1)
        term = max(_largest(plain[name]), input_size, input_size * input_size)
        reach = max(epsilon**-0.5 / 32, 8 * count**0.5) * term
        # A jump, as at a comparison with a fill value, says nothing of rounding. It is too large
        # for the inputs, or the same whatever the nudge.
        is_rounding = (sizes <= reach) & (least[name] < 0.99 * sizes)
        found[name] = Terms(np.where(is_rounding, sizes, 0), count)
    return found


def _nudged(values: Values, epsilon: float, nudge: float, rng: np.random.Generator) -> Values:
    """Reals changed in their last bits. They grow, so that small whole numbers truncate alike."""
    if values.dtype.kind not in "fc":
        return values
    factors = 1 + rng.uniform(epsilon, max(epsilon, rng.uniform(0.5, 1) * nudge), values.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        grown = np.asarray(values * factors).astype(values.dtype)
        # None leaves the array's range, where a position would be an index out of bounds.
        inside = np.abs(grown) <= _largest(values)
        return np.where(inside, grown, values / factors).astype(values.dtype)


def _few_steps(epsilon: float) -> float:
    return float(min(epsilon**0.75, 1024 * epsilon))


def _largest(values: Values) -> float:
    if values.dtype.kind not in "fc":
        return 0.0
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))
