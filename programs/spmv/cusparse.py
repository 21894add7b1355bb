"""A cuSPARSE product whose descriptors and work space are made once, outside the timer.

CuPy's public product makes them on every call, so this uses the bindings beneath it.
"""

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupy_backends.cuda.libs import cusparse

_DOUBLE = cupy.cuda.runtime.CUDA_R_64F
_INDICES = (cusparse.CUSPARSE_INDEX_32I,) * 2 + (cusparse.CUSPARSE_INDEX_BASE_ZERO,)


def prepare_product(starts: Any, columns: Any, values: Any, x: Any, y: Any) -> Callable[[], object]:
    """A call that computes y = A x on the current stream, from int32 and float64 CSR arrays."""
    if not values.size:
        return partial(y.fill, 0)
    addresses = starts.data.ptr, columns.data.ptr, values.data.ptr
    matrix = cusparse.createCsr(y.size, x.size, values.size, *addresses, *_INDICES, _DOUBLE)
    vectors = [cusparse.createDnVec(each.size, each.data.ptr, _DOUBLE) for each in (x, y)]
    alpha, beta = np.ones(1), np.zeros(1)
    arguments = (
        cupy.cuda.device.get_cusparse_handle(),
        cusparse.CUSPARSE_OPERATION_NON_TRANSPOSE,
        alpha.ctypes.data,
        matrix,
        vectors[0],
        beta.ctypes.data,
        vectors[1],
        _DOUBLE,
        cusparse.CUSPARSE_MV_ALG_DEFAULT,
    )
    # Each product has its own, since two may run at once on different streams.
    work_space = cupy.empty(cusparse.spMV_bufferSize(*arguments), np.int8)
    _preprocess(*arguments, work_space.data.ptr)
    # The binding points the handle at the current stream on every call.
    multiply = partial(cusparse.spMV, *arguments, work_space.data.ptr)
    # cuSPARSE is given bare addresses, so their owners must live as long as the call.
    owners = starts, columns, values, x, y, alpha, beta, work_space
    weakref.finalize(multiply, _release, matrix, vectors, owners).atexit = False
    return multiply


def _preprocess(handle: int, *arguments: int) -> None:
    """The analysis that speeds up repeated products. CuPy does not bind it; CUDA 12.4 added it."""
    call = getattr(ctypes.CDLL(cusparse.__file__), "cusparseSpMV_preprocess", None)
    if call is not None:
        pointer, number = ctypes.c_void_p, ctypes.c_int
        call.argtypes = pointer, number, *[pointer] * 5, number, number, pointer
        cusparse.setStream(handle, cupy.cuda.get_current_stream().ptr)
        if status := call(handle, *arguments):
            raise RuntimeError(f"cusparseSpMV_preprocess failed with status {status}.")


def _release(matrix: int, vectors: list[int], owners: object) -> None:
    cusparse.destroySpMat(matrix)
    for vector in vectors:
        cusparse.destroyDnVec(vector)
