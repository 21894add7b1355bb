"""Compare what a run left on this rank with what it should have, from one start."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dse.execute.backends.base import Backend
from dse.execute.memory import Memory, Values, poison_of
from dse.execute.scans import count_outside
from dse.measure.checking.checks import Check
from dse.measure.checking.closeness import (
    Terms,
    allowance,
    differing,
    largest,
    left_behind,
    terms_behind,
)
from dse.measure.checking.regions import index_of
from dse.measure.checking.starts import Start
from dse.program.buffers import Array, Buffer, fields_of, to_numpy, view, whole

_DEVICE_REALS = (np.float32, np.float64, np.complex64, np.complex128)
_Field = tuple[str, str, str]  # A check's name, and a field of its records.
Snapshot = dict[_Field, Values]


class Result(NamedTuple):
    """A host copy of a buffer that has yet to be compared."""

    check: Check
    checksum: int
    values: Values


class Answers:
    def __init__(self, memory: Memory, backend: Backend, start: Start | None = None) -> None:
        self._memory = memory
        self._backend = backend
        self.start = start or Start()
        self.key: dict[tuple[str, str], Values] = {}  # What the answer key left, by check.
        self.nudged: set[float] = set()  # The precisions whose rounding has been measured.
        self._terms: dict[_Field, Terms] = {}
        self._passed: dict[Check, set[int]] = defaultdict(set)
        self._bounds: dict[Check, list[Array]] = {}

    def can_compare(self, check: Check) -> bool:
        return check.reference is not None or check.name in self.key

    def unfamiliar(self, checks: Iterable[Check]) -> Iterator[Result]:
        """The results that cannot be passed where they lie."""
        for check in checks:
            checksum, bounds = self._memory.checksum(check.buffer), self._bounds.get(check)
            if checksum in self._passed[check]:
                continue
            array = self._memory.array(check.buffer)
            if not bounds or count_outside(array, bounds[0], bounds[1], self._backend):
                yield Result(check, checksum, self._memory.download(check.buffer))

    def mismatch(self, result: Result) -> tuple[str, set[float]]:
        """What is wrong with it, and the precisions whose rounding may yet excuse it."""
        check = result.check
        reference = self.key[check.name] if check.reference is None else to_numpy(check.reference)
        if reference.shape not in (result.values.shape, ()):
            return (
                f"'{check.buffer.name}' has shape {result.values.shape}, but {reference.shape} in "
                f"the program as written"
            ), set()
        wanted, given = dict(fields_of(reference)), self._given(check.buffer)
        for field, actual in fields_of(result.values):
            right, terms = wanted.get(field, reference), self._terms_of(check, field, actual)
            wrong = differing(check, actual, right, terms)
            is_real = actual.dtype.kind in "fc"
            tolerances = check.rtol, check.atol, check.extra_rtol, check.extra_atol
            if given is not None and is_real and tolerances == (None, None, 0, 0):
                wrong |= left_behind(actual, right, dict(fields_of(given))[field], terms)
            for box in check.exempt:
                wrong[index_of(box)] = False
            if wrong.any():
                right = np.broadcast_to(right, wrong.shape)
                rounded = is_real and check.atol is None
                rounded = rounded and bool(np.isfinite([actual[wrong], right[wrong]]).all())
                doubts = {float(np.finfo(actual.dtype).eps)} if rounded else set()
                when = f"before {check.overwriter} overwrites it, " if check.overwriter else ""
                difference = _difference(wrong, actual, right, self.start.zeroed)
                return f"{when}'{check.buffer.name}{field}' {difference}", doubts - self.nudged
        self._remember(result, reference, given)
        return "", set()

    def snapshot(self, checks: Iterable[Check], epsilon: float) -> Snapshot:
        """The results of that precision whose tolerance is left to dse."""
        return {
            (*check.name, field): values
            for check in checks
            if check.atol is None
            for field, values in fields_of(self._memory.download(check.buffer))
            if values.dtype.kind in "fc" and np.finfo(values.dtype).eps == epsilon
        }

    def learn(self, plain: Snapshot, nudged: Iterable[Snapshot]) -> None:
        """From how far the results move when the inputs are nudged."""
        moves: dict[_Field, tuple[Values, Values]] = {}
        for snapshot in nudged:
            for name in snapshot.keys() & plain.keys():
                with np.errstate(invalid="ignore", over="ignore"):
                    moved = np.abs(snapshot[name] - plain[name]).astype(float)
                least, most = moves.get(name, (moved, moved))
                moves[name] = np.minimum(least, moved), np.maximum(most, moved)
        inputs = [(values.size, largest(values)) for _, values in self.inputs()]
        cells, size = np.max(inputs or [(1, 0)], axis=0).tolist()
        for name, (least, most) in moves.items():
            count = cells / max(most.size, 1)
            self._terms[name] = terms_behind(plain[name], least, most, size, count)

    def inputs(self) -> Iterator[tuple[Buffer, Values]]:
        """As they are at this start."""
        for buffer, values in self._memory.first_values():
            yield buffer, self.start.inputs.get(buffer, values)

    def _terms_of(self, check: Check, field: str, values: Values) -> Terms | None:
        """None until rounding has been measured. The answer key may lack the result even then."""
        if values.dtype.kind not in "fc" or np.finfo(values.dtype).eps not in self.nudged:
            return None
        terms = self._terms.get((*check.name, field))
        return (
            terms if terms and terms.sizes.shape == values.shape else Terms(np.zeros(values.shape))
        )

    def _given(self, buffer: Buffer) -> Values | None:
        if whole(buffer) in self.start.inputs:
            return view(buffer, self.start.inputs[whole(buffer)])  # type: ignore[no-any-return]
        return self._memory.given(buffer)

    def _remember(self, result: Result, reference: Values, given: Values | None) -> None:
        check, dtype = result.check, result.values.dtype
        self._passed[check].add(result.checksum)
        # Sums by atomics differ in every run, so that no checksum comes twice.
        on_device = not isinstance(self._memory.array(check.buffer), np.ndarray)
        if len(self._passed[check]) > 1 and on_device and dtype in _DEVICE_REALS:
            # The margin covers the rounding of the bounds, and the corners of a complex square.
            terms = self._terms_of(check, "", result.values)
            room = 0.7 * allowance(check, reference, dtype, terms)
            if given is not None:  # So that a cell which was left behind falls outside.
                room = np.fmin(room, np.abs(reference - given) / 2)
            room = np.broadcast_to(room * (1 + 1j if dtype.kind == "c" else 1), check.buffer.shape)
            with suppress(MemoryError):
                self._bounds[check] = [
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
