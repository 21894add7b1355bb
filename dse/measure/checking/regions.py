"""Sets of cells of a buffer, as lists of boxes that do not meet."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dse.execute.memory import Values
from dse.program.buffers import Buffer, whole

Box = tuple[range, ...]


def box_of(buffer: Buffer) -> Box:
    """The cells that an op is given."""
    return buffer.box if buffer.box is not None else tuple(map(range, buffer.shape))


def is_unplaced(buffer: Buffer) -> bool:
    """Whether it is a part with no index, whose cells only its ops know."""
    return buffer.parent is not None and buffer.box is None


def index_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def cut_to(buffer: Buffer, box: Box) -> Buffer:
    root = whole(buffer)
    if box == box_of(root):
        return root
    return replace(root, shape=tuple(map(len, box)), initial=None, parent=root, box=box)


def without(boxes: Iterable[Box], holes: Iterable[Box]) -> list[Box]:
    left = [box for box in boxes if all(box)]
    for hole in holes:
        left = [piece for box in left for piece in _around(box, hole)]
    return left


def joined(boxes: Sequence[Box], added: Box) -> list[Box]:
    """With one more. Rows that follow each other become one box, which keeps the list short."""
    left = without(boxes, [added])
    for place, box in enumerate(left):
        touches = box[0].stop == added[0].start or added[0].stop == box[0].start
        if touches and box[1:] == added[1:] and all(added):
            rows = range(min(box[0].start, added[0].start), max(box[0].stop, added[0].stop))
            left[place] = (rows, *box[1:])
            return left
    return left + without([added], [])


def _around(box: Box, hole: Box) -> Sequence[Box]:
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


def mask_of(shape: tuple[int, ...], boxes: Iterable[Box]) -> Values:
    mask = np.zeros(shape, bool)
    for box in boxes:
        mask[index_of(box)] = True
    return mask


def differing_bytes(one: Values, other: Values) -> Values:
    """The cells that are not the very same. A NaN is like itself."""
    size = one.dtype.itemsize
    raw = np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
    return np.asarray(one.view(raw) != other.view(raw))
