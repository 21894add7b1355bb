"""Tell when a declaration may mean something else in the library than it does to libclang."""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property

from dse.program.foreign.frontend.parsing import (
    METHODS,
    Cursor,
    Parsed,
    is_invalid,
    is_users,
    kind_of,
)
from dse.program.foreign.frontend.switches import Switches, Word

STREAMS = ("cudaStream_t", "CUstream")
_RECORDS = ("STRUCT_DECL", "CLASS_DECL", "CLASS_TEMPLATE", "UNION_DECL")
_NO_PART = (*METHODS, "PARM_DECL", "ENUM_CONSTANT_DECL", "FRIEND_DECL")  # Of the layout around it.
_NO_LAYOUT = re.compile(r"API|EXPORT|DLL|PUBLIC|RESTRICT|DECLS|EXTERN")
_MISSING_HEADER = re.compile(r"'(.*)' file not found")
# These set none of an application's switches.
_VENDORS = re.compile(
    r"(cuda(_runtime(_api)?|_[bf][fp]16|_profiler_api)?|cu(blas|sparse|fft|rand|solver|Complex)\w*"
    r"|(vector|driver|builtin)_types|mpi|nccl|omp|nvToolsExt)\.h|(thrust|cub|nvtx3)/.*"
)


class Doubts:
    """Each method gives the cause, to follow a type's name in a refusal; or else nothing."""

    def __init__(self, parsed: Parsed) -> None:
        self._parsed = parsed
        self._errors: dict[str, dict[int, str]] = defaultdict(dict)  # By file and place.
        for error in filter(is_users, parsed.errors):
            self._errors[error.location.file.name].setdefault(error.location.offset, error.spelling)
        found = (_MISSING_HEADER.match(each.spelling) for each in parsed.errors)
        self._missing = [each[1] for each in found if each and not _VENDORS.fullmatch(each[1])]

    def about_function(self, function: Cursor) -> str:
        """Its own text, as against the types that it names."""
        words = _without_defaults(self.words(function))
        error = self._error_in(function, words)
        if error and "incomplete type" not in error:  # A type need not be defined to be passed.
            return f"cannot be read ({error}). {self._advice}"
        for each in function.get_arguments():
            own = [word for word in self.words(function) if word.start >= each.location.offset]
            if is_invalid(each) and [word.text for word in own[1:2]] != ["="]:
                return f"cannot be read, for a mistake in the type of {each.spelling}"
        return self._switched(words)

    def about(self, declared: Cursor) -> str:
        """The type of a parameter, a member or a result, and all that it is made from."""
        seen, pending = set(), [declared]
        while pending:
            cursor = pending.pop()
            if cursor is not declared and _is_pointer_member(cursor):
                continue
            if _is_declaration(cursor):
                key = cursor.hash, cursor.location.offset
                if key in seen or cursor.spelling in STREAMS or not is_users(cursor):
                    continue
                seen.add(key)
                if cursor is not declared and (cause := self._about_definition(cursor)):
                    return cause
            elif (named := cursor.referenced) is not None and _is_declaration(named):
                pending.append(named.get_definition() or named)
            pending += [each for each in cursor.get_children() if kind_of(each) not in _NO_PART]
        return ""

    def _about_definition(self, cursor: Cursor) -> str:
        kind = kind_of(cursor)
        if error := self._error_in(cursor, self._without_methods(cursor)):
            return f"cannot be read ({error})"
        if kind == "ENUM_CONSTANT_DECL":  # Its value hangs on those before it.
            words = self.words(cursor.semantic_parent)
        elif kind in ("TYPEDEF_DECL", "ENUM_DECL"):
            words = _outside_braces(self.words(cursor))
        else:
            words = self._without_methods(cursor)
        unknown = self._parsed.passed_over | (set() if self._is_settled else self._switches.guards)
        if kind in _RECORDS and words[1:] and words[-2].text.isupper():
            unknown |= {words[-2].text} & self._variables  # As libclang reads `struct {} PACKED;`.
        for name in sorted(self._switches.expanded(each.text for each in words) & unknown):
            if not _NO_LAYOUT.search(name):
                return f"depends on the macro {name}, which the build may define. {self._advice}"
        return self._switched(words, self._switches.packing if kind in _RECORDS else "")

    def _error_in(self, cursor: Cursor, words: list[Word]) -> str:
        """The first among these words of its own."""
        errors = self._errors[cursor.location.file.name]
        # What libclang expected in vain is reported at the end of the word before.
        places = (place for each in words for place in (each.start, each.start + len(each.text)))
        return next((errors[place] for place in places if place in errors), "")

    @property
    def _is_settled(self) -> bool:
        source = self._parsed.source  # A kernel is built by dse, with these very flags.
        return source.language == "cuda" or (source.flags is not None and not self._missing)

    @property
    def _advice(self) -> str:
        advice = "Give the library's flags as CFunction(..., flags=), or flags=() if it had none"
        if self._missing:
            return f"{advice}, with a -I for {self._missing[0]}, which was not found"
        return advice

    @cached_property
    def _variables(self) -> set[str]:
        return {each.spelling for each in self._parsed.declarations if kind_of(each) == "VAR_DECL"}

    @cached_property
    def _switches(self) -> Switches:
        return Switches(self._parsed)

    def _switched(self, words: list[Word], switch: str = "") -> str:
        if self._is_settled:
            return ""
        switch = switch or next((each.switch for each in words if each.switch), "")
        switch = switch or self._switches.behind(each.text for each in words)
        if not switch:
            return ""
        return f"depends on the macro {switch}, which the build may define. {self._advice}"

    def words(self, cursor: Cursor) -> list[Word]:
        """Those of its whole statement, since its extent leaves out attributes and macros."""
        words = self._switches.words.get(cursor.location.file.name, [])
        first, last = (
            bisect_left(words, each.offset, key=lambda word: word.start)
            for each in (cursor.extent.start, cursor.extent.end)
        )
        while first and words[first - 1].text not in ";{}":
            first -= 1
        while last < len(words) and words[last - 1].text != ";" and words[last].text not in "{}":
            last += 1
        return words[first:last]

    def _without_methods(self, cursor: Cursor) -> list[Word]:
        methods = [each for each in cursor.get_children() if kind_of(each) in METHODS]
        theirs = {word for each in methods for word in self.words(each)}
        return [word for word in self.words(cursor) if word not in theirs]


def _is_declaration(cursor: Cursor) -> bool:
    return kind_of(cursor) != "UNEXPOSED" and cursor.kind.is_declaration()


def _is_pointer_member(cursor: Cursor) -> bool:
    """What it points to does not change its struct."""
    return kind_of(cursor) == "FIELD_DECL" and kind_of(cursor.type) == "POINTER"


def _without_defaults(words: list[Word]) -> list[Word]:
    """dse passes every argument, so a parameter's default does not matter."""
    kept, depth, skipping = [], 0, False
    for word in words:
        depth += {"(": 1, ")": -1}.get(word.text, 0)
        if depth == 1 and word.text in "=,":
            skipping = word.text == "="
        if not (skipping and depth):
            kept.append(word)
    return kept


def _outside_braces(words: list[Word]) -> list[Word]:
    outside, depth = [], 0
    for word in words:
        depth += {"{": 1, "}": -1}.get(word.text, 0)
        if not depth:
            outside.append(word)
    return outside
