"""Read a function's prototype as its library's build saw it."""

import ctypes
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from dse.errors import ProgramError
from dse.files import expanded
from dse.program.foreign.frontend.process import ask, source_of
from dse.program.foreign.library import path_of
from dse.program.foreign.types import Prototype
from dse.program.user_code import calling_line, text_of, users_file

Flags = str | os.PathLike[str] | Sequence[str] | None
_Builds = dict[tuple[str, ...] | None, str]  # Each set of flags, and a file that is built with it.
_DATABASE = "compile_commands.json"
_BUILD_DEPTH = 3  # CMake writes it at the top of the build, and a library may be two folders down.
_WITH_A_PATH = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
_LONG_NAMES = {"--include-path": "-I", "--define-macro": "-D", "--pre-include": "-include"}
_WITH_A_VALUE = re.compile(f"({'|'.join([*_WITH_A_PATH, *_LONG_NAMES, '-D', '-U'])})=?(.*)", re.S)
# Only what can change a type goes on to libclang, which refuses much of what other compilers take.
_ALONE = re.compile(
    r"-std=.*|-f(no-)?(short-enums|short-wchar|(un)?signed-char|pack-struct(=\d+)?|openmp)"
    r"|-march=[\w.+-]+|-m(no-)?(avx|sse|fma)[\w.]*"
)
_ask_once = lru_cache(256)(ask)  # With no MPI job, every rank asks in this process.


def read_prototype(
    file: Path, text: str, name: str | None, flags: Flags = None, library: ctypes.CDLL | None = None
) -> Prototype:
    """With no `flags`, a compile_commands.json beside the library gives them, if there is one."""
    builds = _builds(text, name, flags, library)
    text = text.replace("\xa0", " ") + "\n;"  # As copied from a web page, and with no semicolon.
    read: dict[Prototype, str] = {}
    for each, built in builds.items():
        read.setdefault(_ask_once("prototypes:prototype", source_of(file, text, each), name), built)
    first, *others = read
    if others:
        raise ProgramError(
            f"In {_DATABASE}, {read[first]} and {read[others[0]]} are built with flags that give "
            f"{first.name} different types. Give the library's own as flags=."
        )
    return first


def type_flags(words: Sequence[str], folders: Sequence[Path]) -> tuple[str, ...]:
    """The flags that bear on types. A relative path is looked for in each folder in turn."""
    kept: list[str] = []
    rest = _unwrapped(words, folders[0])
    for word in rest:
        if _ALONE.fullmatch(word):
            kept.append("-D_OPENMP=201511" if word == "-fopenmp" else word)
        elif found := _WITH_A_VALUE.fullmatch(word):
            option = _LONG_NAMES.get(found[1], found[1])
            value = (found[2] or next(rest, "")).strip()
            if option not in _WITH_A_PATH:
                kept.append(option + value)
                continue
            places = (each / expanded(value) for each in folders)
            kept += [option, str(next(filter(Path.exists, places), value))]
    return tuple(kept)


def _builds(text: str, name: str | None, flags: Flags, library: ctypes.CDLL | None) -> _Builds:
    """The builds that the function may be from. Flags are None where nothing tells them."""
    if isinstance(flags, os.PathLike) or (isinstance(flags, str) and flags.strip()[:1] not in "-@"):
        database = users_file(flags) or users_file(Path(flags, _DATABASE))
        if database is None:
            raise ProgramError(
                f"flags must be a compiler's flags, or the path of a {_DATABASE}, but there is no "
                f"file {os.fspath(flags)!r}."
            )
    elif flags is not None:
        words = _split(flags) if isinstance(flags, str) else flags
        are_texts = isinstance(words, list | tuple) and all(isinstance(w, str) for w in words)
        if not are_texts or (words and not words[0].startswith(("-", "@"))):
            raise ProgramError(f"flags must be like ['-DREAL=float'], or a path, not {flags!r}.")
        return {type_flags(words, [Path.cwd(), calling_line()[0].absolute().parent]): ""}
    else:
        folders = path_of(library).parents[:_BUILD_DEPTH] if library else ()
        database = next(filter(Path.is_file, (each / _DATABASE for each in folders)), None)
    if database is None:
        return {None: ""}
    called = re.findall(r"\b(\w+) ?\(", text)
    builds = _in_database(database, [name] if name else [c for c in called if hasattr(library, c)])
    if flags is not None and not builds:
        raise ProgramError(f"No source file in {database} names the function. Give its name=.")
    return builds or {None: ""}


def _in_database(database: Path, names: Sequence[str]) -> _Builds:
    """The builds of the files that define one of the functions, or else of those that name one."""
    naming: _Builds = {}
    defining: _Builds = {}
    call = rf"\b({'|'.join(map(re.escape, names))})\s*\(".encode()
    try:
        for entry in json.loads(database.read_bytes()) if names else ():
            folder = database.parent / entry["directory"]
            path = folder / entry["file"]
            code = path.read_bytes() if path.is_file() else b""
            if re.search(call, code):
                words = entry.get("arguments") or _split(entry["command"])
                found = defining if re.search(call + rb"[^;{}()]*\)[\w\s]*\{", code) else naming
                found.setdefault(type_flags(words, [folder]), path.name)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ProgramError(f"{database} is not a list of compile commands ({error!r}).") from None
    return defining or naming


def _unwrapped(words: Sequence[str], folder: Path) -> Iterator[str]:
    """The flags, with response files read and what nvcc hands to the host's compiler spread out."""
    rest = iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in ("-Xcompiler", "--compiler-options") or word.startswith("-Wp,"):
            listed = word if word.startswith("-Wp,") else value or next(rest, "")
            yield from re.split("[, ]", listed)
        elif option == "--options-file" or word.startswith("@"):
            path = folder / (word[1:] if word.startswith("@") else value or next(rest, ""))
            if not path.is_file():
                raise ProgramError(f"The flags name the file {path}, which does not exist.")
            yield from _split(text_of(path))
        else:
            yield word.replace("--std=", "-std=")


def _split(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise ProgramError(f"These flags cannot be read ({error}): {command}") from None
