"""Match an op's buffers and args to a C function's parameters, before anything runs."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from dse.core.schedule import Value
from dse.errors import ProgramError, unknown_name
from dse.program.access import ByValue
from dse.program.buffers import Buffer, has_gaps, whole
from dse.program.foreign.function import CFunction
from dse.program.foreign.symbol import Symbol
from dse.program.foreign.types import CParameter, CType, as_ctype, holds_pointers
from dse.program.foreign.values import Bytes, check_items, is_pointer
from dse.program.kernels import Kernel
from dse.program.parameters import parameters_of, resolved
from dse.program.statements import Draft, HostCall, Launch, Statement

_LOOSE, _MISFIT = 1, 1000  # What it costs to give a value to a parameter.


@dataclass(frozen=True)
class CCall:
    """A function as one op uses it."""

    function: Symbol = field(compare=False)
    prototype: str
    slots: tuple[int | None, ...]  # Which argument each parameter gets; None for the stream.
    status: Bytes | None = field(compare=False)  # Keeps one that is not 0.

    def matched(self, arguments: Sequence[Any], stream: Any = None) -> list[tuple[CParameter, Any]]:
        """Each parameter, with what it gets."""
        given = (stream if slot is None else arguments[slot] for slot in self.slots)
        return list(zip(self.function.declared.parameters, given, strict=True))


def with_checked_calls(statement: Statement, draft: Draft) -> Statement:
    """The statement with a `CCall` for each `CFunction`."""
    action = statement.action
    if not isinstance(action, Launch | HostCall):
        return statement
    arguments, call = list(action.arguments), action

    def checked(given: Any) -> Any:
        if not isinstance(given, CFunction):
            return given
        try:
            return _call(given._symbol, call, arguments, draft.defaults)
        except ProgramError as error:
            name = given._symbol.declared.name
            raise ProgramError(f"{statement} cannot call {name}. {error}") from None

    if isinstance(action, HostCall):
        action = replace(action, function=checked(action.function))
    else:
        rivals = {key: Kernel(checked(k.cpu), checked(k.cuda)) for key, k in action.kernels.items()}
        action = replace(action, kernels=rivals)
    return replace(statement, action=replace(action, arguments=tuple(arguments)))


def c_calls(statement: Statement) -> list[CCall]:
    """Of all its rivals, on both backends."""
    action = statement.action
    found: list[Any] = [action.function] if isinstance(action, HostCall) else []
    if isinstance(action, Launch):
        found = [each for kernel in action.kernels.values() for each in (kernel.cuda, kernel.cpu)]
    return [each for each in found if isinstance(each, CCall)]


def _call(
    function: Symbol, action: Launch | HostCall, arguments: list[Any], defaults: Mapping[str, Value]
) -> CCall:
    """Bare addresses in `arguments` become pointers, which a resumed run does not compare."""
    result = function.result_type()
    if result is not None and result.names:
        raise ProgramError("It returns a struct, where an op returns a status or nothing.")
    status = np.zeros((), result) if function.declared.has_status else None
    slots = _in_turn(function, arguments) if action.in_order else _slots(function, arguments)
    call = CCall(function, function.declared.text, slots, status)
    for place, slot in enumerate(call.slots):
        if slot is None:
            continue
        kind, value = function.declared.parameters[place].type, arguments[slot]
        if isinstance(value, Buffer):
            _check_buffer(function.label(place), kind, value, value in action.written)
        elif isinstance(value, ByValue):
            if kind.to is not None or kind.dtype != value.buffer.dtype:
                raise ProgramError(
                    f"{function.label(place)} is given the value of '{value.buffer.name}', which "
                    f"is {value.buffer.dtype}."
                )
        elif defaults.keys() >= set(parameters_of(value)):
            owners: list[Any] = []
            passed = function.converted(place, resolved(value, defaults), owners)
            is_address = isinstance(value, int | np.integer) and not kind.reference
            hides_address = passed.dtype.names and not parameters_of(value)
            if (is_address or hides_address) and holds_pointers(passed.dtype):
                arguments[slot] = as_ctype(passed.dtype).from_buffer_copy(passed.tobytes())
                arguments[slot].owners = owners
    return call


def _in_turn(function: Symbol, arguments: Sequence[Any]) -> tuple[int | None, ...]:
    parameters = function.declared.parameters
    places = [place for place, each in enumerate(parameters) if not each.type.is_stream]
    if len(places) != len(arguments):
        raise ProgramError(
            f"It takes {len(places)} arguments, not counting a stream, but is given "
            f"{len(arguments)}: {function.declared.text}."
        )
    return tuple(places.index(at) if at in places else None for at in range(len(parameters)))


def _slots(function: Symbol, arguments: Sequence[Any]) -> tuple[int | None, ...]:
    parameters = function.declared.parameters
    places = [place for place, each in enumerate(parameters) if not each.type.is_stream]
    passed = _passed(function, arguments, len(places))
    arguments, order = [arguments[slot] for slot in passed], list(filter(None, function.order))
    if len(places) != len(arguments):
        buffers = sum(isinstance(each, Buffer) for each in arguments)
        besides = " besides its stream" * (len(places) < len(parameters))
        hidden = (
            " If it finds a buffer by itself, borrow() that memory, and put None in its place in "
            "CFunction(..., order=(...))."
        )
        raise ProgramError(
            f"It has {len(places)} parameters{besides}, but is given {len(arguments)} arguments "
            f"({buffers} buffers and {len(arguments) - buffers} args): {function.declared.text}."
            + hidden
            * (0 < len(arguments) - len(places) <= buffers)
        )
    by_name = {parameters[place].name: place for place in places}
    for name in order:
        if name not in by_name:
            raise ProgramError(str(unknown_name("parameter for order", name, by_name)))
    named = [by_name[name] for name in dict.fromkeys(order)]
    others = [place for place in places if place not in named]
    turns = _merged([parameters[place].type for place in others], arguments[len(named) :])
    slots = {place: slot for slot, place in enumerate(named)}
    slots |= {place: len(named) + turn for place, turn in zip(others, turns, strict=True)}
    return tuple(passed[slots[at]] if at in slots else None for at in range(len(parameters)))


def _passed(function: Symbol, arguments: Sequence[Any], wanted: int) -> list[int]:
    """All but the buffers that it reaches through state, which only borrowed ones can be."""
    borrowed = [
        slot
        for slot, each in enumerate(arguments)
        if isinstance(each, Buffer) and whole(each).borrowed is not None
    ]
    hidden = [slot for slot, name in enumerate(function.order) if name is None]
    if not set(hidden) <= set(borrowed):
        raise ProgramError("Only a borrowed buffer can have None in its place in order.")
    has_state = any(_may_be_state(each.type) for each in function.declared.parameters)
    if has_state and not function.order and len(arguments) - len(borrowed) == wanted:
        hidden = borrowed
    return [slot for slot in range(len(arguments)) if slot not in hidden]


def _may_be_state(kind: CType) -> bool:
    dtype = (kind.to or kind).dtype
    return not kind.is_stream and (dtype is None or holds_pointers(dtype))


def _merged(kinds: Sequence[CType], arguments: Sequence[Any]) -> tuple[int, ...]:
    """The argument for each type. Buffers keep their order, and so do args.

    Of the ways that fit best, this is the one that has the buffers soonest.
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
    is_array = isinstance(value, Buffer) or (
        hasattr(type(value), "flags") and not np.isscalar(value)
    )
    if kind.to is None:
        unknown = kind.dtype is None
        return _MISFIT * (is_array or value is None or (is_pointer(value) and not unknown))
    if is_array or value is None:
        return _LOOSE * (kind.to.dtype is None)
    if isinstance(value, str | bytes):
        return _MISFIT * ("char" not in kind.to.names)
    if kind.to.dtype is None or kind.to.dtype.names:
        return 0
    fits = (
        kind.reference or is_pointer(value) or isinstance(value, ctypes._SimpleCData | ctypes.Array)
    )
    return _LOOSE if fits else _MISFIT


def _check_buffer(what: str, kind: CType, buffer: Buffer, written: bool) -> None:
    given = f"the buffer '{buffer.name}'"
    if kind.to is None:
        raise ProgramError(f"{what} is not a pointer, but is given {given}.")
    if written and kind.to.const:
        raise ProgramError(
            f"{what} is a const pointer, but is given {given}, which the op writes. Pointers get "
            f"reads, updates, then writes; if the function has another order, name the parameters "
            f"that get them with CFunction(..., order=(...))."
        )
    size = (buffer if buffer.box else buffer.parent or buffer).size
    check_items(what, kind.to, given, buffer.dtype, size)
    if has_gaps(buffer):
        raise ProgramError(
            f"{what} is given {given}, a view with gaps, which C cannot see. Use part() with no "
            f"index, which passes the whole array."
        )
