"""Check arguments against a kernel's parameters, since CUDA checks nothing."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dse.errors import ProgramError
from dse.program.buffers import Buffer, has_gaps
from dse.program.foreign.types import DType, number_type
from dse.program.foreign.values import number

_DECORATION = re.compile(r"\b(const|volatile|restrict)\b|\w*::|[*()]|\[\d*\]")


class KernelParameter(NamedTuple):
    text: str
    pointer: bool | None  # None for a type that the user defined, which may hide a pointer.
    dtype: DType | None  # None where it is not a plain number or a pointer to one.


def parameters_in_probe(mangled: str) -> tuple[KernelParameter, ...]:
    """As the compiler saw them, through all templates, typedefs and macros."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = demangle(mangled.encode(), None, None, None).decode()
    texts, depth = [""], 0
    for letter in name[name.index("(") + 1 : name.rindex(")>")]:
        depth += (letter in "<(") - (letter in ">)")
        texts[-1:] = [texts[-1], ""] if letter == "," and not depth else [texts[-1] + letter]
    return tuple(_parameter(text.strip()) for text in texts if text)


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


def _parameter(text: str) -> KernelParameter:
    name, depth = _DECORATION.sub("", text).strip(), text.count("*")
    # A char* is the usual way to pass bytes of any kind.
    dtype = None if depth > 1 or (depth and name == "char") else number_type(name)
    return KernelParameter(text, bool(depth) if depth or dtype is not None else None, dtype)


def _typed(what: str, parameter: KernelParameter, argument: Any) -> Any:
    if isinstance(argument, Buffer) or hasattr(argument, "__cuda_array_interface__"):
        if parameter.pointer is False:
            raise ProgramError(f"{what} needs a number, but is given a buffer.")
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
    if not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
        raise ProgramError(f"{what} has a width that dse cannot tell. Pass a NumPy scalar.")
    return argument
