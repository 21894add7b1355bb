"""What each op is given and what code it runs, in parts that a resumed run can name.

Nothing here may depend on an address, a line number or the order of a set.
"""

import ctypes
import dis
import re
import sys
from array import array as typed_array
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from dse.core.digest import digest
from dse.program.buffers import Buffer, to_numpy
from dse.program.foreign.calls import c_calls
from dse.program.foreign.includes import included
from dse.program.kernels import Blocks, CudaSource
from dse.program.loader import is_users
from dse.program.parameters import Parameter
from dse.program.planning.plan import Plan
from dse.program.statements import HostCall, Launch

# The names of the parts begin with one of these. A change of code is only warned of.
FIXED = ARGS, THREADS, BLOCK, CELLS = "args of ", "threads of ", "block size of ", "cells given to "
CODE = "code of "
CHECKS = CODE + "every expect()"
_LITERAL = 40  # A shorter description is stored as it is, so that a refusal can quote it.
_DEPTH = 64
_ADDRESSES = range(2**46, 2**48)  # Where 64-bit Linux puts the heap and mapped memory.
_NO_OPS = ("NOP", "EXTENDED_ARG")
_INERT_METHODS = ("__init__", "__repr__", "__str__", "__eq__", "__hash__", "__getstate__")
_C_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S)""", re.DOTALL
)


def op_parts(plan: Plan, comm: Any) -> dict[str, str]:
    """Collective. Rank 0 gets the parts of all ranks."""
    exact, loose = _Describer(thorough=False), _Describer(thorough=True)
    found: dict[str, list[str]] = defaultdict(list)
    for statement in plan.draft.statements:
        name, action = statement.op.name, statement.action
        if not isinstance(action, Launch | HostCall):
            continue
        args = tuple(each for each in action.arguments if not isinstance(each, Buffer))
        found[ARGS + name].append(exact(args))
        if boxes := [each.box for each in statement.reads + statement.writes if each.box]:
            found[CELLS + name].append(f"#{digest(boxes)}")
        if isinstance(action, Launch):
            sources = [k.cuda for k in action.kernels.values() if isinstance(k.cuda, CudaSource)]
            shapes = [(s.lanes, s.shared_bytes) for s in sources if s.lanes != 1 or s.shared_bytes]
            found[THREADS + name].append(
                exact((action.threads, shapes) if shapes else action.threads)
            )
            found[BLOCK + name].append(exact(action.block))
        work = action.kernels if isinstance(action, Launch) else action.function
        found[CODE + name].append(digest([loose(work), loose(args)]))
        for call in c_calls(statement):
            for library, content in call.function.digests.items():
                found[f"library {library}"].append(content)
    checks = [
        (e.buffer, e.buffer.box, e.reference, e.rtol, e.atol) for e in plan.draft.expectations
    ]
    found[CHECKS].append(exact(checks))
    everyone = comm.gather({name: _merged(texts) for name, texts in found.items()}, root=0) or [{}]
    return {name: _merged([each.get(name, "") for each in everyone]) for name in everyone[0]}


def _merged(texts: Sequence[str]) -> str:
    return texts[0] if len(set(texts)) == 1 else f"#{digest(texts)}"


class _Describer:
    """Plain data is described by value. Only if `thorough` are code and other objects opened.

    Those may hold handles that differ in every launch, so they must never stop a resume.
    """

    def __init__(self, thorough: bool) -> None:
        self._thorough = thorough
        self._known: dict[int, tuple[object, str]] = {}  # Holding a value keeps its id unique.
        self._depth = 0

    def __call__(self, value: Any) -> str:
        if id(value) not in self._known:
            if self._depth > _DEPTH:
                return "..."
            self._known[id(value)] = value, "itself"
            self._depth += 1
            try:
                text = self._text(value)
            except Exception:  # An object may do anything when it is looked at.
                text = type(value).__name__
            self._depth -= 1
            self._known[id(value)] = value, text if len(text) <= _LITERAL else f"#{digest([text])}"
        return self._known[id(value)][1]

    def _text(self, value: Any) -> str:
        kind = type(value).__name__
        if isinstance(value, Enum | Parameter | Buffer | PurePath):
            return str(value.name)
        if self._thorough and type(value) is int and value in _ADDRESSES:
            return "an address"
        if value is None or isinstance(value, Number | np.bool_ | range | slice | np.dtype):
            return f"{kind}({value})" if isinstance(value, np.number) else str(value)
        if isinstance(value, str | bytes | bytearray):
            return repr(value)
        if isinstance(value, np.ndarray | np.generic) or hasattr(value, "__cuda_array_interface__"):
            return self._array(value) if hasattr(value, "dtype") else kind
        if isinstance(value, list | tuple):
            return "grid " * isinstance(value, Blocks) + f"({', '.join(map(self, value))})"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(self, value)))}}}"
        if isinstance(value, Mapping):
            return f"{{{', '.join(sorted(f'{self(k)}: {self(v)}' for k, v in value.items()))}}}"
        if hasattr(type(value), "tocoo"):  # A sparse matrix.
            entries = value.tocoo()
            return self((kind, entries.shape, entries.row, entries.col, entries.data))
        if isinstance(value, CudaSource):
            texts = str(value.code), *included(value.file, str(value.code), value.options).values()
            options = [each for each in value.options if not each.startswith("-I")]
            tuned = value.macros, value.template
            return self((list(map(_tokens, texts)), value.function, options, tuned))
        members = self._members(value)
        return kind if members is None else kind + self(members)

    def _array(self, value: Any) -> str:
        array = to_numpy(value)
        if np.ma.isMaskedArray(value):
            return self((array, np.ma.getmaskarray(value)))
        if array.dtype.hasobject or array.dtype.names:  # Padding between fields holds anything.
            return self(array.tolist())
        cells = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return f"#{digest([array.dtype.str, array.shape, np.isfortran(array), cells])}"

    def _members(self, value: Any) -> Any:
        if isinstance(value, SimpleNamespace):
            return vars(value)
        if isinstance(value, typed_array | deque):
            return list(value)
        if isinstance(value, ctypes.Structure):
            return {
                n: getattr(value, n)
                for n, kind, *_ in value._fields_
                if kind is not ctypes.c_void_p
            }
        if isinstance(value, ctypes.Array):
            return list(value) if value._type_ is not ctypes.c_void_p else None
        if isinstance(value, ctypes._SimpleCData):
            return None if isinstance(value, ctypes.c_void_p) else value.value
        if is_dataclass(value) and not isinstance(value, type):
            return {
                each.name: getattr(value, each.name, None) for each in fields(value) if each.compare
            }
        if self._thorough:
            return self._insides(value)
        if callable(value):
            return getattr(value, "__name__", None)
        # An object with methods may wrap a handle, as a plain number.
        members = _class_members(type(value))
        acts = (n for n, each in members.items() if callable(each) and n not in _INERT_METHODS)
        return _state(value) if members and not any(acts) else None

    def _insides(self, value: Any) -> Any:
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, CodeType):
            return list(_instructions(value))
        if isinstance(value, ModuleType):
            return None
        if isinstance(value, FunctionType) and is_users(value.__code__.co_filename):
            return value.__code__, value.__defaults__, value.__kwdefaults__, _environment(value)
        # Numba's and the standard decorators keep the function, and a RawKernel its source.
        for name in ("py_func", "__wrapped__"):
            wraps = callable(value) or isinstance(value, classmethod)
            if wraps and (inner := getattr(value, name, None)) is not None:
                return inner, getattr(value, "targetoptions", None)
        if type(value).__name__ in ("RawKernel", "RawModule"):
            return _tokens(getattr(value, "code", None) or "")
        if members := _class_members(value if isinstance(value, type) else type(value)):
            return members, None if isinstance(value, type) else _state(value)
        return getattr(value, "__name__", None)


def _class_members(kind: type) -> dict[str, Any]:
    """The methods and constants of a class of the user's, with those that it inherits."""
    return {
        name: member
        for each in reversed(kind.__mro__)
        if (module := sys.modules.get(each.__module__)) is None or _is_users(module)
        for name, member in vars(each).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _state(value: object) -> Any:
    """As pickle sees it, so that `__getstate__` can leave out what differs in every launch."""
    try:
        return value.__reduce_ex__(2)[2:3]
    except Exception:
        return getattr(value, "__dict__", None)


def _is_users(module: ModuleType) -> bool:
    return module.__name__ == "__main__" or is_users(getattr(module, "__file__", None) or "<frozen")


def _tokens(code: str) -> str:
    """C source without its comments and layout."""
    return " ".join(filter(None, _C_TOKEN.findall(code)))


def _instructions(code: CodeType) -> Iterator[object]:
    # Offsets shift with the no-ops that mark lines. Docstrings are never loaded.
    kept = [each for each in dis.get_instructions(code) if each.opname not in _NO_OPS]
    offsets = [each.offset for each in kept]
    for each in kept:
        jumps = each.opcode in dis.hasjrel + dis.hasjabs
        yield each.opname, bisect_left(offsets, each.argval) if jumps else each.argval


def _environment(function: FunctionType) -> dict[str, Any]:
    """The values that it takes from outside, including those in the user's other modules."""
    names: set[str] = set()
    pending = [function.__code__]
    while pending:
        names.update((code := pending.pop()).co_names)
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
    found = {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It may never have been assigned.
            found[name] = cell.cell_contents
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and _is_users(module):
            found |= {
                f"{name}.{each}": vars(module)[each] for each in sorted(names & vars(module).keys())
            }
    return found
