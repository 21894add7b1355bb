"""Parse a source, with stand-ins for the names that it takes from headers that are not here."""

import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

from clang import cindex

from dse.program.foreign.frontend import stand_ins
from dse.program.foreign.frontend.process import MAX_SECONDS, Source
from dse.program.foreign.frontend.tokens import Token, tokens_of

Cursor: TypeAlias = Any
Type: TypeAlias = Any
FUNCTIONS = ("FUNCTION_DECL", "FUNCTION_TEMPLATE", "CXX_METHOD", "CONVERSION_FUNCTION")
METHODS = (*FUNCTIONS, "CONSTRUCTOR", "DESTRUCTOR")
_SCOPES = ("NAMESPACE", "LINKAGE_SPEC")
_PRELUDE = "/dse/stand-ins.h"
_KEEP_GOING = 0x200  # CXTranslationUnit_KeepGoing: a missing header does not end the reading.
_ROUNDS = 8  # One error can hide the next, so stand-ins are found in rounds.
_LANGUAGES = {
    "c++": ["-xc++-header", "-std=gnu++17", "-Drestrict=__restrict", "-D_Bool=bool"],
    "c": ["-xc-header", "-std=gnu17", "-Dcomplex=_Complex"],
    "cuda": ["-xcuda", "-std=gnu++17", "--cuda-host-only", "-nocudainc", "-nocudalib"],
}


def kind_of(node: Cursor | Type) -> str:
    try:
        return str(node.kind.name)
    except ValueError:  # The Python bindings lack the newest kinds.
        return "UNEXPOSED"


def is_users(node: Any) -> bool:
    """Whether a cursor or an error is in the user's own text."""
    return node.location.file is not None and not node.location.is_in_system_header


def is_invalid(declared: Cursor) -> bool:
    return bool(cindex.conf.lib.clang_isInvalidDeclaration(declared))


class Parsed:
    def __init__(self, source: Source, prelude: dict[str, str], bodies: bool) -> None:
        self.source = source
        self.passed_over = {name for name, line in prelude.items() if line.startswith("#define")}
        self._tokens: dict[str, list[Token]] = {}
        flags = [each for each in source.flags or () if _suits(each, source.language)]
        arguments = [*_LANGUAGES[source.language], *flags, "-iquote.", *_built_in_headers()]
        arguments += ["-w", "-ferror-limit=0", "-fno-spell-checking", "-fno-builtin"]
        arguments += ["-D__align__(n)=__attribute__((aligned(n)))", "-include", _PRELUDE]
        first = stand_ins.FOR_CUDA if source.language == "cuda" else ""
        lines = ["#pragma clang system_header", first, *prelude.values()]
        files = [(_PRELUDE, "\n".join(lines)), (str(source.file), source.text)]
        options = _KEEP_GOING | cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
        if not bodies:
            options |= cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)  # Its signal ends this process.
        try:
            self.unit = cindex.Index.create().parse(str(source.file), arguments, files, options)
        except cindex.TranslationUnitLoadError:
            raise SystemExit(1) from None  # libclang has crashed, and cannot be trusted again.
        self.errors = [each for each in self.unit.diagnostics if each.severity >= each.Error]

    @cached_property
    def declarations(self) -> list[Cursor]:
        """The cursors outside classes and functions, with the macros and the #includes."""
        return list(_within(self.unit.cursor))

    def of_kind(self, kind: str) -> list[Cursor]:
        return [each for each in self.declarations if kind_of(each) == kind]

    def content(self, file: str) -> bytes:
        is_main = file == str(self.source.file)
        return self.source.text.encode() if is_main else Path(file).read_bytes()

    def tokens(self, file: str) -> list[Token]:
        if file not in self._tokens:
            self._tokens[file] = tokens_of(self.content(file))
        return self._tokens[file]

    def wanted_stand_ins(self) -> dict[str, str]:
        """Definitions for what the errors miss. Macros go first, or they would pass for types."""
        known = {each.spelling for each in self.declarations if not _may_be_a_guess(each)}
        lines: dict[str, set[int]] = {}
        for error in filter(is_users, self.errors):
            lines.setdefault(error.location.file.name, set()).add(error.location.line)
        macros: dict[str, str] = {}
        scopes = set()
        for file, numbers in lines.items():
            macros |= stand_ins.for_macros(self.tokens(file), numbers, known)
            scopes |= {one.text for one, other in pairwise(self.tokens(file)) if other.text == "::"}
        return macros or stand_ins.for_types((each.spelling for each in self.errors), scopes)


@lru_cache(2)  # The functions of one header are asked for one after another.
def parsed(source: Source, bodies: bool = False) -> Parsed:
    prelude: dict[str, str] = {}
    for _ in range(_ROUNDS):
        result = Parsed(source, prelude, bodies)
        more = result.wanted_stand_ins() if result.errors else {}
        if more.keys() <= prelude.keys():
            break
        prelude |= more
    return result


def _within(scope: Cursor) -> Iterator[Cursor]:
    for each in scope.get_children():
        if kind_of(each) in _SCOPES:
            yield from _within(each)
        else:
            yield each


def _may_be_a_guess(declared: Cursor) -> bool:
    """Whether it may be what libclang has made of a macro that it does not know."""
    if kind_of(declared) in ("STRUCT_DECL", "CLASS_DECL"):
        return not declared.is_definition()
    return kind_of(declared) in ("VAR_DECL", "FUNCTION_DECL")


def _suits(flag: str, language: str) -> bool:
    """A standard is for C or for C++, and libclang knows only those up to 2023."""
    known = r"(c|gnu)(89|99|11|17|2x|23)" if language == "c" else r"(c|gnu)\+\+(1[147]|2[03ab])"
    return not flag.startswith("-std=") or bool(re.fullmatch(known, flag.removeprefix("-std=")))


@cache
def _built_in_headers() -> list[str]:
    """libclang's wheel has no stddef.h and the like, so it is given GCC's."""
    if not shutil.which("gcc"):
        return []
    folder = subprocess.check_output(["gcc", "-print-file-name=include"], text=True)
    return ["-isystem", folder.strip()]
