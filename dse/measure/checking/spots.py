"""Memory that ops can reach but that is no buffer: arrays, variables and the state of C code.

Each kind is surveyed once. `notice` then finds what runs change, and only that becomes a `Spot`.
"""

import ctypes
from array import array as typed_array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np

from dse.execute.backends.base import Backend
from dse.execute.memory import Memory, Values, can_be_repaired, host_copy, load
from dse.execute.scans import checksum
from dse.measure.checking.c_memory import Block, blocks_behind, words_in
from dse.measure.checking.regions import differing_bytes
from dse.measure.checking.starts import displaced, varied
from dse.program.buffers import Array, address_of, to_numpy
from dse.program.extents import extent_of, overlapping
from dse.program.reach import C_DATA, Reached, is_array, members_of
from dse.program.statements import Statement

_MANY_VARIABLES = 8  # More, such as the items of a list, are watched as one.
_PADDING = 4096  # A block with less beside its buffers is those, as malloc rounded them up.
_STRUCT_BYTES = 4096  # A larger ctypes value is data, and holds no pointers.


@dataclass(eq=False)
class Spot:
    """Some memory to look at around each op."""

    name: str
    read: Callable[[], Values]
    ignored: Values | bool = False
    spoil: Callable[[], None] = lambda: None  # Makes the next write show, whatever it writes.
    is_reached_by: Callable[[Statement], bool] = lambda _: True


def shared_arrays(reached: Sequence[Reached], memory: Memory) -> dict[object, Reached]:
    """The writable arrays that two ops reach, and that are in no buffer, by their places."""
    views: dict[object, Reached] = {}
    for each in reached:
        if (array := _as_writable_array(each.value)) is not None:
            place = address_of(array), array.shape, array.strides, array.dtype
            views.setdefault(place, Reached(each.name, array)).ops.update(each.ops)
    if not views:
        return {}
    found = list(views.values())
    inputs = [buffer.initial for buffer in memory if buffer.initial is not None]
    everything = [*(each.value for each in found), *map(memory.array, memory), *inputs]
    declared = set()
    for one, other in overlapping(everything):
        if other >= len(found):
            declared.add(one)
        else:
            found[one].ops = found[other].ops = found[one].ops | found[other].ops
    return {
        place: each
        for index, (place, each) in enumerate(views.items())
        if len(each.ops) > 1 and index not in declared
    }


class SharedArray:
    """Unlike the other kinds it can be written to, so that what a run left there is no help."""

    def __init__(self, found: Reached, backend: Backend, first: Values | None) -> None:
        """`first` is what an array of integers held before any op ran."""
        self._name = f"the array '{found.name}'" if found.name else "an array in their args"
        self._array, self._backend, self._first = found.value, backend, first
        self._is_reached_by = found.may_be_used_by
        self._usual = host_copy(found.value)
        self._written: Values | None = None  # The cells that ops are known to write.
        self._has_changed = False

    @property
    def is_written(self) -> bool:
        return self._written is not None

    def vary(self) -> None:
        self._load(varied(self._usual))

    def learn_writes(self) -> None:
        """After `vary` and a run. This shows the writes that are the same in every run."""
        if self._first is None:
            written = differing_bytes(to_numpy(self._array), varied(self._usual))
        else:
            written = differing_bytes(self._first, self._usual)
        if written.any() and can_be_repaired(self._array):
            self._written, self._has_changed = written, True

    def spoil(self) -> None:
        if self._written is not None:
            self._load(np.where(self._written, displaced(self._usual), to_numpy(self._array)))

    def restore(self, after_varying: bool = False) -> None:
        if after_varying or self._has_changed:
            self._load(self._usual)

    def notice(self) -> None:
        if not self._has_changed:
            self._has_changed = bool(differing_bytes(to_numpy(self._array), self._usual).any())

    def spots(self) -> Iterator[Spot]:
        # The host launches a GPU's kernels one by one, so they cannot clash in its memory.
        is_beside_kernels = isinstance(self._array, np.ndarray) == (self._backend.name == "cpu")
        if self._has_changed and is_beside_kernels:
            read = partial(host_copy, self._array)
            yield Spot(self._name, read, spoil=self.spoil, is_reached_by=self._is_reached_by)

    def _load(self, values: Values) -> None:
        if can_be_repaired(self._array):
            load(self._array, values, self._backend)


class Variables:
    """Globals, attributes and items that ops give new numbers, strings or arrays."""

    def __init__(self, reached: Sequence[Reached], backend: Backend) -> None:
        holders = ((each, members_of(each.value)) for each in reached)
        self._holders = [(each, members, set[Any]()) for each, members in holders if members]
        self._backend = backend

    def notice(self) -> None:
        for holder, surveyed, rebound in self._holders:
            for name, member in members_of(holder.value).items():
                is_data = isinstance(member, Number | str | np.ndarray)
                if is_data and member is not surveyed.get(name, member):
                    rebound.add(name)

    def spots(self) -> Iterator[Spot]:
        for holder, _, rebound in self._holders:
            groups = (
                [[name] for name in rebound] if len(rebound) < _MANY_VARIABLES else [[*rebound]]
            )
            for names in groups:
                label = names[0] if isinstance(names[0], str) else holder.name
                yield Spot(f"the variable '{label}'", partial(self._stamps, holder.value, names))

    def _stamps(self, holder: Any, names: list[Any]) -> Values:
        """Eight bytes for the value of each."""
        members = members_of(holder)
        stamps = [self._stamp(members.get(name)) for name in names]
        return np.array(stamps, np.uint64).view(np.uint8)

    def _stamp(self, value: Any) -> int:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return checksum(value, self._backend)
        return hash(repr(value)) % 2**64 if isinstance(value, Number | str) else 0


class CState:
    """ctypes values, and the static and allocated memory of the libraries that ops call."""

    def __init__(self, reached: Sequence[Reached], memory: Memory, backend: Backend) -> None:
        self._memory, self._backend = memory, backend
        self._checksums = {each: checksum(each.read(), backend) for each in _c_blocks(reached)}
        self._changed: list[Block] = []

    def notice(self) -> None:
        for block, surveyed in list(self._checksums.items()):
            if checksum(block.read(), self._backend) != surveyed:
                self._changed.append(block)
                del self._checksums[block]

    def spots(self) -> Iterator[Spot]:
        extents = [extent_of(self._memory.array(each)) for each in self._memory if self._changed]
        for block in self._changed:
            declared = np.zeros(block.stop - block.start, bool)
            for start, stop in extents:
                declared[max(start - block.start, 0) : max(stop - block.start, 0)] = True
            if declared.size - np.count_nonzero(declared) >= _PADDING or not declared.any():
                yield Spot(block.name, block.read, declared)


def _as_writable_array(value: Any) -> Array:
    if isinstance(value, bytearray | typed_array | memoryview | np.ndarray):
        value = np.asarray(value)
    if not is_array(value) or value.dtype.hasobject or not value.size:
        return None
    return value if getattr(value.flags, "writeable", True) else None


def _c_blocks(reached: Sequence[Reached]) -> list[Block]:
    words = [each.value for each in reached if isinstance(each.value, int)]
    blocks, files = [], []
    for each in reached:
        if isinstance(each.value, C_DATA):
            start = ctypes.addressof(each.value)
            name = f"'{each.name}'" if each.name else "a ctypes value in their args"
            blocks.append(Block(name, start, start + ctypes.sizeof(each.value)))
            words += words_in(blocks[-1].read()[:_STRUCT_BYTES]).tolist()
        elif isinstance(each.value, ModuleType):
            files.append(vars(each.value).get("__file__") or "")
    return [*blocks, *blocks_behind(words, (each for each in files if each.endswith(".so")))]
