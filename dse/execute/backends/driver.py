"""The cuda backend for the native executor: CuPy's handles, given straight to the CUDA driver."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from dse.execute.backends.cuda import CudaBackend
from dse.execute.cuda_source.grid import Grid
from dse.execute.native.calls import Number, foreign
from dse.program.buffers import Array, address_of
from dse.program.kernels import Call

_DRIVER = ctypes.CDLL("libcuda.so.1")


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

    def idle(self, stream: int) -> Call:
        return _call("cuStreamSynchronize", self._streams[stream])

    def _kernel(self, kernel: Any, grid: Grid, arguments: Any, stream: Any, refusal: Any) -> Call:
        values = [
            np.array(each if isinstance(each, np.generic | np.ndarray) else np.uintp(each.data.ptr))
            for each in arguments
        ]
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        geometry = map(np.uint32, (*grid.blocks, *grid.block, grid.shared_bytes))
        given = kernel.kernel, *geometry, stream, pointers.ctypes.data if values else 0, 0
        owners = kernel, arguments, values, pointers
        return _call("cuLaunchKernel", *given, owners=owners, keep=refusal)

    def _record(self, event: Any, stream: int) -> Call:
        return _call("cuEventRecord", event, self._streams[stream])


def _call(name: str, *arguments: Any, owners: object = None, keep: Any = None) -> Call:
    """Streams, events and functions are passed by their handles."""
    passed: list[Number | int] = [getattr(each, "ptr", each) for each in arguments]
    failure = partial(_failure, name) if keep is None else None
    return foreign(_DRIVER[name], passed, failure, (arguments, owners), keep)


def _failure(name: str, status: int) -> Exception:
    text = ctypes.c_char_p()
    _DRIVER.cuGetErrorName(status, ctypes.byref(text))
    return RuntimeError(f"{name} failed with {(text.value or b'').decode() or status}.")
