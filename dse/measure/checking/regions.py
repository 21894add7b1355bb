"""Sets of cells of a buffer, as lists of boxes that do not meet."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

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


def _around(box: Box, hole: Box) -> Iterator[Box]:
    shared = [
        range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, hole, strict=True)
    ]
    if not all(shared):
        yield box
        return
    for axis, (outer, inner) in enumerate(zip(box, shared, strict=True)):
        for side in (range(outer.start, inner.start), range(inner.stop, outer.stop)):
            if side:
                yield (*shared[:axis], side, *box[axis + 1 :])
