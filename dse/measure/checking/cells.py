"""Sets of cells of a buffer. They are kept as boxes, since masks would be as large as the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dse.execute.memory import Values
from dse.program.buffers import Buffer

_Box = tuple[range, ...]


@dataclass(frozen=True)
class Cells:
    boxes: Sequence[_Box] = ()  # None is empty, and no two meet.

    def __bool__(self) -> bool:
        return bool(self.boxes)

    def __sub__(self, other: "Cells") -> "Cells":
        boxes = self.boxes
        for hole in other.boxes:
            boxes = [piece for box in boxes for piece in _around(box, hole)]
        return Cells(boxes)

    def __or__(self, other: "Cells") -> "Cells":
        boxes = list((self - other).boxes)
        for added in other.boxes:
            _append(boxes, added)
        return Cells(boxes)

    def mask(self, shape: tuple[int, ...]) -> Values:
        mask = np.zeros(shape, bool)
        for box in self.boxes:
            mask[tuple(slice(axis.start, axis.stop) for axis in box)] = True
        return mask

    def parts_of(self, buffer: Buffer) -> list[Buffer]:
        """A part of the whole `buffer` for each box."""
        part = replace(buffer, initial=None, parent=buffer, named=False)
        return [replace(part, shape=tuple(map(len, box)), box=box) for box in self.boxes]


NO_CELLS = Cells()


def cells_of(*parts: Buffer) -> Cells:
    """What ops are given of one buffer through these parts. With no index, that is all of it."""
    cells = NO_CELLS
    for part in parts:
        if part.size:
            cells |= Cells([part.box or tuple(map(range, part.shape))])
    return cells


def is_unplaced(buffer: Buffer) -> bool:
    """Whether it is a part with no index, whose cells only its ops know."""
    return buffer.parent is not None and buffer.box is None


def differing_bytes(one: Values, other: Values) -> Values:
    """The cells that are not the very same. A NaN is like itself."""
    size = one.dtype.itemsize
    raw = np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
    return np.asarray(one.view(raw) != other.view(raw))


def _append(boxes: list[_Box], added: _Box) -> None:
    """Rows that follow each other become one box, which keeps the list short."""
    for place, box in enumerate(boxes):
        touches = box[0].stop == added[0].start or added[0].stop == box[0].start
        if touches and box[1:] == added[1:]:
            rows = range(min(box[0].start, added[0].start), max(box[0].stop, added[0].stop))
            boxes[place] = (rows, *box[1:])
            return
    boxes.append(added)


def _around(box: _Box, hole: _Box) -> Sequence[_Box]:
    if box and (box[0].stop <= hole[0].start or hole[0].stop <= box[0].start):
        return (box,)  # The usual case, made quick.
    shared = [
        range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, hole, strict=True)
    ]
    if not all(shared):
        return (box,)
    return [
        (*shared[:axis], side, *box[axis + 1 :])
        for axis, (outer, inner) in enumerate(zip(box, shared, strict=True))
        for side in (range(outer.start, inner.start), range(inner.stop, outer.stop))
        if side
    ]
