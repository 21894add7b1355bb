"""The kernels of the stencil. On the CPU, their views are made once, outside the timer."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.compiled import compiled
from dse.programs.halo.geometry import HERE, Direction, directions

SOURCE = Path(__file__).with_name("kernels.cu").read_text()
_Box = Sequence[tuple[int, int]]  # Where it starts and ends on each axis.


def _side(grid: Any, size: int, direction: Direction, depth: int) -> Any:
    """A face, edge or corner of the grid: its owned cells at depth 1, or its ghosts at 0."""
    last = size + 1 - depth
    along = {-1: slice(depth, depth + 1), 0: slice(1, size + 1), 1: slice(last, last + 1)}
    return grid[tuple(along[step] for step in direction)]


@compiled
def _copy(source: Any, target: Any) -> None:
    for z in range(source.shape[0]):
        for y in range(source.shape[1]):
            for x in range(source.shape[2]):
                target[z, y, x] = source[z, y, x]


def _pack(grid: Any, out: Any, size: int, *direction: int) -> Callable[[], object]:
    side = _side(grid, size, direction, 1)
    return _copy.prepare(side, out.reshape(side.shape))


def _unpack(arrived: Any, grid: Any, size: int, *direction: int) -> Callable[[], object]:
    side = _side(grid, size, direction, 0)
    return _copy.prepare(arrived.reshape(side.shape), side)


@compiled
def _update(grid: Any, result: Any, shifts: Any, boxes: Any) -> None:
    for box in range(len(boxes)):
        first, end = np.uint64(boxes[box, 2, 0]), np.uint64(boxes[box, 2, 1])
        for z in range(boxes[box, 0, 0], boxes[box, 0, 1]):
            for y in range(boxes[box, 1, 0], boxes[box, 1, 1]):
                for x in range(first, end):
                    result[z, y, x] = 0
                for term in range(len(shifts)):
                    above, beside = z + shifts[term, 0], y + shifts[term, 1]
                    along = np.uint64(shifts[term, 2])
                    for x in range(first, end):
                        result[z, y, x] += grid[above, beside, x + along]
                for x in range(first, end):
                    result[z, y, x] /= len(shifts)


def _in_boxes(
    grid: Any, result: Any, neighbours: int, boxes: Sequence[_Box]
) -> Callable[[], object]:
    shifts = 1 + np.array([HERE, *directions(neighbours)])
    return _update.prepare(grid, result, shifts, np.array(boxes))


def _interior(grid: Any, result: Any, size: int, neighbours: int) -> Callable[[], object]:
    return _in_boxes(grid, result, neighbours, [[(1, size - 1)] * 3])


def _boundary(grid: Any, result: Any, size: int, neighbours: int) -> Callable[[], object]:
    faces = [
        [(1, size - 1)] * axis + [(end, end + 1)] + [(0, size)] * (2 - axis)
        for axis in range(3)
        for end in {0, size - 1}
    ]
    return _in_boxes(grid, result, neighbours, faces)


PACK = dse.Kernel(dse.Prepared(_pack), dse.CudaSource(SOURCE, "pack"))
UNPACK = dse.Kernel(dse.Prepared(_unpack), dse.CudaSource(SOURCE, "unpack"))
INTERIOR = dse.Kernel(dse.Prepared(_interior), dse.CudaSource(SOURCE, "interior"))
BOUNDARY = dse.Kernel(dse.Prepared(_boundary), dse.CudaSource(SOURCE, "boundary"))
