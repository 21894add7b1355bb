"""Check arguments against a kernel's parameters, since CUDA checks nothing."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dse.errors import ProgramError
from dse.program.buffers import Buffer, has_gaps
from dse.program.foreign.types import POINTER, DType, number_type
from dse.program.foreign.values import number

_DECORATION = re.compile(r"\b(const|volatile|restrict)\b|\w*::|[*()]|\[\d*\]")


class KernelParameter(NamedTuple):
    text: str
    pointer: bool | None  # None for a type that the user defined, which may hide a pointer.
    dtype: DType | None  # None where it is not a plain number or a pointer to one.
    size: int


def parameters_in_probe(mangled: str) -> tuple[KernelParameter, ...]:
    """As the compiler saw them, through all templates, typedefs and macros."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = demangle(mangled.encode(), None, None, None).decode()
    found = re.findall(r"dse_parameter<(.*?), (\d+), (true|false)>(?=, dse_parameter<|\)>)", name)
    return tuple(_parameter(text, int(size), is_enum == "true") for text, size, is_enum in found)


def typed_arguments(
    function: str, parameters: Sequence[KernelParameter], arguments: Sequence[Any]
) -> tuple[Any, ...]:
    """The arguments, with each number in the width that the function declares."""
    if len(parameters) != len(arguments):
        raise ProgramError(
            f"{function} has {len(parameters)} parameters, but is given {len(arguments)} "
            f"arguments (reads, updates, writes, then args)."
        )
    return tuple(
        _typed(f"Argument {position} of {function} ({parameter.text})", parameter, argument)
        for position, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True), 1)
    )


def _parameter(text: str, size: int, is_enum: bool) -> KernelParameter:
    name, depth = _DECORATION.sub("", text).strip(), re.sub("<.*>", "", text).count("*")
    # A char* is the usual way to pass bytes of any kind.
    dtype = None if depth > 1 or (depth and name == "char") else number_type(name)
    dtype = np.dtype(f"i{size}") if is_enum else dtype
    return KernelParameter(text, bool(depth) if depth or dtype is not None else None, dtype, size)


def _typed(what: str, parameter: KernelParameter, argument: Any) -> Any:
    if isinstance(argument, Buffer) or hasattr(argument, "__cuda_array_interface__"):
        if parameter.pointer is False or parameter.size != POINTER.itemsize:
            raise ProgramError(f"{what} needs a number or a struct, but is given a buffer.")
        if parameter.dtype is not None and parameter.dtype != argument.dtype:
            raise ProgramError(f"{what} is given a buffer of {argument.dtype.name}.")
        if has_gaps(argument) if isinstance(argument, Buffer) else not argument.flags.c_contiguous:
            raise ProgramError(f"{what} is given a view with gaps, which CUDA C cannot see.")
        return argument
    if parameter.pointer:
        # CuPy would pass a host array of one element by value, to be taken for an address.
        if argument is not None:
            raise ProgramError(
                f"{what} needs a device buffer, or None for a null pointer, but is given "
                f"{type(argument).__name__}."
            )
        return np.uintp(0)  # Some CuPy versions pass None as a stray address (cupy/cupy#9046).
    if parameter.dtype is not None:
        return number(what, parameter.dtype, argument)
    if not isinstance(argument, np.generic | np.ndarray) or argument.nbytes != parameter.size:
        raise ProgramError(
            f"{what} has {parameter.size} bytes. Pass a NumPy scalar, record or array of that size."
        )
    # CuPy passes an array of one element by value.
    return np.frombuffer(argument.tobytes(), [("bytes", np.uint8, (parameter.size,))])
