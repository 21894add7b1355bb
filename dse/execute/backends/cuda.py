"""CuPy streams and events. Only this backend, and the wrapping of device arrays, import CuPy.

Every call names its own stream. CuPy's current stream cannot be relied on from one op to the next,
since leaving any `with stream` block, in any library, forgets an earlier `use()`.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from tempfile import NamedTemporaryFile, TemporaryDirectory
from threading import Thread
from time import perf_counter
from typing import Any

import cupy
import cupyx
import numpy as np

from dse.errors import ProgramError
from dse.execute.backends.base import Work
from dse.execute.c_calls import bind_c
from dse.execute.cuda_source.grid import Grid, grid_of
from dse.execute.cuda_source.kernel import CompiledKernel, Compiler
from dse.execute.executors import Executor, Stamp
from dse.program.buffers import Array, address_of, to_numpy
from dse.program.foreign.calls import CCall
from dse.program.foreign.values import Bytes
from dse.program.kernels import Call, Cell, CudaSource, Function, bind_function
from dse.program.layout import Block

Arguments = Sequence[Bytes | Cell]
_READ_ONLY = 8  # cudaHostRegisterReadOnly
NOT_READY = 600  # A status of both the runtime and the driver.
_UNREGISTERED = 0  # cudaMemoryTypeUnregistered
_MPS_ENABLED, _MPS_SINCE = 133, 12030  # A device attribute, and the first driver that has it.


class CudaBackend:
    """Its calls go through CuPy. For the native executor, see `driver.py`."""

    name = "cuda"

    def __init__(self, executor: Executor, node_rank: int) -> None:
        self.executor = executor
        self.cupy = cupy
        self._device = cupy.cuda.Device(node_rank % cupy.cuda.runtime.getDeviceCount())
        self._device.use()
        stream = partial(cupy.cuda.Stream, non_blocking=True)
        self._streams: dict[int, Any] = defaultdict(stream)
        self._twins: dict[int, Any] = defaultdict(partial(stream, priority=-1))
        self._urgent: frozenset[int] = frozenset()
        self._events: dict[int, Any] = defaultdict(partial(cupy.cuda.Event, disable_timing=True))
        driver_major = cupy.cuda.runtime.driverGetVersion() // 1000
        self._compiler = Compiler(int(self._device.compute_capability), driver_major)
        self._modules: dict[object, Any] = {}
        self._kernels: dict[object, Any] = {}
        self._pinned: list[Array] = []
        self._origin, self._origin_on_host = cupy.cuda.Event(), 0.0
        # Filling needs NVRTC, so a broken toolkit shows here and not in every trial.
        cupy.empty(1).fill(1)
        self.drain()

    def describe(self) -> dict[str, Any]:
        runtime, index = cupy.cuda.runtime, self._device.id
        properties, driver = runtime.getDeviceProperties(index), runtime.driverGetVersion()
        return {
            "name": properties["name"].decode(),
            "index": index,
            "pci": self._device.pci_bus_id,
            "cache_bytes": properties["l2CacheSize"],
            "mps": driver >= _MPS_SINCE and bool(runtime.deviceGetAttribute(_MPS_ENABLED, index)),
            "cupy": cupy.__version__,
            "driver": driver,
        }

    def attach(self) -> None:
        self._device.use()
        self.drain()  # CuPy skips a switch to device 0, and any real call then sets the context.

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], host: bool) -> Array:
        if not host:
            return cupy.empty(shape, dtype)
        return np.empty(shape, dtype) if 0 in shape else cupyx.empty_pinned(shape, dtype)

    def adopt(self, array: Array, host: bool) -> Array:
        self.drain()  # The user's array may still be in the making, on a stream of their own.
        if host:
            adopted = self.allocate(array.shape, array.dtype, host=True)
            adopted[...] = to_numpy(array)
        else:
            adopted = cupy.asarray(array, order="C")
        return adopted

    def prioritise(self, streams: frozenset[int]) -> None:
        # A stream's priority is fixed when it is made, so each number may have two streams.
        for number in self._urgent ^ streams:
            self._streams[number], self._twins[number] = self._twins[number], self._streams[number]
        self._urgent = streams

    def borrow(self, array: Array, host: bool) -> None:
        self.drain()  # The application may still be filling it.
        if array.size and isinstance(array, np.ndarray) != host:
            lies, mend = ("on a GPU", "without") if host else ("in host memory", "with")
            raise ProgramError(f"It is {lies}. Borrow it {mend} host=True, or use input().")
        # An asynchronous copy blocks the host unless the memory is pinned.
        runtime, start = cupy.cuda.runtime, address_of(array)
        if host and array.size and runtime.pointerGetAttributes(start).type == _UNREGISTERED:
            _pin(array)
            self._pinned.append(array)

    def launch(self, work: Work, stream: int) -> Call | None:
        given = work.kernel.cuda
        if given is None:
            raise ProgramError(
                "It has no version for the cuda backend. Give one as Kernel(cuda=...)."
            )
        if isinstance(given, CCall):
            if None not in given.slots:
                raise ProgramError(
                    f"{given.prototype} has no cudaStream_t parameter, so its work would not be "
                    f"on the op's stream. Add one, or pass --backend cpu if it is host code."
                )
            return bind_c(given, work.arguments, self.executor, self._streams[stream])
        if not isinstance(given, CudaSource):
            return self._function(given, work.arguments, self._streams[stream])
        compiled = self._compiler.kernel(given, work.beside)
        owners: list[Any] = []
        arguments = compiled.arguments(work, owners)
        kernel = self._loaded(compiled, compiled.constant_values(given, owners), work.label)
        grid = grid_of(given, work, kernel.max_threads_per_block)
        _allow_shared(kernel, given.function, grid.shared_bytes)
        if not all(grid.blocks):  # CUDA refuses an empty grid.
            return None
        return self._kernel(kernel, grid, arguments, self._streams[stream], work.refusal, owners)

    def copy(self, source: Array, target: Array, stream: int) -> Call:
        runtime = cupy.cuda.runtime
        if isinstance(source, np.ndarray):
            ends, kind = (target.data.ptr, source.ctypes.data), runtime.memcpyHostToDevice
        elif isinstance(target, np.ndarray):
            ends, kind = (target.ctypes.data, source.data.ptr), runtime.memcpyDeviceToHost
        else:
            ends, kind = (target.data.ptr, source.data.ptr), runtime.memcpyDeviceToDevice
        call = partial(runtime.memcpyAsync, *ends, source.nbytes, kind, self._streams[stream].ptr)
        # CUDA is given bare addresses, so their owners must live as long as the call.
        vars(call)["owners"] = source, target, self._streams[stream]
        return call

    def copy_block(self, source: Array, target: Array, block: Block, stream: int) -> Call:
        # CuPy's own call also takes a C struct, so it would be no plainer than the driver's.
        from dse.execute.backends.driver import copy_block

        return copy_block(source, target, block, self._streams[stream])

    def record(self, event: int, stream: int) -> Call:
        return self._record(self._events[event], stream)

    def wait(self, event: int, stream: int | None) -> Call:
        if stream is None:
            return partial(self._events[event].synchronize)
        return partial(self._streams[stream].wait_event, self._events[event])

    def poll(self, event: int, meanwhile: Call) -> Call:
        awaited = self._events[event]

        def poll() -> None:
            # Not `done`, which stays false for ever after an error.
            while cupy.cuda.runtime.eventQuery(awaited.ptr) == NOT_READY:
                meanwhile()
            awaited.synchronize()

        return poll

    def synchronize(self, streams: int) -> Call:
        return partial(cupy.cuda.runtime.deviceSynchronize)

    def idle(self, stream: int) -> Call:
        return partial(self._streams[stream].synchronize)

    def stamp(self, stream: int) -> Stamp:
        event = cupy.cuda.Event()

        def read() -> float:
            milliseconds = float(cupy.cuda.get_elapsed_time(self._origin, event))
            return self._origin_on_host + milliseconds / 1e3

        return self._record(event, stream), read

    def start_clock(self) -> None:
        # The device gets to the event about half way between the record and the end of the wait.
        before = perf_counter()
        self._origin.record(self._streams[0])
        self._origin.synchronize()
        self._origin_on_host = (before + perf_counter()) / 2

    def running(self) -> dict[Thread, str]:
        return {}

    def drain(self) -> None:
        self._device.synchronize()

    def close(self) -> None:
        while self._pinned:
            cupy.cuda.runtime.hostUnregister(address_of(self._pinned.pop()))
        self._events.clear()
        self._streams.clear()
        self._twins.clear()

    def _kernel(
        self, kernel: Any, grid: Grid, arguments: Arguments, stream: Any, refusal: Any, owners: Any
    ) -> Call:
        blocks, block, shared = grid
        passed = tuple(map(_for_cupy, arguments))

        def launch(_: object = owners) -> None:
            try:
                kernel(blocks, block, passed, shared_mem=shared, stream=stream)
            except cupy.cuda.driver.CUDADriverError as error:
                if refusal is None:
                    raise
                refusal[...] = error.status

        return launch

    def _record(self, event: Any, stream: int) -> Call:
        return partial(event.record, self._streams[stream])

    def _function(self, function: Function, arguments: tuple[Any, ...], stream: Any) -> Call:
        # Set-up may read its arguments, whose upload is queued on another stream.
        self.drain()
        with stream:
            call = bind_function(function, arguments)
        self.drain()

        def on_stream() -> None:
            with stream:
                call()

        return on_stream

    def _loaded(self, compiled: CompiledKernel, constants: dict[str, bytes], op: str) -> Any:
        # Ops share a module only where none can change what another finds in it.
        owner = op if compiled.has_state else ""
        key = id(compiled.compiled), tuple(constants.items()), owner
        if key not in self._modules:
            self._modules[key] = load(compiled, constants)
            self.drain()
        if (key, compiled.symbol) not in self._kernels:
            self._kernels[key, compiled.symbol] = self._modules[key].get_function(compiled.symbol)
        return self._kernels[key, compiled.symbol]


def load(compiled: CompiledKernel, constants: dict[str, bytes]) -> Any:
    """A new module. CuPy takes one only from a file, and knows it by its path."""
    with NamedTemporaryFile(suffix=".cubin", dir=_scratch().name, delete=False) as file:
        file.write(compiled.compiled.image)
    module = cupy.RawModule(path=file.name)
    for name, value in constants.items():
        cells = np.frombuffer(value, np.uint8)
        module.get_global(name).copy_from_host(address_of(cells), cells.size)
    return module


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="dse-")


def _pin(array: Array) -> None:
    """Pages that are mapped read-only need a flag, which not every device takes."""
    runtime = cupy.cuda.runtime
    for flags in (0, _READ_ONLY):
        try:
            runtime.hostRegister(address_of(array), array.nbytes, flags)
            return
        except runtime.CUDARuntimeError as error:
            cause = error
    raise ProgramError(f"CUDA cannot pin its memory ({cause}). Use input(), which makes a copy.")


def _for_cupy(value: Bytes | Cell) -> Any:
    """CuPy passes an array of one element by value, as it is at each launch."""
    if not isinstance(value, Cell) and value.dtype.kind != "V":
        return value[()]
    array = value.array if isinstance(value, Cell) else value
    raw = [("bytes", np.uint8, (array.nbytes,))]
    return array.reshape(1).view(raw) if array.dtype.kind == "V" else array.reshape(1)


def _allow_shared(kernel: Any, name: str, size: int) -> None:
    # Past 48 KiB, a kernel has to ask.
    if size > kernel.max_dynamic_shared_size_bytes:
        try:
            kernel.max_dynamic_shared_size_bytes = size
        except cupy.cuda.driver.CUDADriverError as error:
            raise ProgramError(
                f"This GPU cannot give {name} {size:,} bytes of shared memory ({error})."
            ) from error
