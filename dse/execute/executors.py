"""What issues a list of calls. The Python executor here is the reference for the native one."""

from array import array
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Protocol

from dse.program.kernels import Call

# A call that notes the time, and a function that gives its last note, by the host's clock.
Stamp = tuple[Call, Callable[[], float]]


class Loop(Protocol):
    # Its one item is the index of the call in progress, or -1. Any thread may read it.
    position: "array[int]"

    def run(self, iterations: int = 1) -> float:
        """The seconds that all the iterations took."""


class Executor(Protocol):
    name: str

    def prepare(self, call: Call) -> Call:
        """The call in the form that a loop makes it. Any compiling happens here."""

    def loop(self, calls: Sequence[Call]) -> Loop: ...

    def in_turn(self, calls: Sequence[Call]) -> Call:
        """One call that makes them all."""

    def stamp(self) -> Stamp: ...

    def calls_back(self, call: Call) -> bool:
        """Whether the call makes a compiled loop return to Python."""


class PythonExecutor:
    name = "python"

    def prepare(self, call: Call) -> Call:
        return call

    def loop(self, calls: Sequence[Call]) -> Loop:
        return _PythonLoop(calls)

    def in_turn(self, calls: Sequence[Call]) -> Call:
        def each() -> None:
            for call in calls:
                call()

        return calls[0] if len(calls) == 1 else each

    def stamp(self) -> Stamp:
        noted = [0.0]
        return lambda: noted.__setitem__(0, perf_counter()), lambda: noted[0]

    def calls_back(self, call: Call) -> bool:
        return False


class _PythonLoop:
    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.position = array("q", [-1])

    def run(self, iterations: int = 1) -> float:
        position, start = self.position, perf_counter()
        for _ in range(iterations):
            for position[0], call in enumerate(self.calls):
                call()
        position[0] = -1
        return perf_counter() - start
