"""Hand values to a C function: through ctypes, or with each struct as plain numbers.

The numbers follow section 3.2.3 of the System V ABI for AMD64.
"""

import ctypes
import platform
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.foreign.types import CType, DType, Prototype, as_ctype, is_plain, leaves
from dse.program.foreign.values import Bytes

_INTEGER_REGISTERS, _FLOAT_REGISTERS, _WORD, _STACK_ALIGNMENT = 6, 8, 8, 16


def knows_registers() -> bool:
    return platform.machine() == "x86_64"


def is_number(value: Bytes) -> bool:
    return value.dtype.kind in "biuf" and value.dtype != np.float16


def is_beyond_ctypes(declared: Prototype) -> bool:
    """ctypes knows nothing of packing and alignment."""
    return knows_registers() and any(_is_unusual(each.type) for each in declared.parameters)


def check(declared: Prototype) -> None:
    for parameter in declared.parameters:
        kind = parameter.type
        is_complex = kind.dtype is not None and kind.dtype.kind == "c"
        can_pass = kind.align <= _STACK_ALIGNMENT if knows_registers() else is_complex
        if _is_unusual(kind) and not can_pass:
            raise ProgramError(
                f"{parameter.label} is a packed or aligned struct, which dse cannot pass by "
                f"value on {platform.machine()}. Pass it by pointer or by reference."
            )


def result_type(declared: Prototype) -> DType | None:
    name, _, result, _ = declared
    if result.dtype is None and declared.has_status:
        return np.dtype(np.int32)
    if result.dtype is None and not result.is_void:
        raise ProgramError(
            f"{name} returns {result.names[0]}, a type that dse cannot tell. {result.why_unknown}"
        )
    if result.dtype is not None and not is_plain(result.dtype):
        raise ProgramError(f"{name} returns a packed or aligned struct. Fill it by pointer.")
    return result.dtype


def through_ctypes(declared: Prototype, address: int, values: Sequence[Bytes]) -> Callable[[], Any]:
    """A call that reads the values anew each time."""
    result = result_type(declared)
    if is_beyond_ctypes(declared):
        values = as_numbers(declared, values)
    # On Arm, ctypes before Python 3.11.8 and 3.12.1 mispasses a struct that holds an array.
    kinds = [as_ctype(value.dtype, arrays=False) for value in values]
    returned = None if result is None else as_ctype(result, arrays=False)
    passed = (k.from_address(v.ctypes.data) for k, v in zip(kinds, values, strict=True))
    call = partial(ctypes.CFUNCTYPE(returned, *kinds)(address), *passed)
    vars(call)["owners"] = values
    return call


def as_numbers(declared: Prototype, values: Sequence[Bytes]) -> list[Bytes]:
    """Integers and reals that put the same bits in the same registers, and on the stack.

    They are views of each value's own memory, unless it is a struct that ends inside a word.
    """
    result, zero = declared.result.dtype, np.zeros((), np.uint64)
    room = _INTEGER_REGISTERS
    if result is not None and result.itemsize > 2 * _WORD:
        room -= 1  # The address for a large result takes the first register.
    integers: list[Bytes] = []
    reals: list[Bytes] = []
    stack: list[Bytes] = []
    for parameter, value in zip(declared.parameters, values, strict=True):
        words, parts = _words(value), leaves(value.dtype)
        whole = {at // _WORD for at, kind in parts if kind.char not in "fdFD"}
        # A word that holds nothing but reals goes in a vector register, and padding goes nowhere.
        ends = {(at + kind.itemsize - 1) // _WORD for at, kind in parts}
        real = ({at // _WORD for at, _ in parts} | ends) - whole
        in_memory = len(words) > 2 or any(at % kind.alignment for at, kind in parts)
        is_full = len(integers) + len(whole) > room or len(reals) + len(real) > _FLOAT_REGISTERS
        if in_memory or is_full:
            if parameter.type.align > _WORD and len(stack) % 2 and not is_number(value):
                stack.append(zero)
            stack += words
        elif is_number(value):
            (integers if whole else reals).append(value)
        else:
            integers += [words[i] for i in sorted(whole)]
            reals += [words[i].view(np.float64) for i in sorted(real)]
    if stack:  # With every register taken, what follows goes there.
        integers += [zero] * (room - len(integers))
        reals += [np.zeros(())] * (_FLOAT_REGISTERS - len(reals))
    return [*reals, *integers, *stack]


def _words(value: Bytes) -> list[Bytes]:
    if is_number(value):
        return [value]
    if value.dtype == np.float16:
        return [value.view(np.uint16)]
    raw = value.reshape(1).view(np.uint8)
    if raw.size % _WORD:
        raw = np.pad(raw, (0, -raw.size % _WORD))
    return [raw.view(np.uint64)[i, ...] for i in range(raw.size // _WORD)]


def _is_unusual(kind: CType) -> bool:
    if kind.dtype is None or kind.dtype.kind not in "Vc":
        return False
    return kind.align > _WORD or not is_plain(kind.dtype)
