"""See memory that something else allocated as a NumPy or CuPy array, with no copy."""

import ctypes
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.buffers import Array, address_of
from dse.program.foreign.types import CType, DType
from dse.program.foreign.values import Pointer, check_items, is_pointer, pointer_value

_DLPACK_DEVICE = (2, 13)  # kDLCUDA and kDLCUDAManaged.
_MEMORY_TYPE, _DEVICE = 2, 2  # CU_POINTER_ATTRIBUTE_MEMORY_TYPE and CU_MEMORYTYPE_DEVICE.


def as_array(given: Any) -> Array:
    """A view of its memory, through whichever array protocol it has."""
    by_dlpack = hasattr(given, "__dlpack_device__") and not isinstance(given, np.ndarray)
    if hasattr(given, "__cuda_array_interface__"):
        import cupy

        return cupy.asarray(given)
    if by_dlpack and given.__dlpack_device__()[0] in _DLPACK_DEVICE:
        import cupy

        return cupy.from_dlpack(given)
    if by_dlpack and not hasattr(given, "__array__"):
        return np.from_dlpack(given)
    return np.asarray(given)


def borrowed(name: str, memory: Any, shape: tuple[int, ...] | None, dtype: DType | None) -> Array:
    """The array at a pointer, or a view of an array with the given shape and type."""
    if is_pointer(memory) or isinstance(memory, int | np.integer):
        return _at_pointer(name, memory, shape, dtype)
    array = as_array(memory)
    # Whatever NumPy has to copy, such as a list, it puts in a new place each time.
    if array.size and address_of(array) != address_of(as_array(memory)):
        raise ProgramError(
            f"'{name}' needs a pointer, or an object that lends its memory through an array "
            f"protocol, not a {type(memory).__name__}."
        )
    as_it_is = shape in (None, array.shape) and (dtype is None or dtype == array.dtype)
    if as_it_is and array.flags.f_contiguous and array.dtype.isnative:
        return array
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise ProgramError(
            f"'{name}' must be one run of memory in this machine's byte order, and in C order if "
            f"its shape or type is to change. Of a view, borrow the whole, and use part()."
        )
    if dtype is not None and dtype != array.dtype:
        if array.dtype.itemsize > 1 or array.nbytes % dtype.itemsize:
            raise ProgramError(
                f"'{name}' is said to hold {dtype}, but its memory has {array.dtype}."
            )
        array = array.reshape(-1).view(dtype)
    if shape is not None and math.prod(shape) != array.size:
        raise ProgramError(f"'{name}' has {array.size} elements, so its shape cannot be {shape}.")
    return array if shape is None else array.reshape(shape)


def _at_pointer(
    name: str, pointer: Any, shape: tuple[int, ...] | None, dtype: DType | None
) -> Array:
    to = pointer.to if isinstance(pointer, Pointer) else CType(("void",))
    if isinstance(pointer, ctypes._Pointer) and issubclass(pointer._type_, ctypes._SimpleCData):
        to = CType((), np.dtype(pointer._type_))
    dtype = to.dtype if dtype is None else dtype
    if shape is None or dtype is None:
        raise ProgramError(f"'{name}' is given as a pointer, so it needs a shape and a dtype.")
    if to.dtype is not None:
        check_items(f"The pointer of '{name}'", to, "a buffer", dtype, math.prod(shape))
    if not math.prod(shape):
        return np.empty(shape, dtype)
    if (address := pointer_value(pointer)) <= 0:
        raise ProgramError(f"'{name}' is given a null pointer.")
    protocol = "__cuda_array_interface__" if _is_on_a_gpu(address) else "__array_interface__"
    raw = {"shape": (math.prod(shape) * dtype.itemsize,), "typestr": "|u1", "version": 3}
    lender = SimpleNamespace(owner=pointer, **{protocol: raw | {"data": (address, False)}})
    return as_array(lender).view(dtype).reshape(shape)


def _is_on_a_gpu(address: int) -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    kind = ctypes.c_uint()  # It stays 0 for memory that CUDA does not know.
    driver.cuPointerGetAttribute(ctypes.byref(kind), _MEMORY_TYPE, ctypes.c_uint64(address))
    return kind.value == _DEVICE
