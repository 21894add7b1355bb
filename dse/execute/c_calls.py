"""Make an op's call of a C function, for either executor."""

import ctypes
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.execute.executors import Executor
from dse.program.foreign.calls import CCall, c_calls
from dse.program.foreign.types import CType, leaves
from dse.program.foreign.values import Bytes
from dse.program.kernels import Call, Cell
from dse.program.statements import Statement

_INTEGER_REGISTERS, _FLOAT_REGISTERS, _WORD = 6, 8, 8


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
    cells = {place: each for place, (_, each) in enumerate(pairs) if isinstance(each, Cell)}
    flat = _as_numbers(values)
    if flat is not None and cells:
        in_place = all(each.dtype.kind in "biuf" and each.dtype != np.float16 for each in values)
        flat = [cells.get(place, each) for place, each in enumerate(flat)] if in_place else None
    if executor.name == "native" and flat is not None:
        from dse.execute.native.calls import foreign

        return foreign(function.address, flat, owners=owners, keep=kept)
    run, passed = function.through_ctypes(values)
    for place, cell in cells.items():
        passed[place] = type(passed[place]).from_address(cell.array.ctypes.data)

    def through_ctypes(_: object = owners) -> None:
        if (status := run(*passed)) and kept is not None:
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
        return next(("{} failed: {} returned status {}.".format(*each) for each in failed), "")


def _for_reference(kind: CType, value: Any) -> Any:
    return ctypes.pointer(value) if kind.is_stream and kind.reference else value


def _as_numbers(values: Sequence[Bytes]) -> list[Any] | None:
    """Integers and reals that put the same bits in the same registers, and on the stack.

    None if there is a struct, on a machine whose rules for those are not known here. This follows
    the System V ABI for AMD64, section 3.2.3.
    """
    if all(each.dtype.kind in "biuf" and each.dtype != np.float16 for each in values):
        return [each[()] for each in values]
    if platform.machine() != "x86_64":
        return None
    integers: list[Any] = []
    reals: list[Any] = []
    stack: list[Any] = []
    for value in values:
        widened = value.astype(np.int64) if value.dtype.kind == "i" else value
        raw = widened.tobytes()
        words = np.frombuffer(raw + bytes(-len(raw) % _WORD), np.uint64)
        # A word that holds nothing but reals goes in a vector register.
        whole = {at // _WORD for at, kind in leaves(value.dtype) if kind.char not in "fdFD"}
        if (
            len(words) > 2
            or len(integers) + len(whole) > _INTEGER_REGISTERS
            or len(reals) + len(words) - len(whole) > _FLOAT_REGISTERS
        ):
            stack += list(words)
        else:
            integers += [word for i, word in enumerate(words) if i in whole]
            reals += [word.view(np.float64) for i, word in enumerate(words) if i not in whole]
    unused = [np.uint64(0)] * (_INTEGER_REGISTERS - len(integers))
    return [*reals, *integers, *unused, *stack]
