"""What issues a list of calls. This is the Python executor; `native/loop.py` has the other."""

from array import array
from collections.abc import Callable, Sequence
from time import perf_counter

from dse.program.kernels import Call

# A call that notes the time, and a function that gives its last note, by the host's clock.
Stamp = tuple[Call, Callable[[], float]]
# What a failed loop gave to the streams may still be queued, so it is never freed.
_failed: list["Loop"] = []


class Loop:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        # Its one item is the index of the call in progress, or -1. Any thread may read it.
        self.position = array("q", [-1])

    def run(self, iterations: int = 1) -> float:
        """The seconds that all the iterations took."""
        try:
            return self._time(iterations)
        except BaseException:
            _failed.append(self)
            raise

    def _time(self, iterations: int) -> float:
        position, start = self.position, perf_counter()
        for _ in range(iterations):
            for position[0], call in enumerate(self._calls):
                call()
        position[0] = -1
        return perf_counter() - start


class Executor:
    name = "python"

    def prepare(self, call: Call) -> Call:
        """The call in the form that a loop makes it. Any compiling happens here."""
        return call

    def loop(self, calls: Sequence[Call]) -> Loop:
        return Loop(calls)

    def in_turn(self, calls: Sequence[Call]) -> Call:
        """One call that makes them all, and stops at the first that fails."""

        def each() -> None:
            for call in calls:
                call()

        return calls[0] if len(calls) == 1 else each

    def stamp(self) -> Stamp:
        noted = 0.0

        def note() -> None:
            nonlocal noted
            noted = perf_counter()

        return note, lambda: noted

    def calls_back(self, call: Call) -> bool:
        """Whether the call makes a compiled loop return to Python."""
        return False
