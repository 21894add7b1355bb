"""Compare what a schedule computed with what it should have."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.memory import Memory, poison_of
from dse.program.buffers import to_numpy
from dse.program.statements import Expectation

References = Mapping[str, np.ndarray[Any, Any]]


def take_references(expectations: Iterable[Expectation], memory: Memory) -> References:
    """Copies of the results that have no reference of their own, by buffer name."""
    references = {}
    for expectation in expectations:
        if expectation.reference is None:
            buffer = expectation.buffer
            values = references[buffer.name] = to_numpy(memory.array(buffer)).copy()
            poisoned = np.isclose(values, poison_of(buffer.dtype), 0, 0, equal_nan=True)
            if buffer.size and buffer.dtype.kind != "b" and poisoned.all():
                raise ProgramError(
                    f"The program as written leaves nothing but {poison_of(buffer.dtype)} in "
                    f"'{buffer.name}', which is what it was spoilt with, so no schedule could be "
                    f"checked against it. Does an op skip it, or read it without saying so?"
                )
    return references


def first_mismatch(
    expectations: Iterable[Expectation], memory: Memory, references: References
) -> str:
    """A description of the first wrong buffer, or an empty string."""
    compared = False
    for expectation in expectations:
        name = expectation.buffer.name
        reference = references.get(name) if expectation.reference is None else expectation.reference
        if reference is None:
            continue
        compared = True
        actual = to_numpy(memory.array(expectation.buffer))
        if problem := _mismatch(expectation, actual, to_numpy(reference)):
            return f"'{name}' {problem}"
    if not compared:
        return "none of its results exists in the program as written; name one with expect()"
    return ""


def _mismatch(
    expectation: Expectation, actual: np.ndarray[Any, Any], reference: np.ndarray[Any, Any]
) -> str:
    if reference.shape not in (actual.shape, ()):
        return f"has shape {actual.shape}, but {reference.shape} in the program as written"
    rtol, atol = expectation.rtol, expectation.atol
    if actual.dtype.kind not in "fc" and rtol is None and atol is None:
        wrong = np.asarray(actual != reference)
    else:
        # Half the digits: a sum in another order passes, and a missing term does not.
        digits = float(np.finfo(actual.dtype).eps) ** 0.5 if actual.dtype.kind in "fc" else 0.0
        rtol = digits if rtol is None else rtol
        if atol is None:
            atol = rtol * _typical_size(reference)
        wrong = np.asarray(~np.isclose(actual, reference, rtol, atol, equal_nan=True))
    if not wrong.any():
        return ""
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"differs in {int(wrong.sum()):,} of {wrong.size:,} places; at {list(map(int, first))} it "
        f"is {actual[first]} instead of {np.broadcast_to(reference, wrong.shape)[first]}"
    )


def _typical_size(reference: np.ndarray[Any, Any]) -> float:
    # The median, so that one huge value does not excuse errors in all the rest.
    sizes = np.abs(reference.reshape(-1)[:: max(1, reference.size // 4096)])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0
