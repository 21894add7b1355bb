"""One compiled loop issues a whole sample, without the GIL."""

import ctypes
import time
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dse.compiled import jit, specialise
from dse.execute.executors import Loop, Stamp
from dse.execute.native.calls import NativeCall, as_native, foreign
from dse.program.kernels import Call

LIBC = ctypes.CDLL(None)
# What a failed loop gave to the streams may still be queued, so it is never freed.
_failed: list[Loop] = []


class NativeExecutor:
    name = "native"

    def prepare(self, call: Call) -> Call:
        return as_native(call)

    def loop(self, calls: Sequence[Call]) -> Loop:
        return _NativeLoop(calls)

    def in_turn(self, calls: Sequence[Call]) -> Call:
        return in_turn([as_native(call) for call in calls])

    def stamp(self) -> Stamp:
        return _stamp()

    def calls_back(self, call: Call) -> bool:
        return not isinstance(call, NativeCall) or call.in_python


class _NativeLoop:
    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls: Sequence[NativeCall] = [as_native(call) for call in calls]
        self.position = array("q", [-1])
        (start, self._started), (stop, self._stopped) = _stamp(), _stamp()
        self._rows = [*self.calls, start, stop]
        table = np.array([(call.entry, call.data) for call in self._rows], np.int64)
        self._arguments = table, np.frombuffer(self.position, np.int64)
        self._issue = specialise(_issue, (*self._arguments, 1)).entry_point

    def run(self, iterations: int = 1) -> float:
        if status := self._issue(*self._arguments, iterations):
            _failed.append(self)
            raise self.calls[self.position[0]].error(status)
        return self._stopped() - self._started()


def in_turn(calls: Sequence[NativeCall]) -> NativeCall:
    """One call that makes them all, and stops at the first that fails."""
    if len(calls) == 1:
        return calls[0]
    table = np.array([(call.entry, call.data) for call in calls], np.int64).reshape(-1, 2)
    failed = np.zeros(2, np.int64)
    each = as_native(partial(_each, table, failed))
    return NativeCall(
        each.entry, each.data, lambda _: calls[failed[0]].error(int(failed[1])), (each, calls)
    )


def while_pending(query: NativeCall, pending: int, meanwhile: Call) -> NativeCall:
    """Make `meanwhile` for as long as `query` returns the status `pending`."""
    other = as_native(meanwhile)
    call = as_native(partial(_while, query.entry, query.data, pending, other.entry, other.data))
    vars(call)["calls"] = query, other  # It has only their addresses.
    return call


def _stamp() -> tuple[NativeCall, Callable[[], float]]:
    noted = np.zeros(2, np.int64)
    clock = np.int32(time.CLOCK_MONOTONIC)
    call = foreign(LIBC.clock_gettime, (clock, noted.ctypes.data), owners=noted)
    return call, lambda: int(noted[0]) + int(noted[1]) / 1e9


@intrinsic  # type: ignore[untyped-decorator]
def enter(_: Any, entry: Any, data: Any) -> Any:
    """Make a `NativeCall` from compiled code."""

    def generate(_: Any, build: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)]).as_pointer()
        return build.call(build.inttoptr(arguments[0], kind), [arguments[1]])

    return types.int32(types.int64, types.int64), generate


@jit
def _each(table: Any, failed: Any) -> None:
    for row in range(len(table)):
        status = enter(table[row, 0], table[row, 1])
        if status:
            failed[0], failed[1] = row, status
            raise RuntimeError


@jit
def _while(query: int, query_data: int, pending: int, entry: int, data: int) -> None:
    while enter(query, query_data) == pending:
        enter(entry, data)


@jit
def _issue(table: Any, position: Any, iterations: int) -> Any:
    # The last two rows read the clock.
    count = len(table) - 2
    enter(table[count, 0], table[count, 1])
    for _ in range(iterations):
        for row in range(count):
            position[0] = row
            status = enter(table[row, 0], table[row, 1])
            if status:
                return status
    enter(table[count + 1, 0], table[count + 1, 1])
    position[0] = -1
    return 0
