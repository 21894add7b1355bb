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


@contextmanager
def persistent(requests: Sequence[Any]) -> Iterator[tuple[Call, Call]]:
    """The calls that start and complete them all."""
    handles, statuses = np.array([_handle(each) for each in requests]), _statuses(len(requests))
    given = np.int32(len(requests)), handles.ctypes.data
    try:
        yield (
            _call("Startall", given, handles),
            _call("Waitall", (*given, statuses.ctypes.data), (handles, statuses)),
        )
    finally:
        # Open MPI may replace a request as it starts it, and it is the new one that must be freed.
        for request, handle in zip(requests, handles, strict=True):
            ctypes.memmove(mpi.api()._addressof(request), handle.tobytes(), handles.itemsize)


def collective(name: str, arguments: Sequence[Any]) -> tuple[Call, Call]:
    """The calls that start and complete it."""
    request = np.array([_handle(mpi.api().REQUEST_NULL)])
    return call(name, *arguments, request), call("Wait", request, status())


def status() -> Array:
    """Room for the status of one call."""
    return _statuses(1)


def call(name: str, *arguments: Any) -> NativeCall:
    """An array goes as its address, a Python int as a C int, and an MPI object as its handle."""
    api = mpi.api()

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

    return _call(name, [converted(each) for each in arguments], arguments)


def _call(name: str, arguments: Sequence[Number | int], owners: object) -> NativeCall:
    return foreign(mpi.symbol(f"MPI_{name}"), arguments, mpi.api().Exception, owners)


def _handle(item: Any) -> Number:
    api = mpi.api()
    size = api._sizeof(item)
    handle: Number = np.frombuffer(ctypes.string_at(api._addressof(item), size), f"i{size}")[0]
    return handle


def _statuses(count: int) -> Array:
    # The value of MPI_STATUS_IGNORE differs between libraries too.
    return np.zeros(count * mpi.api()._sizeof(mpi.api().Status), np.uint8)
