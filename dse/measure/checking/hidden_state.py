"""Memory that ops share but that is no buffer: arrays, variables and the state of C code.

All that ops can reach is surveyed once. Only what later runs change is watched around each op.
Ranks differ in what they find, but run together.
"""

from array import array as typed_array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from dse.execute.backends.base import Backend
from dse.execute.memory import Memory, Values, can_be_repaired, host_copy, load
from dse.execute.scans import checksum
from dse.measure.checking.c_memory import Block, blocks_behind
from dse.measure.checking.cells import differing_bytes
from dse.measure.checking.other_inputs import displaced, varied
from dse.measure.checking.serial import Serial, Watch
from dse.measure.checking.stray_writes import LastWriters
from dse.program.buffers import address_of, to_numpy
from dse.program.extents import extent_of, overlapping
from dse.program.reach import Reached, is_array, members_of, reachable
from dse.program.statements import Statement

# Variables and C state take long to look through. What ops use has changed within so many runs.
_NOTICES = 12
_MANY_VARIABLES = 8  # More, such as the items of a list, are watched as one.
_PADDING = 4096  # A block with less beside its buffers is those, as malloc rounded them up.


@dataclass(eq=False)
class _Spot:
    """Some memory to look at around each op."""

    name: str
    read: Callable[[], Values]
    ignored: Values | bool = False
    is_reached_by: Callable[[Statement], bool] = lambda _: True


class _SharedArray(_Spot):
    """Unlike other spots it can be written to, so that what a run left there is no help."""

    def __init__(self, found: Reached, backend: Backend) -> None:
        name = f"the array '{found.name}'" if found.name else "an array in their args"
        super().__init__(name, partial(host_copy, found.value), False, found.may_be_used_by)
        self.array, self._backend = found.value, backend
        self.usual = self.read()
        self.written: Values | None = None  # The cells that ops are known to write.
        self.has_changed = False

    def load(self, values: Values) -> None:
        if can_be_repaired(self.array):
            load(self.array, values, self._backend)

    def spoil(self) -> None:
        """Make the next write show, whatever it writes."""
        if self.written is not None:
            self.load(np.where(self.written, displaced(self.usual), to_numpy(self.array)))


class HiddenState:
    """Make it before the ops first run, and `survey` once they have set themselves up."""

    def __init__(self, serial: Serial) -> None:
        self._serial, self._backend = serial, serial.ranks.backend
        found = _shared_arrays(reachable(serial.statements), serial.memory)
        # Integers cannot be varied, so only their first values show what ops write.
        self._first = {
            place: host_copy(each.value)
            for place, each in found.items()
            if each.value.dtype.kind in "biu"
        }
        self._arrays: list[_SharedArray] = []
        # Each holder of variables, its members when surveyed, and those since given new values.
        self._holders: list[tuple[Reached, dict[Any, Any], set[Any]]] = []
        self._checksums: dict[Block, int] = {}
        self._changed_blocks: set[Block] = set()
        self._notices = 0

    def survey(self, run: Callable[[], None]) -> None:
        """Collective. Memory must be as a right run leaves it."""
        reached, backend = reachable(self._serial.statements), self._backend
        found = _shared_arrays(reached, self._serial.memory)
        self._arrays = [_SharedArray(each, backend) for each in found.values()]
        if backend.name == "cpu":  # A GPU's kernels are launched one by one.
            self._holders = [(each, members_of(each.value), set()) for each in reached]
            self._checksums = {b: checksum(b.read(), backend) for b in blocks_behind(reached)}
        if not self._serial.ranks.any(self._arrays):
            return
        # A run on other values shows the writes that are the same in every run.
        try:
            for array in self._arrays:
                array.load(varied(array.usual))
            run()
            for place, array in zip(found, self._arrays, strict=True):
                if place in self._first:
                    written = differing_bytes(self._first[place], array.usual)
                else:
                    written = differing_bytes(array.read(), varied(array.usual))
                if written.any() and can_be_repaired(array.array):
                    array.written, array.has_changed = written, True
        finally:
            for array in self._arrays:
                array.load(array.usual)

    @property
    def can_spoil(self) -> bool:
        return any(array.written is not None for array in self._arrays)

    def spoil(self) -> None:
        for array in self._arrays:
            array.spoil()

    def restore(self) -> None:
        for array in self._arrays:
            if array.has_changed:
                array.load(array.usual)

    def notice(self) -> None:
        """Call it after a run, to note what has changed since the survey."""
        for array in self._arrays:
            if not array.has_changed:
                array.has_changed = bool(differing_bytes(to_numpy(array.array), array.usual).any())
        self._notices += 1
        if self._notices > _NOTICES:
            return
        for holder, surveyed, rebound in self._holders:
            for name, member in members_of(holder.value).items() if surveyed else ():
                is_data = isinstance(member, Number | str | np.ndarray)
                if is_data and member is not surveyed.get(name, member):
                    rebound.add(name)
        for block in self._checksums.keys() - self._changed_blocks:
            if checksum(block.read(), self._backend) != self._checksums[block]:
                self._changed_blocks.add(block)

    def clash(self, run: Callable[[Watch | None], None]) -> str:
        """Collective. Two ops that change the same cells, and may run at the same time."""
        # The host launches a GPU's kernels one by one, so they cannot clash in its memory.
        on_cpu = self._backend.name == "cpu"
        changed = (each for each in self._arrays if each.has_changed)
        arrays = [each for each in changed if isinstance(each.array, np.ndarray) == on_cpu]
        others = [*self._variable_spots(), *self._block_spots()]
        if not self._serial.ranks.any(arrays or others):
            return ""
        # Counters and timers differ after every run, and carry no data from op to op.
        run(None)
        ends = [spot.read() for spot in others]
        run(None)
        for spot, end in zip(others, ends, strict=True):
            spot.ignored |= _whole_words(end != spot.read())
        clashes: list[str] = []
        try:
            # A write of what is there already does not show, so each write meets two values.
            run(self._watch([*arrays, *others], clashes, spoils=False))
            self.spoil()
            run(self._watch(arrays, clashes, spoils=True))
        finally:
            self.restore()
        return self._serial.ranks.first(next(iter(clashes), ""))

    def _watch(self, spots: Sequence[_Spot], clashes: list[str], spoils: bool) -> Watch:
        writers = {spot: LastWriters(self._serial, spot.read().shape) for spot in spots}

        @contextmanager
        def watch(op: int) -> Iterator[None]:
            statement = self._serial.statements[op]
            watched = spots if statement.op.kind in ("kernel", "host") else []
            before = {spot: spot.read() for spot in watched if spot.is_reached_by(statement)}
            yield
            changes = [(spot, differing_bytes(spot.read(), was)) for spot, was in before.items()]
            for spot, changed in changes:
                if spoils and isinstance(spot, _SharedArray) and changed.any():
                    spot.spoil()
                for earlier in writers[spot].racing(op, changed & np.logical_not(spot.ignored)):
                    clashes.append(f"{earlier} and {statement} both change {spot.name}")

        return watch

    def _variable_spots(self) -> Iterator[_Spot]:
        def read(holder: Any, names: list[Any]) -> Values:
            members = members_of(holder)
            stamps = [_stamp(members.get(name), self._backend) for name in names]
            return np.array(stamps, np.uint64).view(np.uint8)

        for holder, _, rebound in self._holders:
            groups = [[n] for n in rebound] if len(rebound) < _MANY_VARIABLES else [list(rebound)]
            for names in groups:
                label = names[0] if isinstance(names[0], str) else holder.name
                yield _Spot(f"the variable '{label}'", partial(read, holder.value, names))

    def _block_spots(self) -> Iterator[_Spot]:
        memory = self._serial.memory
        extents = [extent_of(memory.array(each)) for each in memory if self._changed_blocks]
        for block in sorted(self._changed_blocks):
            declared = np.zeros(block.stop - block.start, bool)
            for start, stop in extents:
                declared[max(start - block.start, 0) : max(stop - block.start, 0)] = True
            if declared.size - np.count_nonzero(declared) >= _PADDING or not declared.any():
                yield _Spot(block.name, block.read, ignored=declared)


def _shared_arrays(reached: Sequence[Reached], memory: Memory) -> dict[object, Reached]:
    """The writable arrays that two ops reach, and that are in no buffer, by their places."""
    views: dict[object, Reached] = {}
    for each in reached:
        array = each.value
        if isinstance(array, bytearray | typed_array | memoryview | np.ndarray):
            array = np.asarray(array)
        has_numbers = is_array(array) and array.size and not array.dtype.hasobject
        if has_numbers and getattr(array.flags, "writeable", True):
            place = address_of(array), array.shape, array.strides, array.dtype
            views.setdefault(place, Reached(each.name, array)).ops.update(each.ops)
    found = list(views.values())
    inputs = [buffer.initial for buffer in memory if buffer.initial is not None]
    everything = [*(each.value for each in found), *map(memory.array, memory), *inputs]
    declared = set()
    for one, other in overlapping(everything) if found else ():
        if other >= len(found):
            declared.add(one)
        else:
            found[one].ops = found[other].ops = found[one].ops | found[other].ops
    return {
        place: each
        for index, (place, each) in enumerate(views.items())
        if len(each.ops) > 1 and index not in declared
    }


def _stamp(value: Any, backend: Backend) -> int:
    """Eight bytes that change with a variable's value."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return checksum(value, backend)
    return hash(repr(value)) % 2**64 if isinstance(value, Number | str) else 0


def _whole_words(changed: Values) -> Values:
    """A counter's upper bytes seldom change, but belong to it."""
    padded = np.pad(changed, (0, -changed.size % 8)).reshape(-1, 8)
    return padded.any(axis=1).repeat(8)[: changed.size]
