"""C types, with NumPy's types for their layouts."""

import ctypes
import re
from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
POINTER: DType = np.dtype(np.uintp, metadata={"pointer": True})
_STATUS = re.compile(r"err|status|result|code", re.IGNORECASE)
_NAMED = {
    "bool _Bool": "bool",
    "half __half": "float16",
    "ptrdiff_t ssize_t intptr_t intmax_t off_t MPI_Aint": "int64",
    "size_t uintptr_t uintmax_t ulong": "uint64",
    "uint": "uint32",
    "byte": "uint8",
    "MPI_Fint": "int32",
    "cuComplex cuFloatComplex cufftComplex complex<float>": "complex64",
    "cuDoubleComplex cufftDoubleComplex complex<double>": "complex128",
    **{f"{sign}int{n}_t": f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)},
}
_NUMBERS = {name: np.dtype(dtype) for names, dtype in _NAMED.items() for name in names.split()}
_WORDS = {"signed", "unsigned", "char", "short", "int", "long", "float", "double", "_Complex"}


class CType(NamedTuple):
    names: tuple[str, ...]  # As written, and then what each typedef stands for.
    dtype: DType | None = None  # None for void, and for a type whose layout is not told.
    to: "CType | None" = None  # What a pointer points to.
    const: bool = False
    reference: bool = False

    @property
    def is_void(self) -> bool:
        return "void" in self.names

    @property
    def is_stream(self) -> bool:
        if self.to is not None and self.reference:
            return self.to.is_stream
        return self.to is not None and "CUstream_st" in self.to.names


class CParameter(NamedTuple):
    name: str  # Empty if it has none.
    text: str
    type: CType


class Prototype(NamedTuple):
    name: str
    text: str
    result: CType
    parameters: tuple[CParameter, ...]

    @property
    def has_status(self) -> bool:
        """A whole number is one, and so is an unknown type with a name like cudaError_t."""
        names, dtype, to, *_ = self.result
        if dtype is None:
            return any(map(_STATUS.search, names))
        return to is None and dtype.kind in "iu"


def number_type(name: str) -> DType | None:
    """The type that C's keywords or a standard name stand for."""
    words = name.split()
    if not words or not _WORDS.issuperset(words):
        return _NUMBERS.get(name)
    if "float" in words or "double" in words:
        size = (4 if "float" in words else 8) * (1 + ("_Complex" in words))
        return None if "long" in words else np.dtype(f"{'c' if '_Complex' in words else 'f'}{size}")
    size = next((n for word, n in (("char", 1), ("short", 2), ("long", 8)) if word in words), 4)
    return np.dtype(f"{'u' if 'unsigned' in words else 'i'}{size}")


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


def as_ctype(dtype: DType) -> Any:
    if dtype.shape:
        return as_ctype(np.dtype((dtype.base, dtype.shape[1:]))) * dtype.shape[0]
    if dtype.kind == "c":  # It is passed as a struct of its two parts is.
        return as_ctype(np.dtype([(part, f"f{dtype.itemsize // 2}") for part in ("real", "imag")]))
    if dtype.names:
        fields = [(name, as_ctype(dtype[name])) for name in dtype.names]
        return type("struct", (ctypes.Structure,), {"_fields_": fields})
    if dtype == np.float16:  # CUDA's __half is a struct that holds its bits.
        return ctypes.c_uint16
    return ctypes.c_void_p if dtype.metadata else np.ctypeslib.as_ctypes_type(dtype)
