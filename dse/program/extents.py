"""Where arrays lie in memory, on the host or on a device, and which of them meet."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from dse.program.buffers import Array

_OVERLAP_WORK = 10**6  # Past this, NumPy gives up on an exact answer.


def extent_of(array: Array) -> tuple[int, int]:
    """The address of its lowest byte, and the one after its highest."""
    layout = _layout(array)
    start = layout.__array_interface__["data"][0]
    if not layout.size:
        return start, start
    reaches = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
    below, above = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
    return start + below, start + above + layout.itemsize


def overlapping(arrays: Sequence[Array]) -> Iterator[tuple[int, int]]:
    """The pairs of indices, the lower first, of the arrays that have a byte in common."""
    extents = [extent_of(each) for each in arrays]
    begun: list[int] = []
    for index in sorted(range(len(arrays)), key=extents.__getitem__):
        begun = [other for other in begun if extents[other][1] > extents[index][0]]
        for other in begun:
            if meet(arrays[index], arrays[other]):
                yield min(index, other), max(index, other)
        begun.append(index)


def _layout(array: Array) -> np.ndarray[Any, Any]:
    """Of a device array, a NumPy array of the same addresses, which must never be read."""
    if isinstance(array, np.ndarray):
        return array
    described = array.__cuda_array_interface__
    interface = {key: described.get(key) for key in ("shape", "typestr", "data", "strides")}
    if 0 in described["shape"]:
        return np.empty(0)
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))


def meet(one: Array, other: Array) -> bool:
    try:
        return np.shares_memory(_layout(one), _layout(other), _OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
