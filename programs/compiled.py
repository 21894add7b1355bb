"""Kernels for the CPU that Numba compiles, so that the native executor needs no Python for them."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import dse


def compiled(function: Callable[..., None]) -> dse.Prepared:
    """As `numba.njit(cache=True)` would do, but without loading Numba where nothing is run."""
    return dse.Prepared(lambda *arguments: partial(_jitted(function), *arguments))


def kernel(function: Callable[..., None]) -> dse.Kernel:
    """The function on the CPU, and on a GPU its namesake in the kernels.cu beside it."""
    code = Path(function.__code__.co_filename).with_name("kernels.cu").read_text()
    return dse.Kernel(compiled(function), dse.CudaSource(code, function.__name__))


@cache
def _jitted(function: Callable[..., None]) -> Any:
    import numba

    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # No folder for the cache can be written.
        return numba.njit(function, nogil=True, error_model="numpy")
