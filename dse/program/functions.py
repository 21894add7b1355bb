"""What a Python function consists of: its bytecode, and the values that it takes from outside.

Bytecode is used, since a lambda or a notebook's cell may have no source to parse.
"""

import dis
import importlib.util
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dse.program.loader import is_users

_COMPILED = ".so", ".pyc"


def instructions(code: CodeType) -> Iterator[object]:
    """What it does, whatever its comments and lines."""
    # Offsets shift with the no-ops that mark lines. Docstrings are never loaded.
    kept = [op for op in dis.get_instructions(code) if op.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = [each.offset for each in kept]
    yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for each in kept:
        jumps = each.opcode in dis.hasjrel + dis.hasjabs
        yield each.opname, bisect_left(offsets, each.argval) if jumps else each.argval


@cache
def words_in(code: CodeType, *opnames: str) -> list[str]:
    """The names and strings in it and in its inner functions: of these instructions, or of all."""
    steps = (each for each in dis.get_instructions(code) if not opnames or each.opname in opnames)
    words = {each.argval for each in steps if isinstance(each.argval, str)}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            words.update(words_in(inner, *opnames))
    return sorted(words)


def variables_of(function: FunctionType, load: bool = False) -> dict[str, Any]:
    """By name. Globals and imports count only for a function of the user's.

    With `load`, the user's modules that it would import when called are imported now.
    """
    code, scope = function.__code__, function.__globals__
    positional = code.co_varnames[: code.co_argcount]
    found = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    found |= function.__kwdefaults__ or {}
    found |= vars(function)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It may never have been assigned.
            found[name] = cell.cell_contents
    if not is_users(code.co_filename):
        return found
    for name in words_in(code, "LOAD_GLOBAL", "LOAD_NAME"):
        if name in scope:
            found[f"global.{name}" if name in found else name] = scope[name]
    for name in words_in(code, "IMPORT_NAME"):
        module = _imported(name, scope.get("__package__")) if load else sys.modules.get(name)
        found[f"import.{name}"] = module
    # Any word in the code may name an attribute, through getattr if need be.
    return _with_modules_opened(found, words_in(code))


def is_users_module(module: object) -> bool:
    if not isinstance(module, ModuleType):
        return False
    file = vars(module).get("__file__")
    return module.__name__ == "__main__" or (is_users(file) if file else "__path__" in vars(module))


def is_users_source(module: object) -> bool:
    """Whether it is a module of the user's that is not compiled."""
    return is_users_module(module) and not str(vars(module).get("__file__")).endswith(_COMPILED)


def _imported(name: str, package: str | None) -> ModuleType | None:
    """A module of the user's that a function imports when it is called."""
    for candidate in (name, f".{name}"):
        with suppress(Exception):  # It may be for a branch that this machine never takes.
            spec = importlib.util.find_spec(candidate, package)
            if spec and is_users(spec.origin or "<frozen") and spec.has_location:
                return importlib.import_module(candidate, package)
    return None


def _with_modules_opened(found: dict[str, Any], words: list[str]) -> dict[str, Any]:
    """Of a Python module of the user's, only the attributes that the function names count."""
    opened, seen, pending = {}, set(), list(found.items())
    for name, value in pending:
        if not is_users_module(value):
            opened[name] = value
        elif value not in seen:
            seen.add(value)
            used = [(f"{name}.{word}", vars(value)[word]) for word in words if word in vars(value)]
            pending += used
            if not used or not is_users_source(value):  # It is handed on as a whole, or compiled.
                opened[name] = value
    return opened
