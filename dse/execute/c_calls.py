"""Make an op's call of a C function, for either executor."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.execute.executors import Executor
from dse.program.foreign import abi
from dse.program.foreign.calls import CCall, c_calls
from dse.program.foreign.values import Bytes, converted
from dse.program.kernels import Call, Cell
from dse.program.statements import Statement


def bind_c(call: CCall, arguments: Sequence[Any], executor: Executor, stream: Any = None) -> Call:
    """`stream` is CuPy's, where there is one."""
    declared, address, kept = call.function.declared, call.function.address, call.status
    owners: list[Any] = [call, stream]
    values: list[Bytes] = []
    cells: list[Bytes] = []
    for parameter, value in call.matched(arguments, ctypes.c_void_p(stream and stream.ptr)):
        if parameter.type.is_stream and parameter.type.reference:
            value = ctypes.pointer(value)
        if isinstance(value, Cell):
            cells.append(value.array)
            values.append(value.array)
        else:
            values.append(converted(parameter.label, parameter.type, value, owners))
    # As numbers, a struct that ends inside a word is a copy, which would not follow its cell.
    needs_ctypes = any(cell.dtype.names and cell.nbytes % 8 for cell in cells)
    if needs_ctypes and abi.is_beyond_ctypes(declared):
        raise ProgramError(
            f"{declared.name} takes a packed or aligned struct, so a struct that it gets from "
            f"dse.value must have a multiple of 8 bytes."
        )
    are_numbers = all(map(abi.is_number, values))
    if executor.name == "native" and not needs_ctypes and (are_numbers or abi.knows_registers()):
        from dse.execute.native.calls import foreign

        numbers: list[Any] = [
            Cell(each) if any(np.shares_memory(each, cell) for cell in cells) else each[()]
            for each in (values if are_numbers else abi.as_numbers(declared, values))
        ]
        return foreign(address, numbers, owners=owners, keep=kept)
    run = abi.through_ctypes(declared, address, values)

    def through_ctypes(_: object = owners) -> None:
        if (status := run()) and kept is not None:
            kept[...] = status

    return through_ctypes


class Statuses:
    """What a program's C functions and launches have returned on this rank.

    An iteration cannot stop at a failure, or the other ranks would hang.
    """

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._launches = {str(each): np.zeros((), np.int32) for each in statements}
        self._kept = [
            (str(statement), call.function.declared.name, call.status)
            for statement in statements
            for call in c_calls(statement)
            if call.status is not None
        ]
        self._kept += [(op, "cuLaunchKernel", status) for op, status in self._launches.items()]

    def of(self, launch: Statement) -> Bytes:
        return self._launches[str(launch)]

    def take_failure(self) -> str:
        """Says which op failed first since the last call, if any. Drain the streams before."""
        failure = ""
        for op, function, status in self._kept:
            if status:
                failure = failure or f"{op} failed: {function} returned status {status}."
                status[...] = 0
        return failure
