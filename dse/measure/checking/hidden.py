"""What ops share without declaring it. Ranks differ in what they find, but run together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from dse.execute.memory import Values, host_copy
from dse.measure.checking.footprints import Writers
from dse.measure.checking.regions import differing_bytes
from dse.measure.checking.serial import Serial, Watch
from dse.measure.checking.spots import CState, SharedArray, Spot, Variables, shared_arrays
from dse.program.reach import reachable

# Variables and C state take long to look through. What ops use has changed within so many runs.
_NOTICES = 12


class Hidden:
    """Make it before the ops first run, and `survey` once they have set themselves up."""

    def __init__(self, serial: Serial) -> None:
        self._serial, self._backend = serial, serial.ranks.binder.backend
        found = shared_arrays(reachable(serial.statements), serial.memory)
        self._first = {
            place: host_copy(each.value)
            for place, each in found.items()
            if each.value.dtype.kind in "biu"
        }
        self._arrays: list[SharedArray] = []
        self._others: list[Variables | CState] = []
        self._notices = 0

    def survey(self, run: Callable[[], None]) -> None:
        """Collective. Memory must be as a right run leaves it."""
        reached, memory = reachable(self._serial.statements), self._serial.memory
        self._arrays = [
            SharedArray(each, self._backend, self._first.get(place))
            for place, each in shared_arrays(reached, memory).items()
        ]
        if self._backend.name == "cpu":  # A GPU's kernels are launched one by one.
            self._others = [
                Variables(reached, self._backend),
                CState(reached, memory, self._backend),
            ]
        if not self._serial.ranks.any(self._arrays):
            return
        try:
            for array in self._arrays:
                array.vary()
            run()
            for array in self._arrays:
                array.learn_writes()
        finally:
            for array in self._arrays:
                array.restore(after_varying=True)

    @property
    def can_spoil(self) -> bool:
        return any(array.is_written for array in self._arrays)

    def spoil(self) -> None:
        for array in self._arrays:
            array.spoil()

    def restore(self) -> None:
        for array in self._arrays:
            array.restore()

    def notice(self) -> None:
        self._notices += 1
        for each in (*self._arrays, *(self._others if self._notices <= _NOTICES else ())):
            each.notice()

    def clash(self, run: Callable[[Watch | None], None]) -> str:
        """Collective. Two ops that change the same cells, and may run at the same time."""
        arrays = [spot for each in self._arrays for spot in each.spots()]
        others = [spot for each in self._others for spot in each.spots()]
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

    def _watch(self, spots: list[Spot], clashes: list[str], spoils: bool) -> Watch:
        statements, orders = self._serial.statements, self._serial.orders
        writers = {spot: Writers(spot.read().shape) for spot in spots}

        @contextmanager
        def watch(op: int) -> Iterator[None]:
            watched = spots if statements[op].op.kind in ("kernel", "host") else []
            before = {spot: spot.read() for spot in watched if spot.is_reached_by(statements[op])}
            yield
            changes = [(spot, differing_bytes(spot.read(), was)) for spot, was in before.items()]
            for spot, changed in changes:
                if changed.any():
                    if spoils:
                        spot.spoil()
                    for earlier in writers[spot].follow(op, changed & np.logical_not(spot.ignored)):
                        if orders.may_overlap(earlier, op):
                            pair = f"{statements[earlier]} and {statements[op]}"
                            clashes.append(f"{pair} both change {spot.name}")

        return watch


def _whole_words(changed: Values) -> Values:
    """A counter's upper bytes seldom change, but belong to it."""
    padded = np.pad(changed, (0, -changed.size % 8)).reshape(-1, 8)
    return padded.any(axis=1).repeat(8)[: changed.size]
