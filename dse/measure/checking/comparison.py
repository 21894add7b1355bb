"""Compare what a run left on this rank with what it should have. Nothing here is collective."""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import numpy as np

from dse.execute.memory import Values, poison_of
from dse.execute.scans import count_outside
from dse.measure.checking.compared import Check
from dse.measure.checking.other_inputs import Inputs
from dse.measure.checking.tolerance import (
    Field,
    Terms,
    allowance,
    differing,
    epsilon_of,
    left_behind,
)
from dse.measure.ranks import Ranks
from dse.program.buffers import Array, fields_of, to_numpy, view, whole

_DEVICE_REALS = (np.float32, np.float64, np.complex64, np.complex128)


class Result(NamedTuple):
    """A host copy of a buffer that has yet to be compared."""

    check: Check
    checksum: int
    values: Values


class Mismatch(NamedTuple):
    words: str
    epsilon: float = 0.0  # The precision whose rounding, once measured, may yet excuse it.


class Start:
    """What memory holds before a run, and the answer that the run must then give."""

    def __init__(self, ranks: Ranks, zeroed: bool = False) -> None:
        self._memory, self._backend = ranks.memory, ranks.backend
        self.zeroed = zeroed  # Outputs start as zeros, in place of the usual poison.
        self.inputs: Inputs = {}  # Those that are not as the user gave them.
        self.answer: dict[tuple[str, str], Values] = {}  # What the answer key left, by check.
        self.terms: dict[float, dict[Field, Terms]] = {}  # By precision, once measured.
        self._passed: dict[Hashable, set[int]] = defaultdict(set)
        self._bounds: dict[Hashable, list[Array]] = {}

    def in_memory(self) -> AbstractContextManager[None]:
        return self._memory.altered(self.inputs, self.zeroed)

    def fetch(self, check: Check) -> Result | None:
        """None if the result can be passed where it lies."""
        checksum, bounds = self._memory.checksum(check.buffer), self._bounds.get(check.identity)
        if checksum in self._passed[check.identity]:
            return None
        array = self._memory.array(check.buffer)
        if bounds and not count_outside(array, bounds[0], bounds[1], self._backend):
            return None
        return Result(check, checksum, self._memory.download(check.buffer))

    def mismatch(self, result: Result) -> Mismatch | None:
        check, name = result.check, result.check.buffer.name
        if check.reference is None and check.name not in self.answer:
            return None  # This key was not taken, or has no such buffer.
        right = self.answer[check.name] if check.reference is None else to_numpy(check.reference)
        if right.shape not in (result.values.shape, ()):
            shapes = f"{result.values.shape}, but {right.shape}"
            return Mismatch(f"'{name}' has shape {shapes} in the program as written")
        given = self._given(check)
        tolerances = check.rtol, check.atol, check.extra_rtol, check.extra_atol
        for field, actual in fields_of(result.values):
            wanted, epsilon = dict(fields_of(right)).get(field, right), epsilon_of(actual.dtype)
            terms = self._terms_of(check, field, actual)
            wrong = differing(check, actual, wanted, terms)
            if given is not None and epsilon and tolerances == (None, None, 0, 0):
                wrong |= left_behind(actual, wanted, dict(fields_of(given))[field], terms)
            wrong[check.exempt.mask(check.buffer.shape)] = False
            if wrong.any():
                wanted = np.broadcast_to(wanted, wrong.shape)
                when = f"before {check.overwriter} overwrites it, " if check.overwriter else ""
                words = f"{when}'{name}{field}' {_difference(wrong, actual, wanted, self.zeroed)}"
                is_in_doubt = terms is None and check.atol is None
                if is_in_doubt and epsilon and np.isfinite([actual[wrong], wanted[wrong]]).all():
                    return Mismatch(words, epsilon)
                return Mismatch(words)
        self._remember(result, right, given)
        return None

    def _terms_of(self, check: Check, field: str, values: Values) -> Terms | None:
        """None until rounding has been measured. The answer key may lack the result even then."""
        if (measured := self.terms.get(epsilon_of(values.dtype))) is None:
            return None
        terms = measured.get((*check.name, field))
        if terms is None or terms.sizes.shape != values.shape:
            return Terms(np.zeros(values.shape))
        return terms

    def _given(self, check: Check) -> Values | None:
        if whole(check.buffer) in self.inputs:
            return np.asarray(view(check.buffer, self.inputs[whole(check.buffer)]))
        return self._memory.given(check.buffer)

    def _remember(self, result: Result, reference: Values, given: Values | None) -> None:
        check, dtype = result.check, result.values.dtype
        self._passed[check.identity].add(result.checksum)
        # Sums by atomics differ in every run, so that no checksum comes twice.
        on_device = not isinstance(self._memory.array(check.buffer), np.ndarray)
        if len(self._passed[check.identity]) > 1 and on_device and dtype in _DEVICE_REALS:
            # The margin covers the rounding of the bounds, and the corners of a complex square.
            terms = self._terms_of(check, "", result.values)
            room = 0.7 * allowance(check, reference, dtype, terms)
            if given is not None:  # So that a cell which was left behind falls outside.
                room = np.fmin(room, np.abs(reference - given) / 2)
            room = np.broadcast_to(room * (1 + 1j if dtype.kind == "c" else 1), check.buffer.shape)
            with suppress(MemoryError):
                self._bounds[check.identity] = [
                    self._backend.adopt(np.asarray(reference + side * room, dtype), host=False)
                    for side in (-1, 1)
                ]


def poisoned(cells: Values, zeroed: bool) -> Values:
    if cells.dtype.kind in "fc" and not zeroed:
        return np.asarray(np.isnan(cells))
    return np.asarray(cells == poison_of(cells.dtype, zeroed))


def _difference(wrong: Values, actual: Values, right: Values, zeroed: bool) -> str:
    first: Any = np.unravel_index(wrong.argmax(), wrong.shape)
    cells = actual[wrong]
    blank = np.count_nonzero(poisoned(cells, zeroed))
    is_sure = cells.dtype.kind in "fc" and not zeroed
    kind = "NaN or never written" if is_sure else "perhaps never written"
    blanks = f" ({blank:,} {kind})" if blank else ""
    return (
        f"differs in {cells.size:,} of {wrong.size:,} places{blanks}; "
        f"at {list(map(int, first))} it is {actual[first]} instead of {right[first]}"
    )
