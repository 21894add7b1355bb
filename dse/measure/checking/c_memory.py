"""The memory of the user's C libraries: their static data, and the heap that pointers lead to.

Pointers are told from other words as a conservative garbage collector does it. Memory is read
through /proc, where a block that has since been freed gives an error and not a crash.
"""

import ctypes
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dse.execute.memory import Values
from dse.program.reach import C_DATA, LOWEST_ADDRESS, Reached

_LOAD, _WRITABLE = 1, 2  # PT_LOAD and PF_W.
_HEADER = np.dtype("u4, u4, u8, u8, u8, u8, u8, u8")  # Elf64_Phdr.
_SYSTEM = [
    Path(root, lib)
    for root in ("/", "/usr", sys.prefix, sys.base_prefix)
    for lib in ("lib", "lib64")
]
# An application's state is a few structs deep. A larger block is data, and holds no pointers.
_DEPTH, _MOST_BLOCKS, _LARGEST_STRUCT = 6, 4096, 2**16
_LARGEST_CTYPES_STRUCT = 4096


class Block(NamedTuple):
    name: str
    start: int
    stop: int

    def read(self) -> Values:
        """Its bytes, or zeros where they are gone."""
        cells = np.zeros(self.stop - self.start, np.uint8)
        try:
            with Path("/proc/self/mem").open("rb") as memory:
                memory.seek(self.start)
                memory.readinto(cells.data)
        except OSError:
            cells[:] = 0
        return cells


class _Library(NamedTuple):
    path: Path
    code: range
    data: list[Block]


class _LibraryInfo(ctypes.Structure):
    _fields_ = (
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("headers", ctypes.c_void_p),
        ("count", ctypes.c_uint16),
    )


def blocks_behind(reached: Sequence[Reached]) -> list[Block]:
    """The ctypes values that ops reach, and the memory of the libraries that they call."""
    values, pointers, modules = [], set(), set()
    for each in reached:
        if isinstance(each.value, int):
            pointers.add(each.value)
        elif isinstance(each.value, C_DATA):
            start = ctypes.addressof(each.value)
            name = f"'{each.name}'" if each.name else "a ctypes value in their args"
            values.append(Block(name, start, start + ctypes.sizeof(each.value)))
            pointers.update(_words_in(values[-1].read()[:_LARGEST_CTYPES_STRUCT]).tolist())
        elif isinstance(each.value, ModuleType):
            modules.add(Path(vars(each.value).get("__file__") or ""))
    extensions = {path for path in modules if path.suffix == ".so"}
    if sys.platform != "linux" or not (pointers or extensions):
        return values
    libraries = _users_libraries()
    # A wrapper's library often lies beside the one that has the state.
    folders = {
        each.path.parent
        for each in libraries
        if each.path in extensions or any(pointer in each.code for pointer in pointers)
    }
    statics = [block for each in libraries if each.path.parent in folders for block in each.data]
    heaps, found = _heaps(), dict[int, Block]()
    holders = statics
    for _ in range(_DEPTH):
        pointers.update(pointer for block in holders for pointer in _pointers_in(block, heaps))
        blocks = filter(None, (_allocation(each, heaps) for each in pointers - found.keys()))
        new = sorted(blocks)[: _MOST_BLOCKS - len(found)]
        found |= {block.start: block for block in new}
        holders = [block for block in new if block.stop - block.start <= _LARGEST_STRUCT]
        pointers = set()
    return [*values, *statics, *found.values()]


def _users_libraries() -> list[_Library]:
    found = []

    def note(pointer: Any, _size: int, _data: int) -> int:
        info = pointer.contents
        path = Path(os.fsdecode(info.path or b"")).absolute()
        if info.path and not any(map(path.is_relative_to, _SYSTEM)):
            raw = ctypes.string_at(info.headers, info.count * _HEADER.itemsize)
            found.append(_library(path, info.base, np.frombuffer(raw, _HEADER).tolist()))
        return 0

    arguments = ctypes.POINTER(_LibraryInfo), ctypes.c_size_t, ctypes.c_void_p
    ctypes.CDLL(None).dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(note), None)
    return found


def _library(path: Path, base: int, headers: list[tuple[int, ...]]) -> _Library:
    end, data = base, []
    for kind, flags, _, address, _, _, size, _ in headers:
        if kind == _LOAD:
            end = max(end, base + address + size)
            if flags & _WRITABLE:
                data.append(Block(f"static data of {path.name}", base + address, end))
    return _Library(path, range(base, end), data)


def _heaps() -> Values:
    """The starts and ends of the writable mappings that no file is behind, in order."""
    bounds = []
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, _, *name = line.split()
        if access.startswith(b"rw") and name in ([], [b"[heap]"]):
            bounds += [int(each, 16) for each in span.split(b"-")]
    return np.array(bounds, np.uint64)


def _pointers_in(block: Block, heaps: Values) -> Iterator[int]:
    aligned = block._replace(start=block.start + -block.start % 8)
    words = _words_in(aligned.read())
    words = words[(words >= LOWEST_ADDRESS) & (words % 16 == 0)]
    return map(int, np.unique(words[np.searchsorted(heaps, words, "right") % 2 == 1]))


def _words_in(raw: Values) -> Values:
    return raw[: raw.size // 8 * 8].view(np.uint64)


def _allocation(pointer: int, heaps: Values) -> Block | None:
    """The block that glibc's malloc gave out at this address, if its header is sound."""
    if pointer % 16 or pointer >= 2**63:
        return None
    place = int(np.searchsorted(heaps, np.uint64(pointer), "right"))
    if place % 2 == 0:
        return None
    header = _word_at(pointer - 8)
    size, is_mapped = header & ~7, header & 2
    if size < 32 or size % 16 or pointer + size - 16 > heaps[place]:
        return None
    # The next block's header says whether this one is in use.
    if not is_mapped and not _word_at(pointer + size - 8) & 1:
        return None
    return Block("memory that C code allocated", pointer, pointer + size - (16 if is_mapped else 8))


def _word_at(address: int) -> int:
    return int(_words_in(Block("", address, address + 8).read())[0])
