"""A function's prototype, or the types behind a name, from a source."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from clang import cindex

from dse.errors import ProgramError, unknown_name
from dse.program.foreign.frontend.layouts import Layouts
from dse.program.foreign.frontend.parsing import (
    Cursor,
    Parsed,
    Type,
    is_invalid,
    is_users,
    kind_of,
    parsed,
)
from dse.program.foreign.frontend.process import Source
from dse.program.foreign.types import CParameter, CType, Prototype

_layouts = lru_cache(1)(Layouts)  # The functions of one header are asked for one after another.


def prototype(source: Source, name: str | None) -> Prototype:
    """The prototype of the named function, or else of the only one."""
    try:
        return _prototype(source, name)
    except ProgramError as error:
        if not parsed(source).errors:
            raise
        try:  # Some C is not C++, such as a parameter named `new`.
            return _prototype(source._replace(language="c"), name)
        except ProgramError:
            raise error from None


def types_of(source: Source, name: str) -> list[CType]:
    """The type of a variable, or the types of a function's parameters."""

    def find(result: Parsed) -> list[Type]:
        aliases = [each for each in result.declarations if each.spelling == "dse_type"]
        if not aliases or is_invalid(aliases[0]):
            raise _unreadable(result)
        found = aliases[0].underlying_typedef_type.get_canonical()
        return list(found.argument_types()) if kind_of(found) == "FUNCTIONPROTO" else [found]

    asking = f"{source.text}\n;typedef decltype({name}) dse_type;"
    result = _instantiated(source._replace(text=asking), find)
    return list(map(Layouts(result).of, find(result)))


def _prototype(source: Source, name: str | None) -> Prototype:
    result = _instantiated(source, lambda first: _types_in(_function(first, name)))
    function, layouts = _function(result, name), _layouts(result)
    if doubt := layouts.doubts.about_function(function):
        raise ProgramError(f"The prototype of {function.spelling} {doubt}.")
    if "__global__" in (each.text for each in layouts.doubts.words(function)):
        raise ProgramError(
            "That is a kernel: give its source to CudaSource, or declare a function that "
            "launches it."
        )
    if cindex.conf.lib.clang_Cursor_isVariadic(function):
        raise ProgramError(
            f"{function.spelling} takes a variable number of arguments. Wrap it in a function "
            f"that takes a fixed number."
        )
    parameters = []
    for place, each in enumerate(function.get_arguments(), 1):
        text, kind = _text(each.type, each.spelling), layouts.declared(each, each.type)
        parameters.append(CParameter(each.spelling, text, kind, function.spelling, place))
    listed = ", ".join(each.text for each in parameters)
    text = _text(function.result_type, f"{function.spelling}({listed})")
    returned = layouts.declared(function, function.result_type)
    return Prototype(function.spelling, text, returned, tuple(parameters))


def _function(result: Parsed, name: str | None) -> Cursor:
    functions: dict[str, list[Cursor]] = {}
    for each in result.of_kind("FUNCTION_DECL"):
        if is_users(each) or each.spelling == name:
            functions.setdefault(each.spelling, []).append(each)
    name = name or _only_name(result, functions)
    if name not in functions:
        if re.search(rf"\b{re.escape(name)}\s*\(", result.source.text):
            raise _unreadable(result)
        raise ProgramError(str(unknown_name("function in the declaration", name, list(functions))))
    # Of overloads, only one can be extern "C".
    found = [each for each in functions[name] if each.mangled_name == name] or functions[name]
    first, *others = found
    for other in others:
        if other.type.get_canonical() != first.type.get_canonical():
            raise ProgramError(
                f"{name} is declared in two ways: {first.type.spelling}, and "
                f"{other.type.spelling}. Give only the one that the library has."
            )
    return first


def _only_name(result: Parsed, functions: dict[str, list[Cursor]]) -> str:
    main = str(result.source.file)
    own = [name for name, each in functions.items() if each[-1].location.file.name == main]
    names = own or list(functions)
    if len(names) > 1:
        raise ProgramError(
            f"The declaration has {len(names)} functions. Choose one, as in name={names[0]!r}."
        )
    if not names and result.errors and "(" in result.source.text:
        raise _unreadable(result)
    if not names:
        raise ProgramError(
            "The declaration has no prototype, such as 'int scale(const double* x, double* y)'. "
            "If it stands under an #if, give the library's flags as CFunction(..., flags=)."
        )
    return names[0]


def _instantiated(source: Source, types_in: Callable[[Parsed], Sequence[Type]]) -> Parsed:
    """A prototype does not make libclang lay out the templates that it names, but sizeof does."""
    sizes = ""
    for kind in types_in(parsed(source)):
        real = kind.get_canonical()
        real = real.get_pointee() if real.get_pointee().spelling else real
        if real.get_num_template_arguments() > 0 and real.get_size() < 0:
            sizes += f'\n;static_assert(sizeof({real.spelling}), "");'
    return parsed(source._replace(text=source.text + sizes))


def _types_in(function: Cursor) -> list[Type]:
    return [function.result_type, *(each.type for each in function.get_arguments())]


def _unreadable(result: Parsed) -> ProgramError:
    errors = (each.spelling for each in result.errors if "file not found" not in each.spelling)
    cause = next(errors, "it stands under an #if that is not taken")
    return ProgramError(
        f"The prototype cannot be read ({cause}). Give the library's flags as "
        f"CFunction(..., flags=), or the prototype as plain C."
    )


def _text(kind: Type, name: str) -> str:
    """A declaration on one line, as an export writes it."""
    spelling = re.sub(r" ?\b(__)?restrict\b|\bstd::(?=\w+_t\b)", "", kind.spelling)
    spelling = re.sub(r"\b_Bool\b", "bool", spelling)
    before, after = re.split(r"(?=\[|(?<=[*&])\)|$)", spelling, maxsplit=1)
    space = " " if name and before[-1] not in "*&" else ""
    return f"{before}{space}{name}{after}"
