"""The cuda backend for the native executor: CuPy's handles, given straight to the CUDA driver."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from dse.execute.backends.cuda import NOT_READY, Arguments, CudaBackend
from dse.execute.cuda_source.grid import Grid
from dse.execute.native.calls import NativeCall, Number, foreign
from dse.execute.native.loop import while_pending
from dse.program.buffers import Array, address_of
from dse.program.kernels import Call, Cell
from dse.program.layout import Block

_DRIVER = ctypes.CDLL("libcuda.so.1")
_ON_HOST, _ON_DEVICE = 1, 2  # CUmemorytype


class DriverBackend(CudaBackend):
    def copy(self, source: Array, target: Array, stream: int) -> Call:
        way = "to".join("H" if isinstance(each, np.ndarray) else "D" for each in (source, target))
        ends = address_of(target), address_of(source)
        return _call(
            f"cuMemcpy{way}Async_v2",
            *ends,
            source.nbytes,
            self._streams[stream],
            owners=(source, target),
        )

    def wait(self, event: int, stream: int | None) -> Call:
        if stream is None:
            return _call("cuEventSynchronize", self._events[event])
        return _call("cuStreamWaitEvent", self._streams[stream], self._events[event], np.uint32(0))

    def poll(self, event: int, meanwhile: Call) -> Call:
        polling = while_pending(_call("cuEventQuery", self._events[event]), NOT_READY, meanwhile)
        # The wait returns at once, with any error that ended the polling.
        return self.executor.in_turn([polling, _call("cuEventSynchronize", self._events[event])])

    def synchronize(self, streams: int) -> Call:
        return _call("cuCtxSynchronize")

    def idle(self, stream: int) -> Call:
        return _call("cuStreamSynchronize", self._streams[stream])

    def _kernel(
        self, kernel: Any, grid: Grid, arguments: Arguments, stream: Any, refusal: Any, owners: Any
    ) -> Call:
        values = [each.array if isinstance(each, Cell) else each for each in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        geometry = map(np.uint32, (*grid.blocks, *grid.block, grid.shared_bytes))
        given = kernel.kernel, *geometry, stream, pointers.ctypes.data if values else 0, 0
        return _call(
            "cuLaunchKernel", *given, owners=(kernel, owners, values, pointers), keep=refusal
        )

    def _record(self, event: Any, stream: int) -> Call:
        return _call("cuEventRecord", event, self._streams[stream])


def copy_block(source: Array, target: Array, block: Block, stream: Any) -> Call:
    fields = [
        *_side(source, block.source_offset, block.source_pitch, block.source_slab_pitch),
        *_side(target, block.target_offset, block.target_pitch, block.target_slab_pitch),
        *(block.width, block.height, block.depth),
    ]
    described = np.array(fields, np.uint64)  # A CUDA_MEMCPY3D, whose fields each take 8 bytes.
    owners = source, target, described
    return _call("cuMemcpy3DAsync_v2", described.ctypes.data, stream, owners=owners)


def _side(array: Array, offset: int, pitch: int, slab_pitch: int) -> list[int]:
    """x, y, z, level, kind of memory, host and device pointers, array, reserved, pitch, rows."""
    start = address_of(array) + offset
    memory = (_ON_HOST, start, 0) if isinstance(array, np.ndarray) else (_ON_DEVICE, 0, start)
    return [0, 0, 0, 0, *memory, 0, 0, pitch, slab_pitch // pitch]


def _call(name: str, *arguments: Any, owners: object = None, keep: Any = None) -> NativeCall:
    """Streams, events and functions are passed by their handles."""
    passed: list[Number | int] = [getattr(each, "ptr", each) for each in arguments]
    failure = partial(_failure, name) if keep is None else None
    return foreign(_DRIVER[name], passed, failure, (arguments, owners), keep)


def _failure(name: str, status: int) -> Exception:
    text = ctypes.c_char_p()
    _DRIVER.cuGetErrorName(status, ctypes.byref(text))
    return RuntimeError(f"{name} failed with {(text.value or b'').decode() or status}.")
