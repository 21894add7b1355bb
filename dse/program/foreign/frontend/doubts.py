"""Tell when a declaration may mean something else in the library than it does to libclang."""

import re
from functools import cached_property

from dse.program.foreign.frontend.parsing import (
    METHODS,
    Cursor,
    Parsed,
    is_invalid,
    is_users,
    kind_of,
)
from dse.program.foreign.frontend.switches import Switches
from dse.program.foreign.frontend.tokens import Token, span

STREAMS = ("cudaStream_t", "CUstream")
_RECORDS = ("STRUCT_DECL", "CLASS_DECL", "CLASS_TEMPLATE", "UNION_DECL")
_NO_PART = (*METHODS, "PARM_DECL", "ENUM_CONSTANT_DECL", "FRIEND_DECL")  # Of the layout around it.
_NO_LAYOUT = re.compile(r"API|EXPORT|DLL|PUBLIC|RESTRICT|DECLS|EXTERN")
_ADVICE = "Give the library's flags as CFunction(..., flags=), or flags=() if it had none"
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
        self._errors = {  # The first at each place.
            (each.location.file.name, each.location.offset): each.spelling
            for each in filter(is_users, reversed(parsed.errors))
        }
        found = (_MISSING_HEADER.match(each.spelling) for each in parsed.errors)
        missing = [each[1] for each in found if each and not _VENDORS.fullmatch(each[1])]
        has_flags = parsed.source.flags is not None and not missing
        # A kernel is built by dse, with these very flags.
        self._is_settled = has_flags or parsed.source.language == "cuda"
        self._advice = _ADVICE
        if missing:
            self._advice += f", with a -I for {missing[0]}, which was not found"

    def about_function(self, function: Cursor) -> str:
        """A doubt about the prototype's own text, as against the types that it names."""
        whole = self.words(function)
        words = _without_defaults(whole)
        error = self._error_in(function, words)
        if error and "incomplete type" not in error:  # A type need not be defined to be passed.
            return f"cannot be read ({error}). {self._advice}"
        for parameter in filter(is_invalid, function.get_arguments()):
            from_its_name = [each.text for each in whole if each.start >= parameter.location.offset]
            if from_its_name[1:2] != ["="]:  # Else the mistake may be in its default.
                return f"cannot be read, for a mistake in the type of {parameter.spelling}"
        return "" if self._is_settled else self._blame(self._switches.behind(words))

    def about(self, declared: Cursor) -> str:
        """A doubt about any definition that the type of a parameter, member or result rests on."""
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
        kind, words = kind_of(cursor), self._without_methods(cursor)
        if error := self._error_in(cursor, words):
            return f"cannot be read ({error})"
        if kind == "ENUM_CONSTANT_DECL":  # Its value hangs on those before it.
            words = self.words(cursor.semantic_parent)
        elif kind in ("TYPEDEF_DECL", "ENUM_DECL"):
            words = _outside_braces(words)
        unknown = self._parsed.passed_over | (set() if self._is_settled else self._switches.guards)
        if kind in _RECORDS and words[1:] and words[-2].text.isupper():
            # libclang takes the macro in `struct {} PACKED;` for a variable.
            variables = {each.spelling for each in self._parsed.of_kind("VAR_DECL")}
            unknown |= variables & {words[-2].text}
        for name in sorted(self._switches.expanded(each.text for each in words) & unknown):
            if not _NO_LAYOUT.search(name):
                return self._blame(name)
        if self._is_settled:
            return ""
        packing = self._switches.packing if kind in _RECORDS else ""
        return self._blame(packing or self._switches.behind(words))

    def _blame(self, macro: str) -> str:
        return macro and f"depends on the macro {macro}, which the build may define. {self._advice}"

    def _error_in(self, cursor: Cursor, words: list[Token]) -> str:
        """libclang's first error at one of these words of the cursor."""
        file = cursor.location.file.name
        # What libclang expected in vain is reported at the end of the word before.
        places = [(file, at) for each in words for at in (each.start, each.start + len(each.text))]
        return next(filter(None, map(self._errors.get, places)), "")

    @cached_property
    def _switches(self) -> Switches:
        return Switches(self._parsed)

    def words(self, cursor: Cursor) -> list[Token]:
        """The cursor's whole statement, since its extent leaves out attributes and macros."""
        words = self._switches.words.get(cursor.location.file.name, [])
        first, last = span(words, cursor)
        while first and words[first - 1].text not in ";{}":
            first -= 1
        while last < len(words) and words[last - 1].text != ";" and words[last].text not in "{}":
            last += 1
        return words[first:last]

    def _without_methods(self, cursor: Cursor) -> list[Token]:
        methods = [each for each in cursor.get_children() if kind_of(each) in METHODS]
        theirs = {word for each in methods for word in self.words(each)}
        return [word for word in self.words(cursor) if word not in theirs]


def _is_declaration(cursor: Cursor) -> bool:
    return kind_of(cursor) != "UNEXPOSED" and cursor.kind.is_declaration()


def _is_pointer_member(cursor: Cursor) -> bool:
    """What it points to does not change its struct."""
    return kind_of(cursor) == "FIELD_DECL" and kind_of(cursor.type) == "POINTER"


def _without_defaults(words: list[Token]) -> list[Token]:
    """dse passes every argument, so a parameter's default does not matter."""
    kept, depth, skipping = [], 0, False
    for word in words:
        depth += {"(": 1, ")": -1}.get(word.text, 0)
        if depth == 1 and word.text in "=,":
            skipping = word.text == "="
        if not (skipping and depth):
            kept.append(word)
    return kept


def _outside_braces(words: list[Token]) -> list[Token]:
    outside, depth = [], 0
    for word in words:
        depth += {"{": 1, "}": -1}.get(word.text, 0)
        if not depth:
            outside.append(word)
    return outside
