"""One compiled loop issues a whole sample, without the GIL."""

import time
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dse.compiled import jit
from dse.execute.executors import Executor, Loop, Stamp
from dse.execute.native.calls import LIBC, NativeCall, as_native, compiled, enter, foreign
from dse.program.kernels import Call


class NativeExecutor(Executor):
    name = "native"

    def prepare(self, call: Call) -> Call:
        return as_native(call)

    def loop(self, calls: Sequence[Call]) -> Loop:
        return _NativeLoop(calls)

    def in_turn(self, calls: Sequence[Call]) -> Call:
        if len(calls) == 1:
            return as_native(calls[0])
        return _repeated(calls, array("q", [-1]), np.ones(1, np.int64))

    def stamp(self) -> Stamp:
        return _stamp()

    def calls_back(self, call: Call) -> bool:
        return not isinstance(call, NativeCall) or call.in_python


class _NativeLoop(Loop):
    def __init__(self, calls: Sequence[Call]) -> None:
        super().__init__(calls)
        self._iterations = np.zeros(1, np.int64)
        (start, self._started), (stop, self._stopped) = _stamp(), _stamp()
        sample = _repeated(calls, self.position, self._iterations)
        self._timed = NativeExecutor().in_turn([start, sample, stop])

    def _time(self, iterations: int) -> float:
        self._iterations[0] = iterations
        self._timed()
        return self._stopped() - self._started()


def while_pending(query: NativeCall, pending: int, meanwhile: Call) -> NativeCall:
    """Make `meanwhile` for as long as `query` returns the status `pending`."""
    return compiled(_while, query, pending, as_native(meanwhile))


def _repeated(calls: Sequence[Call], position: "array[int]", iterations: Any) -> NativeCall:
    """Makes the calls in turn, as often as the one cell of `iterations` says at the time."""
    natives = [as_native(call) for call in calls]
    table = np.array([(call.entry, call.data) for call in natives], np.int64).reshape(-1, 2)
    status = np.zeros(1, np.int64)
    issue = compiled(_issue, table, iterations, np.frombuffer(position, np.int64), status)

    def failure(_: int) -> BaseException:
        return natives[position[0]].error(int(status[0]))

    return NativeCall(issue.entry, issue.data, failure, (issue, natives))


def _stamp() -> tuple[NativeCall, Callable[[], float]]:
    noted = np.zeros(2, np.int64)
    clock = np.int32(time.CLOCK_MONOTONIC)
    call = foreign(LIBC.clock_gettime, (clock, noted.ctypes.data), owners=noted)
    return call, lambda: int(noted[0]) + int(noted[1]) / 1e9


@jit
def _while(query: int, query_data: int, pending: int, entry: int, data: int) -> None:
    while enter(query, query_data) == pending:
        enter(entry, data)


@jit
def _issue(table: Any, iterations: Any, position: Any, failed: Any) -> None:
    for _ in range(iterations[0]):
        for row in range(len(table)):
            position[0] = row
            status = enter(table[row, 0], table[row, 1])
            if status:
                failed[0] = status
                raise RuntimeError
    position[0] = -1
