"""Kernels for the CPU that Numba compiles, so that the native executor needs no Python for them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import dse


def compiled(function: Callable[..., None]) -> dse.Prepared:
    """As `numba.njit(cache=True)` would do, but without loading Numba where nothing is run."""
    return dse.Prepared(lambda *arguments: partial(_jitted(function), *arguments))


@cache
def _jitted(function: Callable[..., None]) -> Any:
    import numba

    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # No folder for the cache can be written.
        return numba.njit(function, nogil=True, error_model="numpy")
