"""Load a shared library, find a function in it, and tell when it has been rebuilt."""

import ctypes
import hashlib
import mmap
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from dse.errors import ProgramError
from dse.program.user_code import users_file

_NEEDED, _STRINGS = 1, 5  # Tags in an ELF file's dynamic section.
_SYSTEM = ("/usr", "/lib", "/lib64", "/opt", sys.prefix)
_as_loaded: dict[Path, str] = {}


class _LinkMap(ctypes.Structure):
    """What a handle from dlopen points to (link.h)."""

    _fields_ = (
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.POINTER(ctypes.c_size_t * 2)),
    )


def load(library: str | os.PathLike[str] | ctypes.CDLL) -> ctypes.CDLL:
    if isinstance(library, ctypes.CDLL):
        return library
    given = os.fspath(library)
    path = users_file(given)
    name = str(path or given)
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        culprit, _, cause = str(error).partition(": ")
    if culprit != name and "No such file" in cause:
        raise ProgramError(
            f"{given} needs the library {culprit}, which was not found. Load its module, add its "
            f"folder to LD_LIBRARY_PATH, or link with -Wl,-rpath."
        )
    if path is None and "No such file" in cause:
        raise ProgramError(
            f"There is no library {given!r} in {Path.cwd()}, beside the program's file, or on the "
            f"loader's path."
        )
    advice = (
        "Link it to the library that defines that symbol."
        if "undefined symbol" in cause
        else "It must be a shared library (-shared -fPIC) that was built for this machine."
    )
    raise ProgramError(f"{given} cannot be loaded ({culprit}: {cause}). {advice}")


def address_of(library: ctypes.CDLL, name: str) -> int:
    path, found = path_of(library), getattr(library, name, None)
    address = found and ctypes.cast(found, ctypes.c_void_p).value
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # The loader also looks in dependencies, and libc has functions such as send and copysign.
        if address and content.find(f"{name}\0".encode()) >= 0:
            return int(address)
        mangled = re.search(rb"\0(_Z(?:N\w+?|L)?%d%b\w*)" % (len(name), name.encode()), content)
        if mangled:
            raise ProgramError(
                f"{path.name} has {name} only under the mangled C++ name {mangled[1].decode()}. "
                f'Add extern "C" to its declaration, and build the library again.'
            )
        if address:
            return int(address)
        if fortran := re.search(rb"\0(%b_|\w+_MOD_%b)\0" % ((name.lower().encode(),) * 2), content):
            raise ProgramError(
                f"{path.name} has {name} only under the Fortran name {fortran[1].decode()}. "
                f'Give it bind(C, name="{name}").'
            )
    raise ProgramError(
        f"{path} has no symbol {name}. It must not be static or hidden; `nm -D` lists what a "
        f"library exports."
    )


def digests(library: ctypes.CDLL) -> dict[str, str]:
    """By file name, for the library and for those that it needs, other than the system's."""
    found = {}
    pending = {path_of(library): library}
    while pending:
        path, each = pending.popitem()
        status = path.stat()
        found[path.name] = _digest(path, (status.st_ino, status.st_size, status.st_ctime_ns))
        if _as_loaded.setdefault(path, found[path.name]) != found[path.name]:
            raise ProgramError(
                f"{path} has changed since this process loaded it, and the old code would run. "
                f"Start Python again."
            )
        for needed in _dependencies(each):
            path = path_of(needed)
            if path.name not in found and not any(map(path.is_relative_to, _SYSTEM)):
                pending[path] = needed
    return found


def path_of(library: ctypes.CDLL) -> Path:
    name = _LinkMap.from_address(library._handle).path
    return Path(os.fsdecode(name) or sys.executable).absolute()


def _dependencies(library: ctypes.CDLL) -> Iterator[ctypes.CDLL]:
    loaded = _LinkMap.from_address(library._handle)
    entries = list(takewhile(lambda entry: entry[0], (loaded.dynamic[i] for i in count())))
    strings = next(value for tag, value in entries if tag == _STRINGS)
    if strings < loaded.base:  # Not every loader has relocated it.
        strings += loaded.base
    for tag, value in entries:
        if tag == _NEEDED:
            yield ctypes.CDLL(os.fsdecode(ctypes.string_at(strings + value)), os.RTLD_NOLOAD)


@cache
def _digest(path: Path, version: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
