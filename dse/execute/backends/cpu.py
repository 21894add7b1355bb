"""A worker thread for each stream. Kernels overlap where they let go of the GIL."""

import os
import platform
from collections import defaultdict
from collections.abc import Sequence
from threading import Thread
from typing import TYPE_CHECKING, Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.execute.c_calls import bind_c
from dse.execute.executors import Executor, Stamp
from dse.program.buffers import Array, to_numpy
from dse.program.foreign.calls import CCall
from dse.program.kernels import Call, bind_function
from dse.program.layout import Block

if TYPE_CHECKING:
    from dse.execute.native.streams import Event, Stream


def usable_cores() -> list[int]:
    """The cores that this process is bound to."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


class CpuBackend:
    name = "cpu"

    def __init__(self, executor: Executor, cores: Sequence[int] = ()) -> None:
        """With `cores`, the calling thread and the streams keep to those until `close`."""
        self.executor = executor
        self._earlier_cores = usable_cores() if cores else None
        if cores:
            os.sched_setaffinity(0, cores)
        self._streams: dict[int, Stream] = defaultdict(self._new_stream)
        self._events: dict[int, Event] = {}  # The latest record of each.

    def attach(self) -> None:
        pass

    def describe(self) -> dict[str, Any]:
        return {"name": f"{platform.machine()} CPU", "bound_by_dse": bool(self._earlier_cores)}

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], host: bool) -> Array:
        return np.empty(shape, dtype)

    def adopt(self, array: Array, host: bool) -> Array:
        return np.require(to_numpy(array), requirements="C")

    def prioritise(self, streams: frozenset[int]) -> None:
        pass  # Only root may raise a thread's priority.

    def borrow(self, array: Array, host: bool) -> None:
        if not isinstance(array, np.ndarray):
            raise ProgramError("It is on a GPU, where the cpu backend cannot use it.")

    def launch(self, work: Work, stream: int) -> Call:
        if work.kernel.cpu is None:
            raise ProgramError(
                "It has no version for the cpu backend. Give one as Kernel(cpu=...)."
            )
        if isinstance(work.kernel.cpu, CCall):
            call = bind_c(work.kernel.cpu, work.arguments, self.executor)
        else:
            call = bind_function(work.kernel.cpu, work.arguments)
        return self._streams[stream].put(self.executor.prepare(call), work.label)

    def copy(self, source: Array, target: Array, stream: int) -> Call:
        return self._streams[stream].copy(source, target)

    def copy_block(self, source: Array, target: Array, block: Block, stream: int) -> Call:
        return self._streams[stream].copy_block(source, target, block)

    def record(self, event: int, stream: int) -> Call:
        self._events[event] = self._streams[stream].event()
        return self._events[event].record

    def wait(self, event: int, stream: int | None) -> Call:
        wait = self._events[event].wait
        return wait if stream is None else self._streams[stream].put(wait)

    def poll(self, event: int, meanwhile: Call) -> Call:
        return self._events[event].poll(meanwhile)

    def synchronize(self, streams: int) -> Call:
        return self.executor.in_turn([self.idle(stream) for stream in range(streams)])

    def idle(self, stream: int) -> Call:
        return self._streams[stream].idle

    def stamp(self, stream: int) -> Stamp:
        note, read = self.executor.stamp()
        return self._streams[stream].put(note), read

    def start_clock(self) -> None:
        pass

    def running(self) -> dict[Thread, str]:
        labels = {stream.thread: stream.running() for stream in self._streams.values()}
        return {thread: label for thread, label in labels.items() if label}

    def drain(self) -> None:
        for stream in self._streams.values():
            stream.idle()
        errors = [error for stream in self._streams.values() if (error := stream.take_error())]
        if errors:
            raise errors[0]

    def close(self) -> None:
        for stream in self._streams.values():
            stream.close()
        self._streams.clear()
        if self._earlier_cores:
            os.sched_setaffinity(0, self._earlier_cores)

    def _new_stream(self) -> "Stream":
        from dse.execute.native.streams import Stream  # Not before it is needed: it loads Numba.

        return Stream()
