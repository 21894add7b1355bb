"""C types, with NumPy's types for their layouts."""

import ctypes
import re
from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
# As the member of a struct, a pointer may have its `CType` in place of True.
POINTER: DType = np.dtype(np.uintp, metadata={"pointer": True})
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

    @property
    def why_unknown(self) -> str:
        """For a refusal, where it has no dtype."""
        if self.doubt:
            return f"{self.names[0] if self.names else 'Its type'} {self.doubt}."
        return (
            f"Put one definition of {self.names[-1]} before the prototype, or give the library's "
            f"-I and -D flags as CFunction(..., flags=)."
        )


VOID = CType(("void",))


class CParameter(NamedTuple):
    name: str  # Empty if it has none.
    text: str
    type: CType
    function: str
    place: int  # From 1.

    @property
    def label(self) -> str:
        return f"Parameter {self.place} of {self.function} ({self.text})"


class Prototype(NamedTuple):
    name: str
    text: str
    result: CType
    parameters: tuple[CParameter, ...]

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
    """Whether nothing in it is packed or further aligned."""
    return (natural(dtype).itemsize, leaves(natural(dtype))) == (dtype.itemsize, leaves(dtype))


def as_ctype(dtype: DType, arrays: bool = True) -> Any:
    """With no packing or alignment. Without `arrays`, an array is a struct, as C passes it."""
    if dtype.shape:
        item = as_ctype(np.dtype((dtype.base, dtype.shape[1:])), arrays)
        if arrays:
            return item * dtype.shape[0]
        fields = [(f"item{i}", item) for i in range(dtype.shape[0])]
    elif dtype.kind == "c":  # It is passed as a struct of its two parts is.
        fields = [(part, as_ctype(np.finfo(dtype).dtype)) for part in ("real", "imag")]
    elif dtype.names:
        fields = [(name, as_ctype(dtype[name], arrays)) for name in dtype.names]
    elif dtype == np.float16:  # CUDA's __half is a struct that holds its bits.
        return ctypes.c_uint16
    else:
        return ctypes.c_void_p if dtype.metadata else np.ctypeslib.as_ctypes_type(dtype)
    # ctypes has no halves or complex numbers, so `_dtype_` tells what the bytes stand for.
    return type("struct", (ctypes.Structure,), {"_fields_": fields, "_dtype_": natural(dtype)})


def natural(dtype: DType) -> DType:
    """The same members, each where its own type puts it."""
    if dtype.shape:
        return np.dtype((natural(dtype.base), dtype.shape))
    if dtype.names:
        return np.dtype([(name, natural(dtype[name])) for name in dtype.names], align=True)
    return dtype
