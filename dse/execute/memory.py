"""The arrays behind a program's buffers, on one rank."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.backends.base import Backend
from dse.execute.scans import checksum
from dse.program.buffers import Array, Buffer, fields_of, to_numpy, view, whole
from dse.program.planning.plan import Plan
from dse.program.statements import written_by

Values = np.ndarray[Any, Any]


def poison_of(dtype: np.dtype[Any], zeroed: bool = False) -> Values:
    """A value that no right answer is likely to hold.

    Any whole number may be right by chance, so `zeroed` gives those a second one.
    """
    poison = np.zeros((), dtype)
    for _, field in fields_of(poison):
        if field.dtype.kind in "fc":
            field[...] = complex(np.nan, np.nan) if field.dtype.kind == "c" else np.nan
        elif not zeroed:
            field[...] = field.dtype.kind == "b" or np.iinfo(field.dtype).max // 3
    return poison


class Memory:
    """Allocates on first use and never frees, since a pool could reissue memory still in use."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._backend = backend
        self._written = written_by(plan.statements)
        self._arrays: dict[Buffer, Array] = {}
        self._originals: dict[Buffer, Array] = {}  # Of the inputs that ops change.
        self._constants: dict[Buffer, tuple[int, Array]] = {}  # Of the rest, with their checksums.
        self.zeroed = False  # Whether cells that nothing wrote hold the second poison.

    def __contains__(self, buffer: Buffer) -> bool:
        return buffer in self._arrays

    def array(self, buffer: Buffer) -> Array:
        root = whole(buffer)
        if root not in self._arrays:
            self._arrays[root] = self._create(root)
        return view(buffer, self._arrays[root])

    def checksum(self, buffer: Buffer) -> int:
        return checksum(self.array(buffer), self._backend)

    @property
    def has_whole_numbers(self) -> bool:
        """Whether `zeroed` makes a difference to the poison."""
        dtypes = {each.dtype for each in self._arrays if each.initial is None}
        return any(poison_of(each).tobytes() != poison_of(each, True).tobytes() for each in dtypes)

    def restore(self, buffers: Iterable[Buffer] | None = None) -> None:
        """Give inputs that ops change (by default, all of them) their first values again."""
        for buffer in self._originals if buffers is None else buffers:
            self._arrays[buffer][...] = self._originals[buffer]
        self._backend.drain()

    def poison(self, zeroed: bool = False) -> None:
        """Spoil all outputs and scratch, so that no schedule passes on what another left."""
        self.zeroed = zeroed and self.has_whole_numbers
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

    def repair(self) -> list[Buffer]:
        """Restore the inputs that no op may change, and return those that had been."""
        spoilt = [each for each, kept in self._constants.items() if self.checksum(each) != kept[0]]
        for buffer in spoilt:
            self._load(buffer, self._constants[buffer][1])
        return spoilt

    def given(self, buffer: Buffer) -> Values | None:
        """What it held before any op ran, if it is of an input that ops change."""
        original = self._originals.get(whole(buffer))
        return None if original is None else to_numpy(view(buffer, original))

    @contextmanager
    def kept(self, buffers: Iterable[Buffer]) -> Iterator[None]:
        """Undo what the block does to these."""
        saved = {each: np.array(to_numpy(self.array(each))) for each in buffers}
        yield
        for buffer, values in saved.items():
            if to_numpy(self.array(buffer)).tobytes() != values.tobytes():
                self._load(buffer, values)

    def first_values(self) -> Iterator[tuple[Buffer, Values]]:
        """Of the inputs in use. Call `poison` before."""
        kept = self._originals | {buffer: each[1] for buffer, each in self._constants.items()}
        return ((buffer, to_numpy(values)) for buffer, values in kept.items())

    @contextmanager
    def altered(self, change: Callable[[Values], Values]) -> Iterator[None]:
        """Poisoned memory, with other values in the inputs for as long as the block lasts."""
        self.poison()
        try:
            for buffer, values in self.first_values():
                if _can_be_repaired(self._arrays[buffer]):  # Borrowed memory may not be.
                    self._load(buffer, change(values))
            yield
        finally:
            self.repair()
            self.restore()

    def _load(self, buffer: Buffer, values: Array) -> None:
        self.array(buffer)[...] = self._backend.adopt(values, buffer.host)
        self._backend.drain()

    def _create(self, buffer: Buffer) -> Array:
        if buffer.borrowed is not None:
            return self._borrow(buffer, buffer.borrowed)
        if buffer.initial is None:
            return self._backend.allocate(buffer.shape, buffer.dtype, buffer.host)
        adopted = self._backend.adopt(buffer.initial, buffer.host)
        if buffer not in self._written and _can_be_repaired(adopted):
            return adopted
        # Ops work on a copy, so the user's array is never changed.
        array = self._backend.allocate(buffer.shape, buffer.dtype, buffer.host)
        array[...] = adopted
        if buffer in self._written:
            self._originals[buffer] = adopted
        return array

    def _borrow(self, buffer: Buffer, array: Array) -> Array:
        changes = buffer in self._written or buffer.initial is None
        try:
            self._backend.borrow(array, buffer.host)
        except ProgramError as error:
            raise ProgramError(f"The memory of '{buffer.name}' cannot be used. {error}") from None
        if not buffer.size:  # A pointer to nothing is on neither side.
            array = self._backend.allocate(buffer.shape, buffer.dtype, buffer.host)
        if changes and buffer.initial is not None:
            self._originals[buffer] = self._backend.allocate(
                buffer.shape, buffer.dtype, buffer.host
            )
            self._originals[buffer][...] = array
        return array


def _can_be_repaired(array: Array) -> bool:
    """Not if it is read-only, or a file that a crash would leave spoilt."""
    if not isinstance(array, np.ndarray):
        return True
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return array.flags.writeable and not isinstance(owner, mmap.mmap)


def _safe(initial: Array, array: Array) -> Array:
    """An input's values, in host memory that ops are not given."""
    if isinstance(initial, np.ndarray):
        shared = isinstance(array, np.ndarray) and np.may_share_memory(initial, array)
        return initial.copy() if shared else initial
    return to_numpy(initial)
