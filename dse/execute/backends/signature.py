"""Check arguments against a CUDA C function's parameters, since RawKernel checks nothing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from dse.errors import ProgramError
from dse.program.kernels import CudaSource

_TYPES = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "unsigned int": "uint32",
    "long": "int64",
    "long int": "int64",
    "long long": "int64",
    "long long int": "int64",
    "ptrdiff_t": "int64",
    "unsigned long": "uint64",
    "unsigned long int": "uint64",
    "unsigned long long": "uint64",
    "unsigned long long int": "uint64",
    "size_t": "uint64",
    "half": "float16",
    "__half": "float16",
    "float": "float32",
    "double": "float64",
    "complex<float>": "complex64",
    "complex<double>": "complex128",
    **{f"{sign}int{n}_t": f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)},
}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DECORATION = re.compile(
    r"\b(const|volatile|__restrict__|__restrict|__grid_constant__)\b|\w*::|\*|\[[^\]]*\]"
)
_COMMA_OUTSIDE_TEMPLATES = re.compile(r",(?![^<]*>)")


class CParameter(NamedTuple):
    text: str
    pointer: bool | None  # None for a type that the user defined, which may hide a pointer.
    dtype: str | None  # None where it is not a plain number or a pointer to one.


@lru_cache(256)
def parameters_of(code: str, function: str) -> tuple[CParameter, ...] | None:
    """None where only the preprocessor could tell, as when a macro writes the function."""
    declaration = rf"__global__[^;{{}}]*?\b{re.escape(function)}\s*\(([^()]*)\)"
    readings = []
    for listed in re.findall(declaration, _COMMENT.sub(" ", code)):
        texts = [" ".join(text.split()) for text in _COMMA_OUTSIDE_TEMPLATES.split(listed)]
        texts = [text for text in texts if text not in ("", "void")]
        if "#" in listed or any(text.isidentifier() and text not in _TYPES for text in texts):
            return None
        readings.append(tuple(map(_parameter, texts)))
    # A prototype may come first, but #if may also offer declarations that differ.
    agreed = len({tuple(each[1:] for each in reading) for reading in readings}) == 1
    return readings[-1] if agreed else None


def typed_arguments(source: CudaSource, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments, with each number in the width that the function declares."""
    parameters = parameters_of(str(source.code), source.function)
    if parameters is None:
        parameters = (CParameter("of unknown type", None, None),) * len(arguments)
    if len(parameters) != len(arguments):
        raise ProgramError(
            f"{source.function} has {len(parameters)} parameters, but is given {len(arguments)} "
            f"arguments (reads, updates, writes, then args)."
        )
    return tuple(
        _typed(f"Argument {position} of {source.function} ({parameter.text})", parameter, argument)
        for position, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True), 1)
    )


def _parameter(text: str) -> CParameter:
    words = _DECORATION.sub(" ", re.sub(r"\s*([<>])\s*", r"\1", text).replace(">", "> ")).split()
    dtype = _TYPES.get(" ".join(words)) or _TYPES.get(" ".join(words[:-1]))
    depth = text.count("*") + text.count("[")
    if depth:
        return CParameter(text, True, dtype if depth == 1 else None)
    return CParameter(text, False if dtype else None, dtype)


def _typed(what: str, parameter: CParameter, argument: Any) -> Any:
    if hasattr(argument, "__cuda_array_interface__"):
        if parameter.pointer is False:
            raise ProgramError(f"{what} needs a number, but is given a buffer.")
        if parameter.dtype not in (None, argument.dtype.name):
            raise ProgramError(f"{what} is given a buffer of {argument.dtype.name}.")
        if not argument.flags.c_contiguous:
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
        return _number(what, np.dtype(parameter.dtype), argument)
    if not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
        raise ProgramError(f"{what} has a width that dse cannot tell. Pass a NumPy scalar.")
    return argument


def _number(what: str, dtype: np.dtype[Any], argument: Any) -> Any:
    value = argument.item() if isinstance(argument, np.generic) else argument
    try:
        with np.errstate(over="raise"):
            converted = dtype.type(value) if isinstance(value, Number) else None
    except (ArithmeticError, TypeError, ValueError):
        converted = None
    if converted is None or (dtype.kind in "biu" and converted.item() != value):
        raise ProgramError(f"{what} cannot hold {argument!r}.")
    return converted
