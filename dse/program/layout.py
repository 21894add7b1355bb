"""Where the cells of a view lie, in the forms that MPI's datatypes and CUDA's copies take."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dse.program.buffers import Buffer, has_gaps, is_fortran, whole


class Axis(NamedTuple):
    length: int
    stride: int  # In cells.


class Block(NamedTuple):
    """`depth` slabs of `height` rows of `width` bytes, which CUDA copies in one call.

    Offsets are from the first cell of each view. A pitch leads from one row to the next, and a
    slab's is a whole number of those.
    """

    source_offset: int
    target_offset: int
    width: int
    height: int
    depth: int
    source_pitch: int
    target_pitch: int
    source_slab_pitch: int
    target_slab_pitch: int


class _Joint(NamedTuple):
    """An axis of a copy, with its stride in bytes on each side."""

    length: int
    source: int
    target: int


def first_cell(buffer: Buffer) -> int:
    """How far into the whole buffer a view starts."""
    if buffer.box is None or not buffer.size:
        return 0
    strides = _strides_in_memory(buffer)
    return sum(cells.start * stride for cells, stride in zip(buffer.box, strides, strict=True))


def axes_of(buffer: Buffer) -> list[Axis]:
    """Those with more than one cell, the slowest first."""
    axes = [axis for axis in map(Axis, buffer.shape, _strides_in_memory(buffer)) if axis.length > 1]
    return axes[::-1] if is_fortran(buffer) else axes


def blocks_of(source: Buffer, target: Buffer, runs: Iterable[tuple[int, int]]) -> list[Block]:
    """What copies these (start, count) runs of cells. With gaps, a run must start at 0."""
    size = source.dtype.itemsize
    axes = _joint_axes(source, target)
    return [
        block
        for start, count in runs
        for block in _first_cells(axes, count, size, start * size, start * size)
    ]


def _strides_in_memory(buffer: Buffer) -> list[int]:
    shape = whole(buffer).shape
    return _strides(shape[::-1])[::-1] if is_fortran(buffer) else _strides(shape)


def _strides(shape: Iterable[int]) -> list[int]:
    lengths = list(shape)
    return [math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]


def _joint_axes(source: Buffer, target: Buffer) -> list[_Joint]:
    """A side with no gaps takes the shape of the other."""
    gapped = [axes_of(each) for each in (source, target) if has_gaps(each)]
    lengths = [axis.length for axis in gapped[0]] if gapped else [source.size]
    size = source.dtype.itemsize
    strides = (
        [axis.stride for axis in axes_of(each)] if has_gaps(each) else _strides(lengths)
        for each in (source, target)
    )
    merged: list[_Joint] = []
    for length, ours, theirs in zip(lengths, *strides, strict=True):
        axis = _Joint(length, ours * size, theirs * size)
        if merged and merged[-1][1:] == (length * axis.source, length * axis.target):
            axis = axis._replace(length=length * merged.pop().length)
        merged.append(axis)
    return merged


def _first_cells(
    axes: list[_Joint], count: int, size: int, source: int, target: int
) -> Iterator[Block]:
    """As many whole slabs as `count` holds, then whole rows, and then single cells."""
    for place, axis in enumerate(axes):
        inner = axes[place + 1 :]
        length, count = divmod(count, math.prod(each.length for each in inner))
        if length:
            yield from _blocks([axis._replace(length=length), *inner], size, source, target)
        source += length * axis.source
        target += length * axis.target


def _blocks(axes: list[_Joint], width: int, source: int, target: int) -> Iterator[Block]:
    if axes and axes[-1].source == axes[-1].target == width:
        yield from _blocks(axes[:-1], width * axes[-1].length, source, target)
    elif len(axes) > 2:
        for step in range(axes[0].length):
            starts = source + step * axes[0].source, target + step * axes[0].target
            yield from _blocks(axes[1:], width, *starts)
    else:
        rows = axes[-1] if axes else _Joint(1, width, width)
        one_slab = _Joint(1, rows.length * rows.source, rows.length * rows.target)
        slabs = axes[0] if len(axes) == 2 else one_slab
        yield Block(source, target, width, rows.length, slabs.length, *rows[1:], *slabs[1:])
