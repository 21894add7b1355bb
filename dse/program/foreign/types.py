"""C types, with NumPy's types for their layouts."""

import ctypes
import re
from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
# As the member of a struct, a pointer may have its `CType` in place of True.
POINTER: DType = np.dtype(np.uintp, metadata={"pointer": True})
PADDING = "padding before "  # Begins the name of a ctypes member that C does not have.
_STATUS = re.compile(r"err|status|result|code", re.IGNORECASE)


class CType(NamedTuple):
    names: tuple[str, ...]  # As written, and then what each typedef stands for.
    dtype: DType | None = None  # None for void, and for a type whose layout is not told.
    to: "CType | None" = None  # What a pointer points to.
    const: bool = False
    reference: bool = False
    align: int = 0
    doubt: str = ""  # Why a type that is defined has no dtype, in words that follow its name.

    @property
    def is_void(self) -> bool:
        return "void" in self.names

    @property
    def is_stream(self) -> bool:
        if self.to is not None and self.reference:
            return self.to.is_stream
        return self.to is not None and "CUstream_st" in self.to.names


VOID = CType(("void",))


class CParameter(NamedTuple):
    name: str  # Empty if it has none.
    text: str
    type: CType


class Prototype(NamedTuple):
    name: str
    text: str
    result: CType
    parameters: tuple[CParameter, ...]

    def label(self, place: int) -> str:
        return f"Parameter {place + 1} of {self.name} ({self.parameters[place].text})"

    @property
    def has_status(self) -> bool:
        """A whole number is one, and so is an unknown type with a name like cudaError_t."""
        names, dtype, to, *_ = self.result
        if dtype is None and not self.result.doubt:
            return any(map(_STATUS.search, names))
        return to is None and dtype is not None and dtype.kind in "iu"


def leaves(dtype: DType, offset: int = 0) -> list[tuple[int, DType]]:
    """Each number or pointer in a value, with its offset."""
    if dtype.fields:
        return [
            leaf for kind, at, *_ in dtype.fields.values() for leaf in leaves(kind, offset + at)
        ]
    if dtype.shape:
        starts = range(offset, offset + dtype.itemsize, dtype.base.itemsize)
        return [leaf for start in starts for leaf in leaves(dtype.base, start)]
    return [(offset, dtype)]


def holds_pointers(dtype: DType) -> bool:
    return any(kind.metadata for _, kind in leaves(dtype))


def is_plain(dtype: DType) -> bool:
    """Whether each member lies where its own type puts it: nothing is packed or further aligned."""
    natural = _natural(dtype)
    return (natural.itemsize, leaves(natural)) == (dtype.itemsize, leaves(dtype))


def as_ctype(dtype: DType, arrays: bool = True) -> Any:
    """Without `arrays`, an array is a struct of its items, which C passes in the same way."""
    if dtype.shape:
        item = as_ctype(np.dtype((dtype.base, dtype.shape[1:])), arrays)
        if arrays:
            return item * dtype.shape[0]
        return _structure([(f"item{i}", item) for i in range(dtype.shape[0])])
    if dtype.kind == "c":  # It is passed as a struct of its two parts is.
        return as_ctype(np.dtype([(part, f"f{dtype.itemsize // 2}") for part in ("real", "imag")]))
    if dtype.names and is_plain(dtype):
        return _structure([(name, as_ctype(dtype[name], arrays)) for name in dtype.names])
    if dtype.fields:
        fields, end = [], 0
        for name, (kind, offset, *_) in dtype.fields.items():
            fields += [(PADDING + name, ctypes.c_char * (offset - end)), (name, as_ctype(kind))]
            end = offset + kind.itemsize
        return _structure([*fields, (PADDING, ctypes.c_char * (dtype.itemsize - end))], _pack_=1)
    if dtype == np.float16:  # CUDA's __half is a struct that holds its bits.
        return ctypes.c_uint16
    return ctypes.c_void_p if dtype.metadata else np.ctypeslib.as_ctypes_type(dtype)


def _structure(fields: list[tuple[str, Any]], **more: Any) -> type:
    return type("struct", (ctypes.Structure,), {**more, "_fields_": fields})


def _natural(dtype: DType) -> DType:
    if dtype.shape:
        return np.dtype((_natural(dtype.base), dtype.shape))
    if dtype.names:
        return np.dtype([(name, _natural(dtype[name])) for name in dtype.names], align=True)
    return dtype
