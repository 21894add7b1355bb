"""Compare what a schedule left on this rank with what it should have."""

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
from dse.measure.checking.regions import Box, index_of
from dse.program.buffers import Array, Buffer, fields_of, to_numpy

_DEVICE_REALS = (np.float32, np.float64, np.complex64, np.complex128)


class Result(NamedTuple):
    """A host copy of a buffer that has yet to be compared."""

    check: Check
    zeroed: bool  # Which poison its run started from.
    checksum: int
    values: Values


class Answers:
    def __init__(self, memory: Memory, backend: Backend) -> None:
        self._memory = memory
        self._backend = backend
        self._written: dict[tuple[str, bool], Values] = {}  # By name and poison.
        self._terms: dict[str, Terms] = {}
        self._passed: dict[tuple[Check, bool], set[int]] = defaultdict(set)
        self._bounds: dict[tuple[Check, bool], list[Array]] = {}
        self._unfilled: dict[tuple[Buffer, int], int] = {}  # By checksum.
        self.blanks: dict[Check, str] = {}  # Words on the cells that passed but hold no number.
        self.unmoved: set[Check] = set()  # Inputs whose answer is what they were given.

    def take_as_written(self, checks: Iterable[Check], zeroed: bool) -> None:
        """Keep the results that have no reference of their own."""
        for check in checks:
            if check.reference is None:
                name, values = check.buffer.name, self._download(check)
                first = self._written[name, False] if zeroed else values
                self._written[name, False] = first
                same = first.tobytes() == values.tobytes() if zeroed else True
                self._written[name, True] = first if same else values

    def all_poison(self, checks: Iterable[Check]) -> dict[str, bool]:
        """Whether the program as written left nothing else, in each result that has cells."""
        return {
            name: all(cells.all() for _, cells in self._blank_cells(check, values))
            for check in checks
            if check.reference is None and check.buffer.size
            for name in [check.buffer.name]
            for values in [self._written[name, False]]
        }

    def can_compare(self, check: Check) -> bool:
        return check.reference is not None or (check.buffer.name, False) in self._written

    def unfamiliar(self, checks: Iterable[Check]) -> Iterator[Result]:
        """The results that cannot be passed where they lie."""
        zeroed = self._memory.zeroed
        for check in filter(self.can_compare, checks):
            checksum, bounds = (
                self._memory.checksum(check.buffer),
                self._bounds.get((check, zeroed)),
            )
            if checksum in self._passed[check, zeroed]:
                continue
            array = self._memory.array(check.buffer)
            if not bounds or count_outside(array, bounds[0], bounds[1], self._backend):
                yield Result(check, zeroed, checksum, self._download(check))

    def mismatch(self, result: Result) -> tuple[str, set[float]]:
        """What is wrong with it, and the precisions whose rounding may yet excuse it."""
        check, reference = result.check, self._reference(result)
        if reference.shape not in (result.values.shape, ()):
            return (
                f"'{check.buffer.name}' has shape {result.values.shape}, but {reference.shape} in "
                f"the program as written"
            ), set()
        wanted, given = dict(fields_of(reference)), self._memory.given(check.buffer)
        for field, actual in fields_of(result.values):
            name, right = check.buffer.name + field, wanted.get(field, reference)
            wrong = differing(check, actual, right, self._terms.get(name))
            if given is not None and actual.dtype.kind in "fc" and check.rtol is check.atol is None:
                first = dict(fields_of(given))[field]
                wrong |= left_behind(actual, right, first, self._terms.get(name))
            for box in check.exempt:
                wrong[index_of(box)] = False
            if wrong.any():
                right = np.broadcast_to(right, wrong.shape)
                rounded = actual.dtype.kind in "fc" and check.atol is None
                rounded = rounded and bool(np.isfinite([actual[wrong], right[wrong]]).all())
                doubts = {float(np.finfo(actual.dtype).eps)} if rounded else set()
                return f"'{name}' {_difference(wrong, actual, right, result.zeroed)}", doubts
        self._remember(result, reference, given)
        return "", set()

    def count_unfilled(self, buffer: Buffer) -> int:
        """The cells that still hold the first poison."""
        key = buffer, self._memory.checksum(buffer)
        if key not in self._unfilled:
            self._unfilled[key] = _count_poison(to_numpy(self._memory.array(buffer)), zeroed=False)
        return self._unfilled[key]

    def snapshot(self, checks: Iterable[Check], epsilon: float) -> dict[str, Values]:
        """The results of that precision whose tolerance is left to dse."""
        return {
            check.buffer.name + field: values
            for check in checks
            if check.atol is None
            for field, values in fields_of(self._download(check))
            if values.dtype.kind in "fc" and np.finfo(values.dtype).eps == epsilon
        }

    def learn(self, plain: dict[str, Values], nudged: Iterable[dict[str, Values]]) -> None:
        """From how far the results move when the inputs are nudged."""
        moves: dict[str, tuple[Values, Values]] = {}
        for snapshot in nudged:
            for name, values in snapshot.items():
                with np.errstate(invalid="ignore", over="ignore"):
                    moved = np.abs(values - plain[name]).astype(float)
                least, most = moves.get(name, (moved, moved))
                moves[name] = np.minimum(least, moved), np.maximum(most, moved)
        inputs = [(values.size, largest(values)) for _, values in self._memory.first_values()]
        cells, size = np.max(inputs or [(1, 0)], axis=0).tolist()
        for name, (least, most) in moves.items():
            count = cells / max(most.size, 1)
            self._terms[name] = terms_behind(plain[name], least, most, size, count)

    def learn_nothing(self, result: Result, epsilon: float) -> None:
        """For a result that the program as written does not have."""
        for field, values in fields_of(result.values):
            name = result.check.buffer.name + field
            if values.dtype.kind in "fc" and np.finfo(values.dtype).eps == epsilon:
                known = self._terms.get(name)
                if known is None or known.sizes.shape != values.shape:
                    self._terms[name] = Terms(np.zeros(values.shape))

    def _download(self, check: Check) -> Values:
        array = self._memory.array(check.buffer)
        return np.array(array) if isinstance(array, np.ndarray) else to_numpy(array)

    def _reference(self, result: Result) -> Values:
        if result.check.reference is not None:
            return to_numpy(result.check.reference)
        return self._written[result.check.buffer.name, result.zeroed]

    def _remember(self, result: Result, reference: Values, given: Values | None) -> None:
        check, dtype = result.check, result.values.dtype
        passed = self._passed[check, result.zeroed]
        if not passed and not result.zeroed:
            self.blanks[check] = self._blank_words(result)
            if given is not None and given.size and given.tobytes() == result.values.tobytes():
                self.unmoved.add(check)
        passed.add(result.checksum)
        # Sums by atomics differ in every run, so that no checksum comes twice.
        on_device = not isinstance(self._memory.array(check.buffer), np.ndarray)
        if len(passed) > 1 and on_device and dtype in _DEVICE_REALS:
            # The margin covers the rounding of the bounds, and the corners of a complex square.
            room = 0.7 * allowance(check, reference, dtype, self._terms.get(check.buffer.name))
            if given is not None:  # So that a cell which was left behind falls outside.
                room = np.fmin(room, np.abs(reference - given) / 2)
            room = np.broadcast_to(room * (1 + 1j if dtype.kind == "c" else 1), check.buffer.shape)
            with suppress(MemoryError):
                self._bounds[check, result.zeroed] = [
                    self._backend.adopt(np.asarray(reference + side * room, dtype), host=False)
                    for side in (-1, 1)
                ]

    def _blank_words(self, result: Result) -> str:
        check, found = result.check, []
        for field, blank in self._blank_cells(check, result.values):
            counted = _mask(blank.shape, check.written)
            for box in check.exempt:
                counted[index_of(box)] = False
            if count := np.count_nonzero(blank & counted):
                found.append(
                    f"{count:,} of the {np.count_nonzero(counted):,} checked cells of "
                    f"'{check.buffer.name}{field}' are NaN or never written"
                )
        return "; ".join(found)

    def _blank_cells(self, check: Check, values: Values) -> Iterator[tuple[str, Values]]:
        again = self._written.get((check.buffer.name, True)) if check.reference is None else None
        for field, cells in fields_of(values):
            if cells.dtype.kind in "fc":
                yield field, np.asarray(np.isnan(cells))
            elif again is not None:
                followed = dict(fields_of(again))[field] == 0
                yield field, np.asarray((cells == poison_of(cells.dtype)) & followed)
            else:
                yield field, np.zeros(cells.shape, bool)


def _mask(shape: tuple[int, ...], boxes: Iterable[Box] | None) -> Values:
    mask = np.full(shape, boxes is None)
    for box in boxes or ():
        mask[index_of(box)] = True
    return mask


def _count_poison(cells: Values, zeroed: bool) -> int:
    blank = np.isnan(cells) if cells.dtype.kind in "fc" else cells == poison_of(cells.dtype, zeroed)
    return int(np.count_nonzero(blank))


def _difference(wrong: Values, actual: Values, right: Values, zeroed: bool) -> str:
    first: Any = np.unravel_index(wrong.argmax(), wrong.shape)
    cells = actual[wrong]
    blank = _count_poison(cells, zeroed)
    kind = "NaN or never written" if cells.dtype.kind in "fc" else "perhaps never written"
    blanks = f" ({blank:,} {kind})" if blank else ""
    return (
        f"differs in {cells.size:,} of {wrong.size:,} places{blanks}; "
        f"at {list(map(int, first))} it is {actual[first]} instead of {right[first]}"
    )
