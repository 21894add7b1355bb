"""Make an op's call of a C function, for either executor."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.execute.executors import Executor
from dse.program.foreign import registers
from dse.program.foreign.calls import CCall, c_calls
from dse.program.foreign.types import CType
from dse.program.foreign.values import Bytes
from dse.program.kernels import Call, Cell
from dse.program.statements import Statement


def bind_c(call: CCall, arguments: Sequence[Any], executor: Executor, stream: Any = None) -> Call:
    """`stream` is CuPy's, where there is one."""
    function, kept, owners = call.function, call.status, [call, stream]
    pairs = call.matched(arguments, ctypes.c_void_p(stream and stream.ptr))
    values = [
        each.array
        if isinstance(each, Cell)
        else function.converted(place, _for_reference(parameter.type, each), owners)
        for place, (parameter, each) in enumerate(pairs)
    ]
    are_numbers = all(map(registers.is_number, values))
    if executor.name == "native" and (are_numbers or registers.are_known()):
        from dse.execute.native.calls import foreign

        cells = [each.array for _, each in pairs if isinstance(each, Cell)]
        numbers: list[Any] = [
            Cell(each) if any(np.shares_memory(each, cell) for cell in cells) else each[()]
            for each in (values if are_numbers else registers.as_numbers(function.declared, values))
        ]
        return foreign(function.address, numbers, owners=owners, keep=kept)
    run = function.through_ctypes(values)

    def through_ctypes(_: object = owners) -> None:
        if (status := run()) and kept is not None:
            kept[...] = status

    return through_ctypes


class Statuses:
    """What a program's C functions and launches have returned on this rank.

    An iteration cannot stop at a failure, or the other ranks would hang.
    """

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._kept = [
            (statement, call.function.declared.name, call.status)
            for statement in statements
            for call in c_calls(statement)
            if call.status is not None
        ]
        self._ops = {op: place for place, op in enumerate(dict.fromkeys(map(str, statements)))}
        self._launches = np.zeros(len(self._ops), np.int32)

    def of(self, launch: Statement) -> Bytes:
        return self._launches[self._ops[str(launch)], ...]

    def take_failure(self) -> str:
        """Of the first op that has failed since this was last asked. Drain the streams before."""
        failed = [
            (str(statement), name, kept.item()) for statement, name, kept in self._kept if kept
        ]
        for place in self._launches.nonzero()[0]:
            failed.append((list(self._ops)[place], "cuLaunchKernel", self._launches[place]))
        self._launches[:] = 0
        for *_, kept in self._kept:
            kept[...] = 0
        if not failed:
            return ""
        op, function, status = failed[0]
        return f"{op} failed: {function} returned status {status}."


def _for_reference(kind: CType, value: Any) -> Any:
    return ctypes.pointer(value) if kind.is_stream and kind.reference else value
