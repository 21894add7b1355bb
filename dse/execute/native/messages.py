"""MPI's own functions, on the handles of mpi4py's objects. Their sizes differ by library."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dse import mpi
from dse.execute.native.calls import NativeCall, Number, foreign
from dse.program.buffers import Array
from dse.program.kernels import Call

_NAMES_IN_C = {"Fence": "Win_fence", "Flush_all": "Win_flush_all"}


def method(owner: Any, name: str, *arguments: Any) -> Call:
    """What mpi4py's method of a communicator or a window does with these arguments."""
    # C takes a buffer, its count and its type one by one, then the owner, then room for results.
    given = []
    for each in arguments:
        given += each if isinstance(each, list) else [each]
    flag = [np.zeros(1, np.intc)] if name == "Iprobe" else []
    status = [_statuses(1)] if name in ("Recv", "Sendrecv", "Iprobe") else []
    return call(_NAMES_IN_C.get(name, name), *given, owner, *flag, *status)


@contextmanager
def persistent(requests: Sequence[Any]) -> Iterator[tuple[Call, Call]]:
    """The calls that start and complete them all."""
    handles, statuses = np.array([_handle(each) for each in requests]), _statuses(len(requests))
    try:
        yield (
            call("Startall", len(requests), handles),
            call("Waitall", len(requests), handles, statuses),
        )
    finally:
        # Open MPI may replace a request as it starts it, and it is the new one that must be freed.
        for request, handle in zip(requests, handles, strict=True):
            ctypes.memmove(mpi.api()._addressof(request), handle.tobytes(), handles.itemsize)


def posted(name: str, *arguments: Any) -> tuple[Call, Call]:
    """A non-blocking call, and the wait for its request."""
    request = np.array([_handle(mpi.api().REQUEST_NULL)])
    return call(name, *arguments, request), call("Wait", request, _statuses(1))


def call(name: str, *arguments: Any) -> NativeCall:
    """An array or a list goes by address, an int as a C int, and an MPI object as its handle."""
    api = mpi.api()
    given = [np.array(each, np.intc) if isinstance(each, list) else each for each in arguments]

    def converted(value: Any) -> Number | int:
        if value is api.IN_PLACE:
            return int(value) % 2**64
        if value is None:
            return 0
        if isinstance(value, int | np.integer):
            return np.int32(value) if isinstance(value, int) else value
        if hasattr(value, "dtype"):
            return int(api.buffer.frombuffer(value).address)
        return _handle(value)

    return foreign(mpi.symbol(f"MPI_{name}"), list(map(converted, given)), api.Exception, given)


def _handle(item: Any) -> Number:
    api = mpi.api()
    size = api._sizeof(item)
    handle: Number = np.frombuffer(ctypes.string_at(api._addressof(item), size), f"i{size}")[0]
    return handle


def _statuses(count: int) -> Array:
    # The value of MPI_STATUS_IGNORE differs between libraries too.
    return np.zeros(count * mpi.api()._sizeof(mpi.api().Status), np.uint8)
