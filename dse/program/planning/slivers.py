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


def slivers_of(statements: Sequence[Statement]) -> dict[Op, dict[str, float]]:
    """For each such kernel, the neighbours in the DAG that share a sliver with it, and its size."""
    found: dict[Op, dict[str, float]] = defaultdict(dict)
    _walk(reversed(statements), "post", found)
    _walk(statements, "wait", found)
    cut = {each.piece_of.op.name for each in statements if each.piece_of}
    return {op: shares for op, shares in found.items() if (op.piece_of or op.name) not in cut}


def _walk(statements: Iterable[Statement], start: str, found: dict[Op, dict[str, float]]) -> None:
    """Back from the posts through what they send, or on from the waits through what they bring."""
    carriers: dict[Buffer, dict[object, _Carrier]] = defaultdict(dict)
    for statement in statements:
        op, near, far = statement.op, statement.writes, statement.reads
        if start == "wait":
            near, far = far, near
        onward: list[tuple[float, bool]] = []
        if op.kind == start and op.transfer_kind.family != "collective":
            far = statement.reads + statement.writes
            onward.append((math.inf, False))
        for cells in near if op.on_stream else ():
            for carrier in _that_meet(op, cells, carriers[whole(cells)].values()):
                shared = min(_shared_bytes(cells, carrier.cells), carrier.nbytes)
                if op.kind == "copy":
                    onward.append((shared, carrier.is_packed))
                elif 0 < shared <= _SLIVER * cells.nbytes:
                    found[op][carrier.op.name] = shared / cells.nbytes
                elif not carrier.is_packed:
                    onward.append((shared, True))
        nbytes = sum(each for each, _ in onward)
        is_packed = all(packed for _, packed in onward)
        for cells in far if onward else ():
            # In an unrolled program, the nearest iteration stands for the others.
            key = op.name.partition("@")[0], op.when, cells.name
            carriers[whole(cells)][key] = _Carrier(op, cells, nbytes, is_packed)


def _that_meet(op: Op, cells: Buffer, carriers: Iterable[_Carrier]) -> list[_Carrier]:
    chosen = dict(op.when)
    return [c for c in carriers if overlap(cells, c.cells) and compatible(c.op.when, chosen)]


def _shared_bytes(first: Buffer, second: Buffer) -> int:
    if not first.box or not second.box:
        return min(first.nbytes, second.nbytes)
    pairs = zip(first.box, second.box, strict=True)
    cells = math.prod(min(a.stop, b.stop) - max(a.start, b.start) for a, b in pairs)
    return cells * first.dtype.itemsize
