"""Match an op's buffers and args to the parameters of a C function or a CUDA kernel."""

import ctypes
from collections.abc import Sequence, Set
from functools import cache
from typing import Any

import numpy as np

from dse.errors import ProgramError, unknown_name
from dse.program.access import ByValue
from dse.program.buffers import Buffer, whole
from dse.program.foreign.types import CParameter, CType, Prototype, holds_pointers
from dse.program.foreign.values import Bytes, Unplaced, converted, is_pointer
from dse.program.parameters import mapped

Slots = tuple[int | None, ...]  # Which argument each parameter gets; None for the stream.
_LOOSE, _MISFIT = 1, 1000  # What it costs to give a value to a parameter.


def slots_of(
    declared: Prototype, arguments: Sequence[Any], in_order: bool, order: Sequence[str | None] = ()
) -> Slots:
    """Unless they are `in_order`, the arguments are the buffers and then the args."""
    parameters = declared.parameters
    places = [place for place, each in enumerate(parameters) if not each.type.is_stream]
    passed = range(len(arguments)) if in_order else _passed(declared, arguments, order, len(places))
    arguments = [arguments[slot] for slot in passed]
    if len(places) != len(arguments):
        raise _miscounted(declared, len(places), arguments, in_order)
    if not in_order:
        places = _places_in_turn(declared, places, arguments, list(filter(None, order)))
    slots = dict(zip(places, passed, strict=True))
    return tuple(map(slots.get, range(len(parameters))))


def checked(parameter: CParameter, value: Any, written: Set[Buffer], owners: list[Any]) -> Bytes:
    """The bytes that it gets, with zeros for the op's buffers, which have no addresses yet."""
    what, kind = parameter.label, parameter.type
    if isinstance(value, ByValue):
        name, dtype = value.buffer.name, value.buffer.dtype
        if kind.to is not None or kind.dtype is None or kind.dtype != dtype:
            raise ProgramError(f"{what} is given the value of '{name}', which is {dtype}.")
        return np.zeros((), dtype)

    def unplaced(each: Any) -> Any:
        return Unplaced(each, each in written) if isinstance(each, Buffer) else each

    return converted(what, kind, mapped(value, unplaced), owners)


def _miscounted(
    declared: Prototype, wanted: int, arguments: Sequence[Any], in_order: bool
) -> ProgramError:
    has_stream = wanted < len(declared.parameters)
    buffers = 0 if in_order else sum(isinstance(each, Buffer) for each in arguments)
    takes = f"{wanted} parameters besides its stream" if has_stream else f"{wanted} parameters"
    given = f"{len(arguments)} arguments"
    if not in_order:
        given += f" ({buffers} buffers and {len(arguments) - buffers} args)"
    message = f"It has {takes}, but is given {given}: {declared.text}."
    if 0 < len(arguments) - wanted <= buffers and not declared.text.startswith("__global__"):
        message += (
            " If it finds a buffer by itself, borrow() that memory, and put None in its place in "
            "CFunction(..., order=(...))."
        )
    return ProgramError(message)


def _places_in_turn(
    declared: Prototype, places: Sequence[int], arguments: Sequence[Any], order: Sequence[str]
) -> list[int]:
    """The parameter for each argument. `order` names the first few."""
    by_name = {declared.parameters[place].name: place for place in places}
    for name in order:
        if name not in by_name:
            raise ProgramError(str(unknown_name("parameter for order", name, by_name)))
    named = [by_name[name] for name in dict.fromkeys(order)]
    others = [place for place in places if place not in named]
    turns = _merged([declared.parameters[place].type for place in others], arguments[len(named) :])
    return named + [place for _, place in sorted(zip(turns, others, strict=True))]


def _passed(
    declared: Prototype, arguments: Sequence[Any], order: Sequence[str | None], wanted: int
) -> list[int]:
    """The slots of the arguments that are passed. A borrowed buffer may be reached by state."""
    borrowed = [
        slot
        for slot, each in enumerate(arguments)
        if isinstance(each, Buffer) and whole(each).borrowed is not None
    ]
    hidden = [slot for slot, name in enumerate(order) if name is None]
    if not set(hidden) <= set(borrowed):
        raise ProgramError("Only a borrowed buffer can have None in its place in order.")
    has_state = any(_may_be_state(each.type) for each in declared.parameters)
    if has_state and not order and len(arguments) - len(borrowed) == wanted:
        hidden = borrowed
    return [slot for slot in range(len(arguments)) if slot not in hidden]


def _may_be_state(kind: CType) -> bool:
    dtype = (kind.to or kind).dtype
    return not kind.is_stream and (dtype is None or holds_pointers(dtype))


def _merged(kinds: Sequence[CType], arguments: Sequence[Any]) -> tuple[int, ...]:
    """The argument for each type. Buffers keep their order, and so do args.

    Of all the ways to interleave the two, this costs least; on a tie, it has the buffers soonest.
    """
    buffers = sum(isinstance(each, Buffer) for each in arguments)

    @cache
    def best(buffer: int, arg: int) -> tuple[int, tuple[int, ...]]:
        ways = []
        for slot, end, rest in (
            (buffer, buffers, (buffer + 1, arg)),
            (arg, len(kinds), (buffer, arg + 1)),
        ):
            if slot < end:
                cost, slots = best(*rest)
                kind = kinds[buffer + arg - buffers]
                ways.append((cost + _cost(kind, arguments[slot]), (slot, *slots)))
        return min(ways, default=(0, ()))

    return best(0, buffers)[1]


def _cost(kind: CType, value: Any) -> int:
    is_array = hasattr(type(value), "flags") and not np.isscalar(value)
    if isinstance(value, Buffer) or value is None:
        if kind.to is None:
            return _MISFIT
        return _LOOSE if kind.to.dtype is None else 0
    if kind.to is None:
        is_struct = kind.dtype is not None and kind.dtype.kind == "V"
        needs_a_pointer = (is_array and not is_struct) or (
            is_pointer(value) and kind.dtype is not None
        )
        return _MISFIT if needs_a_pointer else 0
    if is_array:
        return _LOOSE if kind.to.dtype is None else 0
    if isinstance(value, str | bytes):
        return 0 if "char" in kind.to.names else _MISFIT
    if kind.to.dtype is None or kind.to.dtype.names:
        return 0
    is_data = isinstance(value, ctypes._SimpleCData | ctypes.Array)
    return _LOOSE if kind.reference or is_pointer(value) or is_data else _MISFIT
