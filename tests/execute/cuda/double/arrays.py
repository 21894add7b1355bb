"""Device arrays whose contents the host can reach only as CuPy allows, and in stream order."""

import math
import os
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from tests.execute.cuda.double.device import (
    DEVICE_BIT,
    Device,
    Region,
    enqueue,
    get_current_stream,
    region_at,
    require_current,
    slow_calls,
)

_compiled = set()
_allocators = []


def _first_use(*kernel):
    """CuPy compiles each of its own kernels when it is first needed."""
    if kernel not in _compiled:
        _compiled.add(kernel)
        slow_calls["compilation"] += 1


class ndarray:
    def __init__(self, values, region):
        self._values, self._region = values, region

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    nbytes = property(lambda self: self._values.nbytes)
    device = property(lambda self: Device(self._region.device))
    strides = property(lambda self: self._values.strides)

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def data(self):
        address = self._values.ctypes.data | DEVICE_BIT
        return SimpleNamespace(ptr=address if self._region.bytes.size else 0)

    @property
    def __cuda_array_interface__(self):
        # mpi4py reads this. Only an MPI that is said to be CUDA-aware gets an address that works.
        aware = os.environ.get("DOUBLE_AWARE_MPI")
        address = self._values.ctypes.data if aware else self.data.ptr
        return {**self._values.__array_interface__, "data": (address if self.size else 0, False)}

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, out=None):
        if method != "__call__" or out is None:
            raise NotImplementedError("the double has only ufuncs that are given an output")
        if any(isinstance(each, np.ndarray) for each in (*inputs, *out)):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        _first_use(ufunc, out[0].dtype)
        operands = [each._touch() if isinstance(each, ndarray) else each for each in inputs + out]
        enqueue(lambda: ufunc(*operands))
        return out[0]

    def __len__(self):
        return len(self._values)

    def __getitem__(self, key):
        keys = key if isinstance(key, tuple) else (key,)
        if not all(each is ... or isinstance(each, int | slice) for each in keys):
            raise NotImplementedError("the double has only indexing that gives a view")
        return ndarray(self._values[keys if ... in keys else (*keys, ...)], self._region)

    def __setitem__(self, key, value):
        if isinstance(value, ndarray):
            target, source = self[key]._touch(), value._touch()
            enqueue(lambda: np.copyto(target, source, casting="unsafe"))
        else:
            self[key].fill(value)

    def fill(self, value):
        scalar, target = np.asarray(value, self.dtype), self._touch()
        if scalar.shape:
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        if scalar != 0 or not self.flags.c_contiguous:
            _first_use("fill", self.dtype)
        enqueue(lambda: target.fill(scalar))

    def reshape(self, *shape):
        if not self.flags.c_contiguous:
            raise NotImplementedError("CuPy would silently copy this array")
        return ndarray(self._values.reshape(*shape), self._region)

    def transpose(self, *axes):
        return ndarray(self._values.transpose(*axes), self._region)

    def view(self, dtype=None):
        return ndarray(self._values.view(dtype), self._region)

    def get(self):
        # Only the current stream is waited for.
        get_current_stream().synchronize()
        return self._touch().copy()

    def _touch(self):
        require_current(self._region.device, "the array")
        return self._values


def empty(shape, dtype=float, order="C"):
    nbytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    if _allocators and nbytes:
        _allocators[-1](nbytes)
    region = Region(nbytes)
    return ndarray(region.bytes.view(dtype).reshape(shape, order=order), region)


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        if dtype in (None, a.dtype) and (order is None or a.flags.c_contiguous):
            return a
        array = empty(a.shape, dtype or a.dtype)
        array[...] = a
        return array
    if described := getattr(a, "__cuda_array_interface__", None):
        shape, kind = described["shape"], np.dtype(described["typestr"])
        region, cells = region_at(described["data"][0], math.prod(shape) * kind.itemsize)
        return ndarray(cells.view(kind).reshape(shape), region)
    # CuPy stages the values at once, and uploads them without waiting.
    staged = np.array(a, dtype)
    array = empty(staged.shape, staged.dtype)
    enqueue(lambda: np.copyto(array._values, staged))
    return array


@contextmanager
def using_allocator(allocator=None):
    _allocators.append(allocator)
    try:
        yield
    finally:
        _allocators.pop()
