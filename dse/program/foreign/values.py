"""Check a Python value against a C type, and give the bytes that C gets."""

import ctypes
import reprlib
from _ctypes import CFuncPtr
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from dse.errors import ProgramError
from dse.program.buffers import Buffer, address_of, has_gaps
from dse.program.foreign.types import POINTER, VOID, CType, DType, leaves

Bytes = np.ndarray[Any, Any]  # Of no axes.
_BY_REF = type(ctypes.byref(ctypes.c_int()))
_CTYPES_DATA = (ctypes._SimpleCData, ctypes.Structure, ctypes.Array)
_ALIGNMENT = 256  # Of a struct that is passed by pointer. A typedef can ask for more than its type.
_ANY_POINTER = CType((), POINTER, VOID)


class Pointer(ctypes.c_void_p):
    """An address that a C function returned, and the type that it is of."""

    to = VOID


@dataclass(frozen=True)
class Unplaced:
    """One of an op's buffers, which has no address yet but can be checked."""

    buffer: Buffer
    written: bool


def is_pointer(value: Any) -> bool:
    return isinstance(value, ctypes.c_void_p | ctypes._Pointer | CFuncPtr | _BY_REF)


def pointer_value(value: Any) -> int:
    if isinstance(value, int | np.integer):
        return int(value)
    return ctypes.cast(value, ctypes.c_void_p).value or 0


def converted(what: str, kind: CType, value: Any, owners: list[Any]) -> Bytes:
    """`what` names the parameter. Memory that the result points to is added to `owners`."""
    if "MPI_Comm" in kind.names and hasattr(type(value), "Get_rank"):
        # An int or a pointer, by library. A stand-in has none, but then no op runs.
        return np.array(value.handle if hasattr(type(value), "handle") else 0, POINTER)
    if kind.to is not None:
        return np.array(_address(what, kind, kind.to, value, owners), POINTER)
    if isinstance(value, Unplaced):
        raise ProgramError(
            f"{what} is not a pointer, but is given the buffer '{value.buffer.name}'."
        )
    if kind.dtype is not None:
        return _filled(what, kind.dtype, value, owners)
    if is_pointer(value):
        return np.array(pointer_value(value), POINTER)
    if isinstance(value, np.generic | ctypes._SimpleCData) and not kind.doubt:
        return np.array(value)
    other_way = "" if kind.doubt else " Or pass a NumPy scalar or a ctypes.c_void_p."
    raise ProgramError(f"{what} is of a type that dse cannot tell. {kind.why_unknown}{other_way}")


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
    """Refuse an array, which `given` names, that a pointer to `to` cannot take."""
    if to.is_void or (to.names[-1:] in (("char",), ("byte",)) and dtype.itemsize == 1):
        return
    if to.dtype is None:
        raise ProgramError(
            f"{what} is given {given} of {dtype}, but dse cannot tell what it points to. "
            f"{to.why_unknown}"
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
        padding = ""
        if unpadded and not same:
            padding = " To pad it as C does, make the dtype with align=True."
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


def _address(what: str, kind: CType, to: CType, value: Any, owners: list[Any]) -> int:
    if value is None and not kind.reference:
        return 0
    if isinstance(value, Unplaced):
        _check_buffer(what, to, value.buffer, value.written)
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
        _check_structure(what, to, value)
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
        copy = _aligned(converted(what, to, value, owners), max(to.align, _ALIGNMENT))
        owners.append(copy)
        return address_of(copy)
    check_items(what, to, "an array", value.dtype, value.size)
    if not (value.flags.c_contiguous or value.flags.f_contiguous):
        raise ProgramError(f"{what} is given an array that has gaps, which C cannot see.")
    owners.append(value)
    return address_of(value)


def _check_buffer(what: str, to: CType, buffer: Buffer, written: bool) -> None:
    given = f"the buffer '{buffer.name}'"
    if written and to.const:
        raise ProgramError(
            f"{what} is a const pointer, but is given {given}, which the op writes. Pointers get "
            f"reads, updates, then writes. If the function has another order, write the whole call "
            f"in args, with dse.reads() and dse.writes()."
        )
    size = (buffer if buffer.box else buffer.parent or buffer).size
    check_items(what, to, given, buffer.dtype, size)
    if has_gaps(buffer):
        raise ProgramError(
            f"{what} is given {given}, a view with gaps, which C cannot see. Use part() with no "
            f"index, which passes the whole array."
        )


def _check_structure(what: str, to: CType, value: ctypes.Structure) -> None:
    """C gets its address, so that it can fill it. Its members must lie where C's do."""
    if to.dtype is None:
        return
    if ctypes.sizeof(value) != to.dtype.itemsize:
        raise ProgramError(
            f"{what} points to {to.dtype.itemsize} bytes, but is given a struct of "
            f"{ctypes.sizeof(value)}."
        )
    for name, (kind, offset, *_) in (to.dtype.fields or {}).items():
        member = getattr(type(value), name, None)
        if member and (member.offset, member.size) != (offset, kind.itemsize):
            raise ProgramError(
                f"{what} has {name} in {kind.itemsize} bytes at offset {offset}, but is given a "
                f"struct that has it in {member.size} at {member.offset}."
            )


def _aligned(value: Bytes, alignment: int) -> Bytes:
    room = np.zeros(value.nbytes + alignment, np.uint8)
    start = -address_of(room) % alignment
    room[start : start + value.nbytes] = np.frombuffer(value.tobytes(), np.uint8)
    return room[start:]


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
    """A number, pointer, struct or array of that type. Only for an array has the result axes."""
    if dtype.metadata:
        kind = dtype.metadata["pointer"]
        if isinstance(value, int | np.integer):
            value = ctypes.c_void_p(number(what, POINTER, value).item())
        return converted(what, kind if isinstance(kind, CType) else _ANY_POINTER, value, owners)
    if isinstance(value, Unplaced):
        return converted(what, CType((), dtype), value, owners)
    if hasattr(type(value), "_dtype_"):  # It is from `as_ctype`.
        value = np.frombuffer(value, value._dtype_)[0]
    if dtype.kind != "V":
        value = value.value if isinstance(value, ctypes._SimpleCData) else value
        return np.array(number(what, dtype, value))
    if _has_same_bytes(dtype, value):
        return np.frombuffer(bytearray(value.tobytes()), dtype)[0, ...]
    if not dtype.names and not dtype.shape:
        raise ProgramError(
            f"{what} has {dtype.itemsize} bytes, whose layout dse cannot tell. Pass a NumPy "
            f"scalar, record or array of that size."
        )
    keys: Any = dtype.names or range(dtype.shape[0])
    members = _members(value, keys)
    if members is None:
        wanted = f"the members {', '.join(dtype.names)}" if dtype.names else f"{len(keys)} items"
        raise ProgramError(f"{what} has {wanted}, but is given {reprlib.repr(value)}.")
    result = np.zeros((), dtype)
    for key, each in zip(keys, members, strict=True):
        kind = dtype[key] if isinstance(key, str) else np.dtype((dtype.base, dtype.shape[1:]))
        result[key] = _filled(f"{what}, at {key},", kind, each, owners)
    return result


def _has_same_bytes(dtype: DType, value: Any) -> bool:
    """Whether it is NumPy's data with the same numbers in the same places, however nested."""
    if not isinstance(value, np.ndarray | np.generic) or value.nbytes != dtype.itemsize:
        return False
    if not dtype.names and not dtype.shape:  # Only its size is known.
        return True
    if set(value.dtype.names or ()) == set(dtype.names or ()) and dtype.names:
        return False
    return set(leaves(dtype)) <= set(leaves(np.dtype((value.dtype, value.shape))))


def _members(value: Any, keys: Sequence[Any]) -> Sequence[Any] | None:
    """The value's member for each key: by name if it has the same names, and else in order."""
    named: Mapping[Any, Any] = {}
    if isinstance(value, np.ndarray) and not value.shape:
        value = value[()]
    if isinstance(value, Mapping):
        named = value
    elif isinstance(value, ctypes.Structure):
        named = {name: getattr(value, name) for name, *_ in value._fields_}
    elif isinstance(value, np.void):
        named = {name: value[name] for name in value.dtype.names or ()}
    elif hasattr(value, "_asdict"):
        named = value._asdict()
    if set(named) == set(keys):
        return [named[key] for key in keys]
    if named and not isinstance(value, Mapping):
        value = list(named.values())
    is_list = isinstance(value, tuple | list | ctypes.Array | np.ndarray)
    return list(value) if is_list and len(value) == len(keys) else None
