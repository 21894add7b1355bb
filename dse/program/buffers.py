"""Named memory that ops read and write."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dse.program.user_code import refusal

Array = Any  # A NumPy or CuPy array.


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """A handle. Unless it is borrowed, its memory belongs to the backend that runs the program."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    host: bool = False
    initial: Array = None  # An input's contents.
    parent: "Buffer | None" = None
    box: tuple[range, ...] | None = None  # The cells of the parent that a part is a view of.
    borrowed: Array = None  # The application's own memory, which ops use in place.
    named: bool = True  # False for the cells of a marker, which promise nothing to other parts.

    def part(self, name: str, index: slice | tuple[slice, ...] | None = None) -> "Buffer":
        """A piece that ops can use while others use other pieces.

        With `index`, ops are given that view, and overlapping views are ordered. Without it they
        are given the whole array, and promise to keep off the parts that have other names.
        """
        if self.parent is not None:
            raise refusal(f"'{self.name}' is already a part. Take parts of the whole buffer.")
        part = replace(self, name=f"{self.name}[{name}]", initial=None, borrowed=None, parent=self)
        if index is None:
            return part
        slices = index if isinstance(index, tuple) else (index,)
        if len(slices) > len(self.shape) or not all(map(_is_plain_slice, slices)):
            raise refusal(
                f"A part of '{self.name}' takes at most one plain slice for each of its "
                f"{len(self.shape)} axes, not {index!r}."
            )
        slices += (slice(None),) * (len(self.shape) - len(slices))
        box = tuple(range(length)[each] for length, each in zip(self.shape, slices, strict=True))
        return replace(part, shape=tuple(map(len, box)), box=box)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"<buffer {self.name!r}: {self.dtype} {self.shape}>"


def _is_plain_slice(index: object) -> bool:
    if not isinstance(index, slice) or index.step not in (None, 1):
        return False
    return all(end is None or hasattr(end, "__index__") for end in (index.start, index.stop))


def check_buffer(taker: str, given: object) -> None:
    if not isinstance(given, Buffer):
        raise refusal(
            f"{taker} takes one buffer, not a {type(given).__name__}. Declare arrays with "
            f"input(), buffer() or borrow()."
        )


def whole(buffer: Buffer) -> Buffer:
    return buffer.parent or buffer


def overlap(first: Buffer, second: Buffer) -> bool:
    """Whether the two may share memory."""
    if whole(first) is not whole(second):
        return False
    if first.parent is None or second.parent is None:
        return True
    if first.box is None or second.box is None:
        return first.name == second.name or not (first.named and second.named)
    return all(
        max(a.start, b.start) < min(a.stop, b.stop)
        for a, b in zip(first.box, second.box, strict=True)
    )


def contains(outer: Buffer, inner: Buffer) -> bool:
    """Whether everything that overlaps `inner` is sure to overlap `outer`."""
    if whole(outer) is not whole(inner):
        return False
    if not outer.named and outer.box and inner.box:
        pairs = zip(outer.box, inner.box, strict=True)
        return all(a.start <= b.start and b.stop <= a.stop for a, b in pairs)
    return outer.parent is None or (outer.name, outer.box) == (inner.name, inner.box)


def has_gaps(buffer: Buffer) -> bool:
    """Whether the view skips cells, so that it is not one run of memory."""
    if buffer.box is None or not buffer.size:
        return False
    slowest_first = slice(None, None, -1 if is_fortran(buffer) else 1)
    shape, whole_shape = buffer.shape[slowest_first], whole(buffer).shape[slowest_first]
    first_long = next((axis for axis, n in enumerate(shape) if n > 1), len(shape))
    return shape[first_long + 1 :] != whole_shape[first_long + 1 :]


def users_array(buffer: Buffer) -> Array:
    """What the whole buffer was declared with, if anything."""
    root = whole(buffer)
    return root.initial if root.borrowed is None else root.borrowed


def is_fortran(buffer: Buffer) -> bool:
    """Whether the first axis is the fastest in memory, and the last is not."""
    array = users_array(buffer)
    return array is not None and not array.flags.c_contiguous and bool(array.flags.f_contiguous)


def view(buffer: Buffer, array: Array) -> Array:
    """What an op is given, out of the whole buffer's array."""
    if not buffer.box:
        return array
    return array[tuple(slice(axis.start, axis.stop) for axis in buffer.box)]


def address_of(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def to_numpy(array: Array) -> np.ndarray[Any, Any]:
    """The contents of a host or device array."""
    if hasattr(array, "__cuda_array_interface__"):
        array.device.synchronize()  # It may still be in the making, on a stream of the user's.
        array = array.get()
    return np.asarray(array)


def fields_of(array: np.ndarray[Any, Any], path: str = "") -> Iterator[tuple[str, Array]]:
    """A view of each field of an array of records, named as in `.mass`; or else the array."""
    if not array.dtype.names:
        # Text, dates and padding are just their bytes.
        yield path, array if array.dtype.kind in "biufc" else array[..., None].view(np.uint8)
    for name in array.dtype.names or ():
        yield from fields_of(array[name], f"{path}.{name}")
