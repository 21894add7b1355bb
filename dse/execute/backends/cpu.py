"""A worker thread for each stream. NumPy and SciPy release the GIL, so kernels can overlap."""

import os
import platform
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.program.buffers import Array, to_numpy
from dse.program.kernels import Call, bind_function


def usable_cores() -> list[int]:
    """The cores that this process is bound to."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


class _Stream:
    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self._queue: SimpleQueue[Call | None] = SimpleQueue()
        self.put = self._queue.put
        threading.Thread(target=self._work, name="dse-stream", daemon=True).start()

    def _work(self) -> None:
        for call in iter(self._queue.get, None):
            try:
                call()
            except BaseException as error:
                # Later work still runs, or whoever waits for this stream would hang.
                if not self.errors:
                    self.errors.append(error)


class _Event:
    """A lock that is held from the record until the stream gets there."""

    def __init__(self) -> None:
        self._pending = threading.Lock()

    def record(self, stream: _Stream) -> None:
        self._pending.acquire()
        stream.put(self._pending.release)

    def wait(self) -> None:
        self._pending.acquire()
        self._pending.release()


class CpuBackend:
    name = "cpu"

    def __init__(self, cores: Sequence[int] = ()) -> None:
        """With `cores`, the calling thread and the streams keep to those until `close`."""
        self._earlier_cores = usable_cores() if cores else None
        if cores:
            os.sched_setaffinity(0, cores)
        self._streams: dict[int, _Stream] = defaultdict(_Stream)
        self._events: dict[int, _Event] = defaultdict(_Event)
        self._drained = _Event()
        self._origin = 0.0

    def describe(self) -> dict[str, Any]:
        return {"name": f"{platform.machine()} CPU", "bound_by_dse": bool(self._earlier_cores)}

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], host: bool) -> Array:
        return np.empty(shape, dtype)

    def adopt(self, array: Array, host: bool) -> Array:
        return np.require(to_numpy(array), requirements="C")

    def launch(self, work: Work, stream: int) -> Call:
        if work.kernel.cpu is None:
            raise ProgramError(
                "It has no version for the cpu backend. Give one as Kernel(cpu=...)."
            )
        return partial(self._streams[stream].put, bind_function(work.kernel.cpu, work.arguments))

    def copy(self, source: Array, target: Array, stream: int) -> Call:
        return partial(self._streams[stream].put, partial(np.copyto, target, source))

    def record(self, event: int, stream: int) -> Call:
        return partial(self._events[event].record, self._streams[stream])

    def wait(self, event: int, stream: int | None) -> Call:
        wait = self._events[event].wait
        return wait if stream is None else partial(self._streams[stream].put, wait)

    def stamp(self, stream: int) -> tuple[Call, Callable[[], float]]:
        noted: list[float] = []
        note = partial(self._streams[stream].put, lambda: noted.append(perf_counter()))
        return note, lambda: noted[-1] - self._origin

    def start_clock(self) -> None:
        self._origin = perf_counter()

    def drain(self) -> None:
        errors = []
        for stream in self._streams.values():
            self._drained.record(stream)
            self._drained.wait()
            errors += stream.errors
            stream.errors.clear()
        if errors:
            raise errors[0]

    def close(self) -> None:
        for stream in self._streams.values():
            stream.put(None)
        self._streams.clear()
        if self._earlier_cores:
            os.sched_setaffinity(0, self._earlier_cores)
