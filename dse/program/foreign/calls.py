"""Check an op's call of a C function, before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dse.core.schedule import Value
from dse.errors import ProgramError
from dse.program.buffers import Buffer
from dse.program.foreign.abi import result_type
from dse.program.foreign.function import CFunction
from dse.program.foreign.matching import Slots, checked, slots_of
from dse.program.foreign.types import CParameter, as_ctype, holds_pointers, natural
from dse.program.foreign.values import Bytes
from dse.program.kernels import Kernel
from dse.program.parameters import Parameter, leaves, parameters_of, resolved
from dse.program.statements import Draft, HostCall, Launch, Statement

_Action = Launch | HostCall


@dataclass(frozen=True)
class CCall:
    """A function as one op uses it."""

    function: CFunction = field(compare=False)
    prototype: str
    slots: Slots
    status: Bytes | None = field(compare=False)  # Keeps one that is not 0.

    def matched(self, arguments: Sequence[Any], stream: Any = None) -> list[tuple[CParameter, Any]]:
        """Each parameter, with what it gets."""
        given = (stream if slot is None else arguments[slot] for slot in self.slots)
        return list(zip(self.function.declared.parameters, given, strict=True))


def with_checked_calls(statement: Statement, draft: Draft) -> Statement:
    """The statement with a `CCall` for each `CFunction`."""
    action = statement.action
    if not isinstance(action, _Action):
        return statement
    arguments, call = list(action.arguments), action

    def called(given: Any) -> Any:
        if not isinstance(given, CFunction):
            return given
        try:
            return _call(given, call, arguments, draft.defaults)
        except ProgramError as error:
            raise ProgramError(f"{statement} cannot call {given.declared.name}. {error}") from None

    if isinstance(action, HostCall):
        action = replace(action, function=called(action.function))
    else:
        rivals = {key: Kernel(called(k.cpu), called(k.cuda)) for key, k in action.kernels.items()}
        action = replace(action, kernels=rivals)
    return replace(statement, action=replace(action, arguments=tuple(arguments)))


def c_calls(statement: Statement) -> list[CCall]:
    return [each for each in statement.functions if isinstance(each, CCall)]


def _call(
    function: CFunction, action: _Action, arguments: list[Any], defaults: Mapping[str, Value]
) -> CCall:
    """Bare addresses in `arguments` become pointers, which a resumed run does not compare."""
    declared = function.declared
    result = result_type(declared)
    if result is not None and result.names:
        raise ProgramError("It returns a struct, where an op returns a status or nothing.")
    status = np.zeros((), result) if declared.has_status else None
    slots = slots_of(declared, arguments, action.in_order, function.order)
    for parameter, slot in zip(declared.parameters, slots, strict=True):
        if slot is None or not defaults.keys() >= set(parameters_of(arguments[slot])):
            continue
        value = arguments[slot]
        owners: list[Any] = []
        passed = checked(parameter, resolved(value, defaults), action.written, owners)
        is_address = isinstance(value, int | np.integer) and not parameter.type.reference
        is_fixed = not any(isinstance(each, Buffer | Parameter) for each in leaves(value))
        if (is_address or (passed.dtype.names and is_fixed)) and holds_pointers(passed.dtype):
            unpacked = passed.astype(natural(passed.dtype)).tobytes()
            arguments[slot] = as_ctype(passed.dtype).from_buffer_copy(unpacked)
            arguments[slot].owners = owners
    return CCall(function, declared.text, slots, status)
