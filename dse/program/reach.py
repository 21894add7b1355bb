"""What the ops' functions can get at without declaring it: through args, closures and globals."""

import ctypes
import gc
import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from dse.program.foreign.calls import CCall
from dse.program.functions import is_users_module, variables_of
from dse.program.kernels import Kernel, Prepared
from dse.program.statements import HostCall, Launch, Statement

C_DATA: Any = ctypes.Array.__base__  # Of every ctypes value, pointer and function.
LOWEST_ADDRESS = 2**20  # A smaller whole number is no pointer.
_MANY_OPS = 4  # What so many reach is opened no more, and counts as reached by all.


@dataclass
class Reached:
    name: str  # Of the nearest variable or attribute that holds it, if any does.
    value: Any
    ops: set[Statement] = field(default_factory=set)  # Those that reach it, up to `_MANY_OPS`.

    def may_be_used_by(self, statement: Statement) -> bool:
        return statement in self.ops or len(self.ops) >= _MANY_OPS


def reachable(statements: Iterable[Statement]) -> list[Reached]:
    """Each object once."""
    found: dict[int, Reached] = {}
    for statement in statements:
        action = statement.action
        if not isinstance(action, Launch | HostCall):
            continue
        work = action.kernels.values() if isinstance(action, Launch) else [action.function]
        pending = [("", each) for each in (*work, *action.arguments)]
        while pending:
            name, value = pending.pop()
            if _is_plain(value):
                continue
            reached = found.setdefault(id(value), Reached(name, value))
            if not reached.may_be_used_by(statement):
                reached.ops.add(statement)
                for key, member in members_of(value).items():
                    pending.append((key if isinstance(key, str) else name, member))
    return list(found.values())


def is_array(value: Any) -> bool:
    on_device = hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "device")
    return (isinstance(value, np.ndarray) or on_device) and hasattr(value.dtype, "kind")


def members_of(value: Any) -> dict[Any, Any]:
    """What it holds, by name or index."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, FunctionType):
        return variables_of(value)
    if isinstance(value, partial):
        return dict(enumerate([value.func, *value.args])) | value.keywords
    if isinstance(value, MethodType | BuiltinFunctionType):
        return {0: value.__self__, 1: getattr(value, "__func__", None)}
    if isinstance(value, CCall):
        return {0: value.function.address}
    if isinstance(value, Kernel | Prepared | SimpleNamespace):
        return dict(vars(value))
    if is_array(value) or isinstance(value, ModuleType):
        return {}
    kind = value if isinstance(value, type) else type(value)
    if _is_users_class(kind):
        return _attributes(value, kind)
    return {} if kind is value or kind.__module__.startswith("dse.") else _lent_by(value)


def _is_plain(value: Any) -> bool:
    if type(value) is int:
        return value < LOWEST_ADDRESS
    return value is None or isinstance(value, float | complex | bool | str | bytes | np.generic)


def _attributes(value: Any, kind: type) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for each in filter(_is_users_class, reversed(kind.__mro__)):
        found |= vars(each)
    if value is not kind:
        for name in found.get("__slots__", ()):
            found[name] = getattr(value, name, None)
        found |= getattr(value, "__dict__", {})
    return found


def _lent_by(value: Any) -> dict[Any, Any]:
    """Of a library's object, only its own arrays and functions. The rest may lead anywhere."""
    held = gc.get_referents(value)
    for _ in range(2):  # Its attributes, and the lists and caches among them.
        held += gc.get_referents(*(each for each in held if isinstance(each, dict | list | tuple)))
    wanted = (FunctionType, MethodType, partial, C_DATA)
    return {id(each): each for each in held if is_array(each) or isinstance(each, wanted)}


@cache
def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or is_users_module(module)
