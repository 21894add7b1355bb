"""Check a Python value against a C type, and give the bytes that C gets."""

import ctypes
from _ctypes import CFuncPtr
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.buffers import Buffer, address_of
from dse.program.foreign.types import POINTER, CType, DType, leaves

Bytes = np.ndarray[Any, Any]  # Of no axes.
_CTYPES_POINTERS = (
    ctypes.c_void_p,
    ctypes._Pointer,
    CFuncPtr,
    type(ctypes.byref(ctypes.c_int())),
)
_CTYPES_DATA = (ctypes._SimpleCData, ctypes.Structure, ctypes.Array)
_ANY_POINTER = CType((), POINTER, CType(("void",)))


class Pointer(ctypes.c_void_p):
    """An address that a C function returned, and the type that it is of."""

    to = CType(("void",))


def is_pointer(value: Any) -> bool:
    return isinstance(value, _CTYPES_POINTERS)


def pointer_value(value: Any) -> int:
    return (
        int(value)
        if isinstance(value, int | np.integer)
        else ctypes.cast(value, ctypes.c_void_p).value or 0
    )


def converted(what: str, kind: CType, value: Any, owners: list[Any]) -> Bytes:
    """`what` names the parameter. Memory that the result points to is added to `owners`."""
    if "MPI_Comm" in kind.names and hasattr(type(value), "Get_rank"):
        # An int or a pointer, by library. A stand-in has none, but then no op runs.
        return np.array(value.handle if hasattr(type(value), "handle") else 0, POINTER)
    if kind.to is not None:
        return np.array(_address(what, kind, kind.to, value, owners), POINTER)
    if kind.dtype is not None and not kind.dtype.shape:
        return _filled(what, kind.dtype, value, owners)
    if is_pointer(value):
        return np.array(pointer_value(value), POINTER)
    if isinstance(value, np.generic | ctypes._SimpleCData) and kind.dtype is None:
        return np.array(value)
    raise ProgramError(
        f"{what} is of a type that dse cannot tell. {_define(kind)}, or pass a NumPy scalar or a "
        f"ctypes.c_void_p."
    )


def number(what: str, dtype: DType, argument: Any) -> Any:
    """A NumPy scalar of that type, unless the value would be lost."""
    value = argument.item() if isinstance(argument, np.generic) else argument
    try:
        with np.errstate(over="raise"):
            result = dtype.type(value) if isinstance(value, Number) else None
    except (ArithmeticError, TypeError, ValueError):
        result = None
    if result is None or (dtype.kind in "biu" and result.item() != value):
        raise ProgramError(f"{what} cannot hold {argument!r}.")
    return result


def check_items(what: str, to: CType, given: str, dtype: DType, size: int) -> None:
    """That a pointer to `to` can take an array, which `given` names."""
    if to.is_void or (to.names[-1:] in (("char",), ("byte",)) and dtype.itemsize == 1):
        return
    if to.dtype is None:
        raise ProgramError(
            f"{what} is given {given} of {dtype}, but dse cannot tell what it points to. "
            f"{_define(to)}."
        )
    item, kinds = to.dtype.base, {kind for _, kind in leaves(to.dtype.base)}
    # A struct of like numbers is often kept as rows of those, and a pair as a complex number.
    is_pair = dtype.kind == "c" and dtype.itemsize == to.dtype.itemsize
    alike = kinds == {dtype} or (is_pair and kinds == {np.finfo(dtype).dtype})
    same = (leaves(item), item.itemsize) == (leaves(dtype), dtype.itemsize)
    # Fields may have other names than in C, but the same names in another order are a slip.
    theirs, ours = item.names or (), dtype.names or ()
    if not (same or alike) or (theirs != ours and set(theirs) == set(ours)):
        unpadded = [kind for _, kind in leaves(item)] == [kind for _, kind in leaves(dtype)]
        padding = " To pad it as C does, make the dtype with align=True." * (unpadded and not same)
        raise ProgramError(
            f"{what} points to {_spelt(item)}, but is given {given} of {_spelt(dtype)}.{padding}"
        )
    if 0 < size * dtype.itemsize < to.dtype.itemsize:
        raise ProgramError(
            f"{what} needs {to.dtype.itemsize // dtype.itemsize} elements, but is given {given} "
            f"with {size}."
        )


def _spelt(dtype: DType) -> str:
    if not dtype.names:
        return str(dtype)
    members = ", ".join(f"{_spelt(dtype[name])} {name}" for name in dtype.names)
    return f"{{{members}}} in {dtype.itemsize} bytes"


def _define(kind: CType) -> str:
    name = kind.names[-1] if kind.names else "its type"
    return f"Put one definition of {name} before the prototype, in plain C and under no #if"


def _address(what: str, kind: CType, to: CType, value: Any, owners: list[Any]) -> int:
    if value is None and not kind.reference:
        return 0
    if isinstance(value, Buffer):
        raise ProgramError(
            f"{what} is given the buffer '{value.name}', which has no address yet. Allocate the "
            f"memory, give its array or pointer here, and borrow() it for reads and writes."
        )
    opaque = to.dtype is None or bool(to.dtype.names)
    if is_pointer(value) or (opaque and isinstance(value, int | np.integer)):
        if isinstance(value, Pointer):
            _check_kin(what, to, value.to)
        owners.append(value)
        return int(number(what, POINTER, pointer_value(value)))
    if isinstance(value, str | bytes) and "char" in to.names:
        value = np.frombuffer(
            bytearray(value.encode() if isinstance(value, str) else value) + b"\0", np.int8
        )
    elif isinstance(value, ctypes.Structure):
        if to.dtype is not None and ctypes.sizeof(value) != to.dtype.itemsize:
            raise ProgramError(
                f"{what} points to {to.dtype.itemsize} bytes, but is given a struct of "
                f"{ctypes.sizeof(value)}."
            )
        owners.append(value)
        return ctypes.addressof(value)
    elif isinstance(value, _CTYPES_DATA):
        value = np.asarray(value)
    elif not hasattr(type(value), "flags") or isinstance(value, np.generic):
        is_struct = opaque and isinstance(value, Mapping | tuple | list | np.void)
        if not is_struct and not kind.reference:
            raise ProgramError(
                f"{what} needs a buffer, array, ctypes pointer or None, but is given {value!r}."
            )
        owners.append(copy := converted(what, to, value, owners))
        return address_of(copy)
    check_items(what, to, "an array", value.dtype, value.size)
    if not value.flags.c_contiguous:
        raise ProgramError(f"{what} is given an array that has gaps, or is not in C order.")
    owners.append(value)
    return address_of(value)


def _check_kin(what: str, wanted: CType, given: CType) -> None:
    if wanted.is_void or given.is_void or not wanted.names or not given.names:
        return
    alike = (
        wanted.dtype is not None
        and given.dtype is not None
        and wanted.dtype.base == given.dtype.base
    )
    if not alike and set(wanted.names).isdisjoint(given.names):
        raise ProgramError(f"{what} is given a pointer to {given.names[0]}.")


def _filled(what: str, dtype: DType, value: Any, owners: list[Any]) -> Bytes:
    result = np.zeros((), dtype)
    if dtype.metadata:
        return converted(what, _ANY_POINTER, value, owners)
    if not dtype.names and not dtype.shape:
        result[...] = number(
            what, dtype, value.value if isinstance(value, ctypes._SimpleCData) else value
        )
        return result
    keys: Any = dtype.names or range(dtype.shape[0])
    if isinstance(value, ctypes.Structure):
        value = [getattr(value, name) for name, *_ in value._fields_]
    elif isinstance(value, np.ndarray | np.void):
        value = value.tolist()
    elif isinstance(value, Mapping) and set(value) == set(keys):
        value = [value[key] for key in keys]
    if not isinstance(value, tuple | list | ctypes.Array) or len(value) != len(keys):
        wanted = f"the members {', '.join(dtype.names)}" if dtype.names else f"{len(keys)} items"
        raise ProgramError(f"{what} has {wanted}, but is given {value!r}.")
    for key, each in zip(keys, value, strict=True):
        kind = dtype[key] if isinstance(key, str) else np.dtype((dtype.base, dtype.shape[1:]))
        result[key] = _filled(f"{what}, at {key},", kind, each, owners)
    return result
