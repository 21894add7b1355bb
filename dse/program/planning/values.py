"""Have the host itself read a `dse.value`, where a stream could otherwise be left to order it.

A kernel's edges speak of when it runs, but its values are read when it is launched. The two agree
if the host computed the value and nothing changes it afterwards. In any other case a host op takes
the value into a cell of the kernel's own: the host then waits for a copy that brings the value,
and whatever overwrites the value need not wait for the kernel.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dse.core.structure import Op, compatible
from dse.program.access import ByValue
from dse.program.buffers import Buffer, overlap
from dse.program.planning.staging import added_copy
from dse.program.statements import Copy, Launch, Statement


def with_values_taken(statements: Sequence[Statement]) -> Iterator[Statement]:
    for place, statement in enumerate(statements):
        op, action = statement.op, statement.action
        if not isinstance(action, Launch):
            yield statement
            continue
        cells: dict[Buffer, ByValue] = {}
        values = dict.fromkeys(a.buffer for a in action.arguments if isinstance(a, ByValue))
        for number, value in enumerate(values, 1):
            if _must_be_taken(value, place, statements):
                cell = Buffer(f"{op.name} value {number}", (1,), value.dtype, host=True)
                cells[value] = ByValue(cell)
                suffix = "" if len(cells) == 1 else f"_{len(cells)}"
                yield added_copy(Op(f"value{suffix}_for_{op.name}", "host"), op, Copy(value, cell))
        given = [cells.get(a.buffer, a) if isinstance(a, ByValue) else a for a in action.arguments]
        launch = replace(action, arguments=tuple(given))
        yield replace(statement, action=launch) if cells else statement


def _must_be_taken(value: Buffer, place: int, statements: Sequence[Statement]) -> bool:
    kernel = statements[place].op
    for writer in _writers(value, kernel, reversed(statements[:place])):
        if writer.on_stream:
            return True
        if set(writer.when) <= set(kernel.when):
            break
    return any(_writers(value, kernel, statements[place + 1 :]))


def _writers(value: Buffer, kernel: Op, statements: Iterable[Statement]) -> Iterator[Op]:
    for each in statements:
        writes_it = any(overlap(value, buffer) for buffer in each.writes)
        if writes_it and compatible(each.op.when, dict(kernel.when)):
            yield each.op
