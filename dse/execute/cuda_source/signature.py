"""The types of a kernel's parameters, or of a variable, as the compiler saw them."""

import ctypes
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from dse.errors import ProgramError
from dse.execute.cuda_source.members import layout_claims
from dse.execute.cuda_source.nvrtc import for_libclang
from dse.execute.cuda_source.unit import Compiled, Unit, compilers_macros
from dse.program.foreign.frontend.process import ask
from dse.program.foreign.types import POINTER, VOID, CParameter, CType, DType, Prototype

_PARAMETER = re.compile(r"dse_parameter<(.*?), (\d+), (true|false)>(?=, dse_parameter<|\)>)")
_QUALIFIER = re.compile(r" ?\b(const|volatile|restrict)\b")
_PLAIN = re.compile(r"(?:[\w:]+::(?=complex<))?([\w <>]+?)(\**) ?((?:\[\d+\])*)")
# By the names that the demangler gives them.
_NUMBERS = {
    **{"bool": "?", "char": "i1", "signed char": "i1", "unsigned char": "u1"},
    **{"short": "i2", "int": "i4", "long": "i8", "long long": "i8"},
    **{"unsigned short": "u2", "unsigned int": "u4"},
    **{"unsigned long": "u8", "unsigned long long": "u8"},
    **{"__half": "f2", "float": "f4", "double": "f8"},
    **{"complex<float>": "c8", "complex<double>": "c16"},
}


def demangled(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return str((demangle(symbol.encode(), None, None, None) or symbol.encode()).decode())


def prototype_of(
    unit: Unit, compiled: Compiled, name: str, confirms: Callable[[str], bool]
) -> Prototype:
    """A variable is given as one parameter. Only the members of a struct need libclang."""
    probe = rf"\.entry (_Z\d+dse_probe_{list(compiled.symbols).index(name)}I\w+)"
    found = _PARAMETER.findall(demangled(re.findall(probe, compiled.ptx)[0]))
    kinds = [_plain(text, int(size), is_enum == "true") for text, size, is_enum in found]
    read: list[CType] = []
    if None in kinds:
        with suppress(ProgramError):  # Then the user's own bytes are passed.
            read = ask("prototypes:types_of", for_libclang(unit, compilers_macros(compiled)), name)
    if len(read) != len(found):
        read = [VOID] * len(found)
    structs = {
        place: each.dtype
        for place, each in enumerate(read)
        if kinds[place] is None and each.to is None and each.dtype is not None
    }
    is_confirmed = bool(structs) and confirms(layout_claims(name, structs))
    parameters = []
    for place, (text, size, _) in enumerate(found):
        kind = kinds[place] or _with_layout(text, int(size), read[place], is_confirmed)
        parameters.append(CParameter("", text, kind, name, place + 1))
    text = f"__global__ void {name}({', '.join(each.text for each in parameters)})"
    return Prototype(name, text, VOID, tuple(parameters))


def _plain(text: str, size: int, is_enum: bool) -> CType | None:
    """A number, an array of numbers, or a pointer that needs no layout."""
    if is_enum:
        return CType((text,), np.dtype(f"i{size}"))
    found = _PLAIN.fullmatch(_QUALIFIER.sub("", text))
    if not found:
        return None
    name, stars, lengths = found.groups()
    # A char* is the usual way to pass bytes of any kind.
    if not lengths and (stars[1:] or (stars and name in ("void", "char"))):
        return _pointer_to(text, None)
    if name not in _NUMBERS or (stars and lengths):
        return None
    shape = tuple(map(int, re.findall(r"\d+", lengths)))
    dtype = np.dtype((_NUMBERS[name], shape))
    return _pointer_to(text, dtype) if stars else CType((name,), dtype)


def _with_layout(text: str, size: int, read: CType, is_confirmed: bool) -> CType:
    if re.search(r"\*$|\(\*\)[^<>]*$", text):
        return _pointer_to(text, read.to.dtype if read.to else None)
    if is_confirmed and read.dtype is not None:
        return read
    return CType((text,), np.dtype(f"V{size}"))


def _pointer_to(text: str, dtype: DType | None) -> CType:
    const = bool(re.search(r"const( volatile)? ?(\*|\(\*\).*)$", text))
    return CType((), POINTER, CType(("void",) if dtype is None else (text,), dtype, const=const))
