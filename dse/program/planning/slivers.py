"""Find the kernels that a message waits for, or holds up, for only a sliver of their cells.

A cut would let the rest of such a kernel run beside the message. Without a `Range`, dse can only
say so.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dse.core.structure import Op, compatible
from dse.program.buffers import Buffer, overlap, whole
from dse.program.statements import Statement

# With more than this share tied to one message, too little is left to hide it behind.
_SLIVER = 0.25


class _Carrier(NamedTuple):
    """Cells that an op takes towards a message, or brings from one."""

    op: Op
    cells: Buffer
    nbytes: float  # The most of them that the message can hold.
    is_packed: bool  # A kernel stands between these and the message.


_Carriers = dict[Buffer, dict[object, _Carrier]]  # By whole buffer.
_Found = dict[Op, dict[str, float]]


def slivers_of(statements: Sequence[Statement]) -> _Found:
    """For each such kernel, the neighbours in the DAG that share a sliver with it, and its size."""
    found: _Found = defaultdict(dict)
    _walk(reversed(statements), "post", found)
    _walk(statements, "wait", found)
    cut = {each.piece_of.op.name for each in statements if each.piece_of}
    return {op: shares for op, shares in found.items() if (op.piece_of or op.name) not in cut}


def _walk(statements: Iterable[Statement], start: str, found: _Found) -> None:
    """Back from the posts through what they send, or on from the waits through what they bring."""
    carriers: _Carriers = defaultdict(dict)
    for statement in statements:
        op = statement.op
        if op.kind == start and op.transfer_kind.family != "collective":
            moved = statement.reads + statement.writes
            onward = [_Carrier(op, cells, math.inf, is_packed=False) for cells in moved]
        elif op.on_stream and start == "post":
            onward = _through(op, statement.writes, statement.reads, carriers, found)
        elif op.on_stream:
            onward = _through(op, statement.reads, statement.writes, carriers, found)
        else:
            continue
        for carrier in onward:
            # In an unrolled program, the nearest iteration stands for the others.
            key = op.name.partition("@")[0], op.when, carrier.cells.name
            carriers[whole(carrier.cells)][key] = carrier


def _through(
    op: Op, near: Iterable[Buffer], far: Iterable[Buffer], carriers: _Carriers, found: _Found
) -> list[_Carrier]:
    """Note the op's slivers. If it only copies or packs a message, its far side carries that on."""
    moved, is_packed = 0.0, True
    for cells in near:
        for carrier in _that_meet(op, cells, carriers[whole(cells)].values()):
            shared = min(_shared_bytes(cells, carrier.cells), carrier.nbytes)
            if op.kind == "copy":
                moved += shared
                is_packed = is_packed and carrier.is_packed
            elif 0 < shared <= _SLIVER * cells.nbytes:
                found[op][carrier.op.name] = shared / cells.nbytes
            elif not carrier.is_packed:
                moved += shared
    return [_Carrier(op, cells, moved, is_packed) for cells in far] if moved else []


def _that_meet(op: Op, cells: Buffer, carriers: Iterable[_Carrier]) -> list[_Carrier]:
    chosen = dict(op.when)
    return [c for c in carriers if overlap(cells, c.cells) and compatible(c.op.when, chosen)]


def _shared_bytes(first: Buffer, second: Buffer) -> int:
    if not first.box or not second.box:
        return min(first.nbytes, second.nbytes)
    pairs = zip(first.box, second.box, strict=True)
    cells = math.prod(min(a.stop, b.stop) - max(a.start, b.start) for a, b in pairs)
    return cells * first.dtype.itemsize
