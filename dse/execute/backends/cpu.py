"""A worker thread for each stream. Kernels overlap where they let go of the GIL."""

import os
import platform
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.execute.c_calls import bind_c
from dse.execute.executors import Executor, Stamp
from dse.fatal import OpThread
from dse.program.buffers import Array, to_numpy
from dse.program.foreign.calls import CCall
from dse.program.kernels import Call, bind_function
from dse.program.layout import Block

if TYPE_CHECKING:
    from dse.execute.native.streams import NativeStream


def usable_cores() -> list[int]:
    """The cores that this process is bound to."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


class _PythonStream:
    """The reference for `NativeStream`. An event is a lock, held until the stream gets there."""

    def __init__(self) -> None:
        self._errors: list[BaseException] = []
        self._queue: SimpleQueue[Call | None] = SimpleQueue()
        self._running: Call | None = None
        self.thread = OpThread(target=self._work, name="dse-stream", daemon=True)
        self.thread.start()

    def running(self) -> Call | None:
        return self._running

    def put(self, call: Call) -> Call:
        return partial(self._queue.put, call)

    def event(self) -> tuple[Call, Call, Callable[[Call], Call]]:
        pending = threading.Lock()

        def record() -> None:
            pending.acquire()
            self._queue.put(pending.release)

        def wait() -> None:
            pending.acquire()
            pending.release()

        def poll(meanwhile: Call) -> None:
            while pending.locked():
                meanwhile()
                os.sched_yield()

        return record, wait, lambda meanwhile: partial(poll, meanwhile)

    def idle(self) -> Call:
        record, wait, _ = self.event()
        return lambda: (record(), wait())

    def take_error(self) -> BaseException | None:
        return self._errors.pop() if self._errors else None

    def close(self) -> None:
        self._queue.put(None)

    def _work(self) -> None:
        for call in iter(self._queue.get, None):
            self._running = call
            try:
                call()
            except BaseException as error:
                # Later work still runs, or whoever waits for this stream would hang.
                self._errors = self._errors or [error]
            self._running = None


class CpuBackend:
    name = "cpu"

    def __init__(self, executor: Executor, cores: Sequence[int] = ()) -> None:
        """With `cores`, the calling thread and the streams keep to those until `close`."""
        self.executor = executor
        self._earlier_cores = usable_cores() if cores else None
        if cores:
            os.sched_setaffinity(0, cores)
        self._streams: dict[int, _PythonStream | NativeStream] = defaultdict(self._new_stream)
        self._drains: list[Call] = []
        self._waits: dict[int, Call] = {}  # For the latest record of each event.
        self._polls: dict[int, Callable[[Call], Call]] = {}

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
        call = partial(call) if self.executor.name == "python" else self.executor.prepare(call)
        vars(call)["label"] = work.label
        return self._streams[stream].put(call)

    def copy(self, source: Array, target: Array, stream: int) -> Call:
        if self.executor.name == "python":
            return self._streams[stream].put(partial(np.copyto, target, source))
        from dse.execute.native.streams import copy

        return self._streams[stream].put(copy(source, target))

    def copy_block(self, source: Array, target: Array, block: Block, stream: int) -> Call:
        if self.executor.name == "python":
            return self._streams[stream].put(partial(np.copyto, *_views(source, target, block)))
        from dse.execute.native.streams import copy_block

        return self._streams[stream].put(copy_block(source, target, block))

    def record(self, event: int, stream: int) -> Call:
        record, self._waits[event], self._polls[event] = self._streams[stream].event()
        return record

    def wait(self, event: int, stream: int | None) -> Call:
        wait = self._waits[event]
        return wait if stream is None else self._streams[stream].put(wait)

    def poll(self, event: int, meanwhile: Call) -> Call:
        return self._polls[event](meanwhile)

    def synchronize(self, streams: int) -> Call:
        return self.executor.in_turn([self.idle(stream) for stream in range(streams)])

    def idle(self, stream: int) -> Call:
        return self._streams[stream].idle()

    def stamp(self, stream: int) -> Stamp:
        note, read = self.executor.stamp()
        return self._streams[stream].put(note), read

    def start_clock(self) -> None:
        pass

    def running(self) -> dict[threading.Thread, str]:
        labels = {s.thread: getattr(s.running(), "label", "") for s in self._streams.values()}
        return {thread: label for thread, label in labels.items() if label}

    def drain(self) -> None:
        for drain in self._drains:
            drain()
        for error in filter(None, [stream.take_error() for stream in self._streams.values()]):
            raise error

    def close(self) -> None:
        for stream in self._streams.values():
            stream.close()
        self._streams.clear()
        self._drains.clear()
        if self._earlier_cores:
            os.sched_setaffinity(0, self._earlier_cores)

    def _new_stream(self) -> "_PythonStream | NativeStream":
        stream: _PythonStream | NativeStream
        if self.executor.name == "python":
            stream = _PythonStream()
        else:
            from dse.execute.native import streams

            stream = streams.NativeStream()
        self._drains.append(stream.idle())
        return stream


def _views(source: Array, target: Array, block: Block) -> tuple[Array, Array]:
    """The bytes that a block writes, and those that it reads."""
    shape = block.depth, block.height, block.width
    written = block.target_slab_pitch, block.target_pitch, 1
    read = block.source_slab_pitch, block.source_pitch, 1
    return (
        np.ndarray(shape, np.uint8, target.view(np.uint8), block.target_offset, written),
        np.ndarray(shape, np.uint8, source.view(np.uint8), block.source_offset, read),
    )
