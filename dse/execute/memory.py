"""The arrays behind a program's buffers, on one rank."""

import mmap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.backends.base import Backend
from dse.execute.scans import checksum, tally
from dse.program.buffers import Array, Buffer, fields_of, to_numpy, view, whole
from dse.program.extents import extent_of, overlapping
from dse.program.planning.plan import Plan
from dse.program.reach import is_array, reachable
from dse.program.statements import written_by

Values = np.ndarray[Any, Any]


@cache
def poison_of(dtype: np.dtype[Any], zeroed: bool = False) -> Values:
    """A value that no right answer is likely to hold. Since one may, zero is a second poison."""
    poison = np.zeros((), dtype)
    if zeroed:
        return poison
    for _, field in fields_of(poison):
        if field.dtype.kind in "fc":
            field[...] = complex(np.nan, np.nan) if field.dtype.kind == "c" else np.nan
        else:
            field[...] = field.dtype.kind == "b" or np.iinfo(field.dtype).max // 3
    return poison


class Memory:
    """Allocates on first use and never frees, since a pool could reissue memory still in use."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._backend = backend
        self._written = written_by(plan.statements)
        self._in_place = _reached_another_way(self._written, plan, backend)
        self._arrays: dict[Buffer, Array] = {}
        self._originals: dict[Buffer, Array] = {}  # Of the inputs that ops change.
        self._constants: dict[Buffer, tuple[int, Array]] = {}  # Of the rest, with their checksums.

    def __iter__(self) -> Iterator[Buffer]:
        """The whole buffers in use."""
        return iter(self._arrays)

    def array(self, buffer: Buffer) -> Array:
        root = whole(buffer)
        if root not in self._arrays:
            self._arrays[root] = self._create(root)
        return view(buffer, self._arrays[root])

    def download(self, buffer: Buffer) -> Values:
        return host_copy(self.array(buffer))

    def checksum(self, buffer: Buffer) -> int:
        return checksum(self.array(buffer), self._backend)

    def tally(self, buffer: Buffer) -> int:
        return tally(self.array(buffer), self._backend)

    def is_constant(self, buffer: Buffer) -> bool:
        return whole(buffer) in self._constants

    def restore(self, buffers: Iterable[Buffer] | None = None) -> None:
        """Give inputs that ops change (by default, all of them) their first values again."""
        for buffer in self._originals if buffers is None else buffers:
            self._arrays[buffer][...] = self._originals[buffer]
        self._backend.drain()

    def poison(self, zeroed: bool = False) -> None:
        """Spoil all outputs and scratch, so that no schedule passes on what another left."""
        for buffer, array in self._arrays.items():
            if buffer.initial is None and buffer.size:
                poison = poison_of(buffer.dtype, zeroed)
                if buffer.dtype.names:
                    self._load(buffer, np.full(buffer.shape, poison))
                else:
                    array.fill(poison.item())
            elif buffer.size and buffer not in self._originals and buffer not in self._constants:
                self._constants[buffer] = self.checksum(buffer), _safe(buffer.initial, array)
        self.restore()

    def repair(self, buffers: Iterable[Buffer] | None = None) -> list[Buffer]:
        """Restore the inputs that no op may change, and return those that had been."""
        kept = self._constants
        suspects = kept if buffers is None else filter(kept.__contains__, buffers)
        spoilt = [each for each in suspects if self.checksum(each) != kept[each][0]]
        for buffer in spoilt:
            self._load(buffer, kept[buffer][1])
        return spoilt

    def given(self, buffer: Buffer) -> Values | None:
        """What it held before any op ran, if it is of an input that ops change."""
        original = self._originals.get(whole(buffer))
        return None if original is None else to_numpy(view(buffer, original))

    def first_values(self) -> Iterator[tuple[Buffer, Values]]:
        """Of the inputs in use that may be written to. Call `poison` before."""
        kept = self._originals | {buffer: each[1] for buffer, each in self._constants.items()}
        for buffer, values in kept.items():
            if can_be_repaired(self._arrays[buffer]):  # Borrowed memory may not be.
                yield buffer, to_numpy(values)

    @contextmanager
    def altered(self, inputs: Mapping[Buffer, Values], zeroed: bool = False) -> Iterator[None]:
        """Poisoned memory, with these values in some inputs for as long as the block lasts."""
        self.poison(zeroed)
        try:
            for buffer, values in inputs.items():
                self._load(buffer, values)
            yield
        finally:
            for buffer in inputs.keys() & self._constants.keys():
                self._load(buffer, self._constants[buffer][1])

    def close(self) -> None:
        """Leave the user's inputs as they were given."""
        if lent := self._in_place & self._originals.keys():
            self.restore(lent)

    def _load(self, buffer: Buffer, values: Values) -> None:
        load(self._arrays[buffer], values, self._backend)

    def _create(self, buffer: Buffer) -> Array:
        if buffer.borrowed is not None:
            return self._borrow(buffer, buffer.borrowed)
        if buffer.initial is None:
            return self._backend.allocate(buffer.shape, buffer.dtype, buffer.host)
        if buffer in self._in_place:
            return self._borrow(buffer, buffer.initial)
        adopted = self._adopt(buffer)
        if buffer not in self._written and can_be_repaired(adopted):
            return adopted
        if buffer in self._written:
            self._originals[buffer] = adopted
        return self._copy(adopted, buffer.host)

    def _adopt(self, buffer: Buffer) -> Array:
        """An input where ops can reach it, with its axes in the same order in memory."""
        given = buffer.initial
        if self._backend.name == "cpu":
            return to_numpy(given)
        if given.flags.c_contiguous:
            return self._backend.adopt(given, buffer.host)
        axes = _slowest_first(given)
        return self._backend.adopt(given.transpose(axes), buffer.host).transpose(_inverse(axes))

    def _copy(self, array: Array, host: bool) -> Array:
        """With the same strides; on a GPU, less any gaps."""
        if array.flags.c_contiguous:
            copy = self._backend.allocate(array.shape, array.dtype, host)
        elif self._backend.name == "cpu" and all(array.strides):
            start, stop = extent_of(array)
            raw, first = np.empty(stop - start, np.uint8), array.ctypes.data - start
            copy = np.ndarray(array.shape, array.dtype, raw, first, array.strides)
        else:
            axes = _slowest_first(array)
            shape = tuple(array.shape[axis] for axis in axes)
            copy = self._backend.allocate(shape, array.dtype, host).transpose(_inverse(axes))
        copy[...] = array
        return copy

    def _borrow(self, buffer: Buffer, array: Array) -> Array:
        try:
            self._backend.borrow(array, buffer.host)
        except ProgramError as error:
            raise ProgramError(f"The memory of '{buffer.name}' cannot be used. {error}") from None
        if not buffer.size:  # A pointer to nothing is on neither side.
            array = self._backend.allocate(buffer.shape, buffer.dtype, buffer.host)
        if buffer in self._written and buffer.initial is not None:
            self._originals[buffer] = self._copy(array, buffer.host)
        return array


def host_copy(array: Array) -> Values:
    return np.array(array) if isinstance(array, np.ndarray) else to_numpy(array)


def load(array: Array, values: Values, backend: Backend) -> None:
    """Put host values into an array on either side."""
    on_host = isinstance(array, np.ndarray)
    array[...] = values if on_host else backend.adopt(values, host=False)
    if not on_host:
        backend.drain()


def can_be_repaired(array: Array) -> bool:
    """Not if it is read-only, or a file that a crash would leave spoilt."""
    if not isinstance(array, np.ndarray):
        return True
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return array.flags.writeable and not isinstance(owner, mmap.mmap)


def _reached_another_way(written: set[Buffer], plan: Plan, backend: Backend) -> set[Buffer]:
    """The changing inputs that an op also has in its args or variables.

    Given a copy, that op would miss the changes, which it sees in the application.
    """
    inputs = [
        buffer
        for buffer in written
        if buffer.initial is not None
        and buffer.borrowed is None
        and can_be_repaired(buffer.initial)
        and isinstance(buffer.initial, np.ndarray) == (buffer.host or backend.name == "cpu")
    ]
    if not inputs:
        return set()
    reached = [each.value for each in reachable(plan.statements) if is_array(each.value)]
    pairs = overlapping([*(each.initial for each in inputs), *reached])
    return {inputs[first] for first, second in pairs if first < len(inputs) <= second}


def _slowest_first(array: Array) -> list[int]:
    return sorted(range(len(array.shape)), key=lambda axis: -abs(array.strides[axis]))


def _inverse(axes: list[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


def _safe(initial: Array, array: Array) -> Array:
    """An input's values, in host memory that ops are not given."""
    if isinstance(initial, np.ndarray):
        shared = isinstance(array, np.ndarray) and np.may_share_memory(initial, array)
        return initial.copy() if shared else initial
    return to_numpy(initial)
