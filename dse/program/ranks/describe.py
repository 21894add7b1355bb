"""Describe a function or a value, with all that it reaches, in a way that lasts between launches.

Pickle's protocol opens most objects. Pickle itself would not do: it stores a function by name, or
with its line numbers. Nothing here may depend on an address, a line or the order of a set.
"""

import ctypes
import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dse.core.digest import digest, file_digest
from dse.program.buffers import Buffer, to_numpy
from dse.program.builder.program import Program
from dse.program.foreign import library
from dse.program.foreign.includes import source_digest
from dse.program.functions import instructions, is_users_source, variables_of, words_in
from dse.program.kernels import CudaSource
from dse.program.loader import is_users
from dse.program.parameters import Parameter
from dse.program.reach import members_of
from dse.program.user_code import names_a_file

ARGS, VALUE, FILE = "args of ", "value of ", "file "
DATA = ARGS, VALUE, FILE  # The parts that ops may change as they run.
_NAME = re.compile(r"[\w.]{1,60}")
_CUPY_KERNELS = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")
_CUPY_TEXTS = ("name", "code", "preamble", "operation", "map_expr", "reduce_expr", "post_map_expr")
_ADDRESSES = range(2**46, 2**48)  # Where 64-bit Linux puts the heap and mapped memory.
_LITERAL = 40  # A shorter description is stored as it is, so that a refusal can quote it.
_MOST_NAMED, _MOST_ITEMS = 200, 32  # A larger mapping or sequence is described as a whole.
_module_digest = cache(file_digest)  # A process keeps a module as it was loaded.


class Describer:
    """Each function and each named value that is reached becomes a part of its own."""

    def __init__(self) -> None:
        self.parts: dict[str, list[str]] = defaultdict(list)
        self._known: dict[int, tuple[object, str]] = {}  # Holding a value keeps its id unique.
        self._pending: deque[tuple[str, int, object]] = deque()
        self._user = self._part = ""
        self._heap = _heap()
        self._file_digest = cache(file_digest)  # Many ops may hold the path of one large file.

    def add(self, part: str, value: object, user: str) -> None:
        """`user` is the op by which the further parts are named."""
        self._user = user
        self._set_apart(part, value)
        while self._pending:
            self._part, place, value = self._pending.popleft()
            self.parts[self._part][place] = self._describe(value)

    def _set_apart(self, part: str, value: object) -> str:
        """Describe it later, so that no chain of helpers is too long. Returns a reference."""
        self._pending.append((part, len(self.parts[part]), value))
        self.parts[part].append("")
        return f"{part} {len(self.parts[part])}"

    def _describe(self, value: Any) -> str:
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            try:
                text = self._text(value)
            except Exception:  # A lock or a handle cannot be opened, and holds no code.
                text = type(value).__name__
            self._known[id(value)] = value, text if len(text) <= _LITERAL else f"#{digest([text])}"
        return self._known[id(value)][1]

    def _text(self, value: Any) -> str:
        kind, describe = type(value).__name__, self._describe
        if value is os.environ:
            return "the environment"  # It holds the job's number. A function's own variables count.
        if type(value) is int and _is_address(value, self._heap):
            return "an address"
        if value is None or isinstance(value, Number | np.bool_ | range | slice | np.dtype):
            return f"{kind}({value})" if isinstance(value, np.number) else str(value)
        # A bare word is more likely a name in the code, such as `log`, than a path.
        if isinstance(value, PurePath) or (isinstance(value, str) and not value.isidentifier()):
            self._add_file(Path(value))
        if isinstance(value, str | bytes):
            return f"#{digest([value])}"  # Never quoted, since it may be a secret.
        if isinstance(value, list | tuple):
            subclass = "" if type(value) in (list, tuple) else describe(type(value))
            return f"{subclass}({', '.join(self._items(value))})"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(describe, value)))}}}"
        if isinstance(value, Mapping):
            return f"{{{', '.join(sorted(self._entries(value)))}}}"
        if code := _users_code(value):
            return self._set_apart(f"code of {value.__name__} in {self._user}", code)
        if _is_array(value):
            array = to_numpy(value)
            if array.dtype.hasobject or array.dtype.names:  # Padding holds anything.
                return describe(array.tolist())
            if _holds_addresses(array):
                return f"{array.shape} addresses"
            cells = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            mask = np.ma.getmask(value)
            return f"#{digest([array.dtype.str, array.shape, np.isfortran(array), cells, mask])}"
        return kind + describe(_contents(value))

    def _add_file(self, path: Path) -> None:
        """An op that holds the path of a file may read it. Source is compared as code instead."""
        with suppress(OSError):
            if path.is_file() and path.suffix != ".py" and not names_a_file(path.name):
                self.parts[FILE + path.name].append(f"#{self._file_digest(path)}")

    def _items(self, sequence: Sequence[Any]) -> Iterator[str]:
        # What ops may change gets its own part, so that the items beside it are still compared.
        divided = self._part.startswith(DATA) and len(sequence) <= _MOST_ITEMS
        for place, item in enumerate(sequence):
            if divided and (isinstance(sequence, list) or not _is_fixed(item)):
                yield self._set_apart(f"{self._part}[{place}]", item)
            else:
                yield self._describe(item)

    def _entries(self, mapping: Mapping[Any, Any]) -> Iterator[str]:
        for key, value in mapping.items():
            if isinstance(key, str) and len(mapping) <= _MOST_NAMED and _NAME.fullmatch(key):
                yield self._set_apart(f"{VALUE}{key} in {self._user}", value)
            else:
                yield f"{self._describe(key)}: {self._describe(value)}"


def _is_address(number: int, heap: list[range]) -> bool:
    """Such as a handle, which differs in every launch."""
    # A Python that is not position-independent has a low heap, where a round size may lie too.
    looks_random = number % 8 == 0 and number % 1000 != 0 and number % 4096 != 0
    return number in _ADDRESSES or (looks_random and any(number in each for each in heap))


def _holds_addresses(array: np.ndarray) -> bool:
    if array.dtype.kind not in "iu" or array.itemsize != 8 or not array.size:
        return False
    return int(array.min()) in _ADDRESSES and int(array.max()) in _ADDRESSES


def _heap() -> list[range]:
    maps = Path("/proc/self/maps")
    if not maps.exists():  # As on macOS.
        return []
    found = re.findall(rb"^(\w+)-(\w+) .*\[heap\]$", maps.read_bytes(), re.M)
    return [range(int(start, 16), int(end, 16)) for start, end in found]


def _is_fixed(value: object) -> bool:
    """Whether its description stays as it is when ops run."""
    kinds = Number, str, tuple, dict, type, FunctionType, Buffer, Parameter
    return value is None or isinstance(value, kinds)


def _is_array(value: Any) -> bool:
    protocols = ("__array__", "__cuda_array_interface__")
    return any(hasattr(type(value), each) for each in protocols) and hasattr(value, "dtype")


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and is_users(value.__code__.co_filename)


def _users_code(value: Any) -> object:
    """What a function or class of the user's consists of. None for anything else."""
    if _is_users_function(value):
        variables, words = variables_of(value, load=True), words_in(value.__code__)
        if "environ" in words or "getenv" in words:
            variables |= {
                f"environ.{each}": os.environ[each] for each in words if each in os.environ
            }
        return value.__code__, variables
    if isinstance(value, type) and is_users_source(_module_of(value)):
        members = {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return value.__bases__, members
    return None


def _contents(value: Any) -> object:
    """What decides how an object behaves."""
    if isinstance(value, Buffer | Parameter | PurePath):
        return value.name
    if isinstance(value, Program):
        return None  # It holds line numbers, and its ops are described anyway.
    if isinstance(value, CudaSource):
        source = source_digest(value.file, str(value.code), value.options)
        rest = (each.name for each in fields(value) if each.name not in ("code", "options", "file"))
        return source, [getattr(value, name) for name in rest]
    if type(value).__name__ in _CUPY_KERNELS:
        text = "\n".join(str(getattr(value, name, "")) for name in _CUPY_TEXTS)
        return source_digest(Path("kernel.cu"), text, getattr(value, "options", ()))
    if isinstance(value, CodeType):
        return list(instructions(value))
    if isinstance(value, ModuleType):
        return _users_names(value) if is_users_source(value) else _release_of(value)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, ctypes.CDLL):
        return list(library.digests(value).values())
    if isinstance(value, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return getattr(value, "__name__", None), list((value._objects or {}).values())
    if isinstance(value, ctypes.Structure):
        return {
            n: getattr(value, n) for n, kind, *_ in value._fields_ if kind is not ctypes.c_void_p
        }
    if is_dataclass(type(value)) and not is_users_source(_module_of(value)):
        # dse's own keep lines and addresses in the fields that they do not compare.
        return tuple(getattr(value, each.name, None) for each in fields(value) if each.compare)
    if callable(value) or isinstance(value, classmethod):
        # Numba's and the standard decorators keep the function.
        if inner := getattr(value, "py_func", None) or getattr(value, "__wrapped__", None):
            return inner, tuple(getattr(value, "targetoptions", {}).items())
        if hasattr(value, "__name__") and not is_users_source(_module_of(type(value))):
            owner = getattr(value, "__self__", None)  # As of `matrix.dot`.
            bound_to = None if isinstance(owner, ModuleType) else owner
            kept = tuple(filter(_is_users_function, members_of(value).values()))  # As by vectorize.
            return value.__name__, bound_to, kept, _release_of(_module_of(value))
    reduced = value.__reduce_ex__(2)
    # The arguments that rebuild it and its state, and then any items and entries.
    return *reduced[1:3], *(tuple(each or ()) for each in reduced[3:5])


def _module_of(value: Any) -> ModuleType | None:
    return sys.modules.get(getattr(value, "__module__", None) or "")


def _users_names(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


def _release_of(module: ModuleType | None) -> str | None:
    """Of an installed package or a compiled module. Python's and dse's own do not count."""
    if module is None or not getattr(module, "__file__", None):
        return None
    package = module.__name__.partition(".")[0]
    if package == "dse" or package in sys.stdlib_module_names:
        return None
    version = getattr(sys.modules.get(package), "__version__", None)
    return f"{version} {_module_digest(Path(str(module.__file__)))}"
