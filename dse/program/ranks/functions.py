"""What a Python function of the user's consists of: its bytecode, and what it takes from outside.

Bytecode is used, since a lambda or a notebook's cell may have no source to parse.
"""

import dis
import importlib.util
import os
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dse.program.loader import is_users


def users_code(value: Any) -> object:
    """What a function or class of the user's consists of. None for anything else."""
    if isinstance(value, FunctionType) and is_users(value.__code__.co_filename):
        return value.__code__, _environment(value)
    if isinstance(value, type) and is_users_module(sys.modules.get(value.__module__)):
        members = {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return value.__bases__, members
    return None


def users_functions_in(wrapper: Any) -> tuple[FunctionType, ...]:
    """Those that a library's callable keeps, as `np.vectorize` does."""
    held = [cell.cell_contents for cell in getattr(wrapper, "__closure__", None) or ()]
    held += getattr(wrapper, "__dict__", {}).values()
    functions = (each for each in held if isinstance(each, FunctionType))
    return tuple(each for each in functions if is_users(each.__code__.co_filename))


def is_users_module(module: ModuleType | None) -> bool:
    """Whether it is Python source of the user's."""
    if module is None or module.__name__ == "__main__":
        return module is not None
    file = getattr(module, "__file__", None)
    return hasattr(module, "__path__") if file is None else file.endswith(".py") and is_users(file)


def instructions(code: CodeType) -> Iterator[object]:
    # Offsets shift with the no-ops that mark lines. Docstrings are never loaded.
    kept = [op for op in dis.get_instructions(code) if op.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = [each.offset for each in kept]
    yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for each in kept:
        jumps = each.opcode in dis.hasjrel + dis.hasjabs
        yield each.opname, bisect_left(offsets, each.argval) if jumps else each.argval


def _environment(function: FunctionType) -> dict[str, Any]:
    """The values that it takes from outside, by name, including those in the user's modules."""
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    steps = [step for code in codes for step in dis.get_instructions(code)]
    # Any word in the code may name an attribute, through getattr if need be.
    words = sorted({step.argval for step in steps if isinstance(step.argval, str)})
    loaded = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    found = {name: function.__globals__[name] for name in loaded if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It may never have been assigned.
            found[name] = cell.cell_contents
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    found |= zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    found |= function.__kwdefaults__ or {}
    for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
        found[f"import.{name}"] = _imported(name, function.__globals__.get("__package__"))
    if {"environ", "getenv"} & set(words):
        found |= {f"environ.{word}": os.environ[word] for word in words if word in os.environ}
    return _with_modules_opened(found, words)


def _imported(name: str, package: str | None) -> ModuleType | None:
    """A module of the user's that a function imports when it is called."""
    for candidate in (name, f".{name}"):
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(candidate, package)
            if spec and is_users(spec.origin or "<frozen") and spec.has_location:
                return importlib.import_module(candidate, package)
    return None


def _with_modules_opened(found: dict[str, Any], words: list[str]) -> dict[str, Any]:
    """Of a module of the user's, only the attributes that the function names count."""
    opened, seen, pending = {}, set(), list(found.items())
    for name, value in pending:
        if not (isinstance(value, ModuleType) and is_users_module(value)):
            opened[name] = value
        elif value not in seen:
            seen.add(value)
            used = [(f"{name}.{word}", vars(value)[word]) for word in words if word in vars(value)]
            pending += used
            if not used:  # It is handed on as a whole.
                opened[name] = value
    return opened
