"""Refuse inputs whose memory ops could not be given as it is."""

from collections import defaultdict

from dse.core.structure import compatible
from dse.errors import ProgramError
from dse.program.buffers import Array, Buffer, is_fortran, users_array, whole
from dse.program.extents import overlapping
from dse.program.foreign.calls import CCall
from dse.program.kernels import CudaSource
from dse.program.layout import axes_of
from dse.program.post import Post
from dse.program.statements import Copy, Draft, Statement, written_by


def check_inputs(draft: Draft) -> None:
    _check_apart(draft)
    _check_orders(draft)
    for statement in draft.statements:
        for buffer in map(whole, statement.reads + statement.writes):
            if _is_strided(buffer.initial) and _walks_memory(statement):
                raise ProgramError(
                    f"{statement} takes '{buffer.name}' as one run of memory, but its array is in "
                    f"neither C nor Fortran order. Declare the array that it is a view of and use "
                    f"part(), or pass np.ascontiguousarray of it."
                )


def _check_apart(draft: Draft) -> None:
    """Inputs that are only read need no edge, so those may share memory."""
    written = written_by(draft.statements)
    used = written | {whole(buffer) for each in draft.statements for buffer in each.reads}
    given = [d for d in draft.buffers if d.buffer in used and users_array(d.buffer) is not None]
    for pair in overlapping([users_array(each.buffer) for each in given]):
        first, second = (given[index] for index in pair)
        changed = [each.buffer.name for each in (first, second) if each.buffer in written]
        if changed and compatible(first.when, dict(second.when)):
            raise ProgramError(
                f"'{first.buffer.name}' ({first.source}) and '{second.buffer.name}' "
                f"({second.source}) share memory, and ops change '{changed[0]}', so their ops "
                f"could not be ordered. Declare the memory once and use part(), or pass a .copy() "
                f"if they are meant to be apart."
            )


def _check_orders(draft: Draft) -> None:
    """Cells travel in the order of memory, so the two ends must have their axes in one order."""
    ends: dict[object, dict[bool, Buffer]] = defaultdict(dict)
    for statement in draft.statements:
        if isinstance(statement.action, Copy | Post):
            orders = ends[statement.op.message or statement, statement.op.when]
            moved = statement.reads + statement.writes
            orders |= {is_fortran(each): each for each in moved if len(axes_of(each)) > 1}
            if len(orders) > 1:
                raise ProgramError(
                    f"{statement} would transpose its cells, since '{orders[True].name}' is in "
                    f"Fortran order and '{orders[False].name}' in C order. Give both one order, or "
                    f"make one of them a buffer with a single axis."
                )


def _is_strided(array: Array) -> bool:
    return array is not None and not (array.flags.c_contiguous or array.flags.f_contiguous)


def _walks_memory(statement: Statement) -> bool:
    """Only a Python function is told an array's strides."""
    functions = statement.functions
    return not functions or any(isinstance(each, CudaSource | CCall) for each in functions)
