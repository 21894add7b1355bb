"""Take host code out of a .cu file and its headers, since NVRTC compiles only device code.

What is marked for the device stays, with all that it names, directly or not. The rest is blanked.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'\\?.'|^[ \t]*(#(?:\\\n|[^\n])*)""",
    re.DOTALL | re.MULTILINE,
)
_WORD = re.compile(r"\w+")
_SCOPE = re.compile(r"\s*(extern|(inline\s+)?namespace[\w\s:]*)\s*")
_TYPE = re.compile(r"\b(struct|class|union|enum)\b(\s*(alignas|__align__)\s*\(\w+\))?[^()]*$")
_GOES_ON = re.compile(r"\s*([,;{]|catch\b)")
_GROUP = re.compile(r"\([^()]*\)|\{[^{}]*\}|\[[^][]*\]|(?<!<)<[^<>(){};]*>")
_DECLARED = re.compile(r"(?:(\w+)\s*::\s*~?)?\b(\w+)\s*(?=[@=,;]|:(?!:))")
_NO_NAME = {"const", "noexcept", "override", "final", "template", "try", "catch", "void", "auto"}
_NO_NAME |= {"int", "float", "double", "bool", "struct", "class", "typedef", "__attribute__"}
_FOR_THE_DEVICE = re.compile(r"\b__(global|device|constant|shared|managed)__\b")
_FOR_THE_HOST = re.compile(
    r"<<<|\b(cu(da|blas|sparse|fft)[A-Z]\w+\s*\(|MPI_\w+|throw\s+\w|(fprintf|fopen|exit|rand)\s*\()"
    r"|\bstd::(vector|string|c(out|err)|[io]?\w*stream|\w*map|\w+_ptr|chrono)\b|\bcudaStream_t\b"
)
# What these declare, or what uses it, cannot be told from names.
_NAMELESS = re.compile(r"\b(operator|enum|namespace|static_assert)\b|^\s*[A-Z_\d]+\s*\(")


class _Piece(NamedTuple):
    """A statement, or a function in a class."""

    file: int
    start: int
    end: int
    words: set[str]
    needs: list[set[str]]  # It stays once all the words of one of these are in use.


def device_code(texts: Sequence[str], wanted: str) -> list[str]:
    """Lines keep their numbers. What `wanted` names stays too."""
    macros: dict[str, str] = defaultdict(str)
    for directive in (each for text in texts for each in _NOT_CODE.findall(text)):
        if defined := re.match(r"#\s*define\s+(\w+)(.*)", directive, re.DOTALL):
            macros[defined[1]] += defined[2]
    used = set(_WORD.findall(wanted))
    spare: list[_Piece] = []
    for file, text in enumerate(texts):
        bare = _NOT_CODE.sub(lambda found: _blank(found[0]), text)
        used.update(re.findall(r"\bnamespace\s+(\w+)", bare))
        spare += _pieces(file, bare, 0, len(bare), macros)
    while True:
        while named := used & macros.keys():
            used.update(*(_WORD.findall(macros.pop(name)) for name in named))
        kept = [each for each in spare if any(need <= used for need in each.needs)]
        if not kept:
            break
        spare = [each for each in spare if not any(need <= used for need in each.needs)]
        used.update(*(each.words for each in kept))
    letters = [list(text) for text in texts]
    for file, start, end, *_ in spare:
        gone = texts[file][start:end]
        letters[file][start:end] = _blank(gone)
        for found in _NOT_CODE.finditer(gone):  # An #if may end outside the statement.
            if found[1]:
                letters[file][start + found.start() : start + found.end()] = found[0]
    return ["".join(each) for each in letters]


def _pieces(
    file: int, bare: str, first: int, last: int, macros: dict[str, str], member: bool = False
) -> Iterator[_Piece]:
    for start, brace, end in _statements(bare, first, last):
        text, is_type = bare[start:end], brace < end and _TYPE.search(bare[start:brace])
        if is_type:
            functions = list(_pieces(file, bare, brace + 1, end, macros, member=True))
            yield from functions
            for each in reversed(functions):
                text = text[: each.start - start] + text[each.end - start :]
        if member and (is_type or not re.match(r"[^=;]*(\boperator\b|\()", text)):
            continue  # Data stays with its class.
        words = set(_WORD.findall(text))
        whole = " ".join([text, *(macros[word] for word in words & macros.keys())])
        if _FOR_THE_DEVICE.search(whole):
            needs: list[set[str]] = [set()]
        elif _FOR_THE_HOST.search(whole) and not is_type:
            needs = []
        else:
            needs = _names(text)
        if is_type and any(set() in each.needs for each in functions):
            needs = [set()]
        yield _Piece(file, start, end, words, needs)


def _names(statement: str) -> list[set[str]]:
    """What it declares, each with its class."""
    outline, groups = statement, 1
    while groups:
        outline, groups = _GROUP.subn("@", outline)
    declared = _DECLARED.findall(re.sub(r"=[^,;]*", "=", outline))
    names = [set(each) - {""} for each in declared if each[1] not in _NO_NAME]
    return [set()] if _NAMELESS.search(statement.partition("{")[0]) or not names else names


def _statements(bare: str, start: int, last: int) -> Iterator[tuple[int, int, int]]:
    """The start, first brace and end of each. A namespace encloses nothing."""
    depth, brace = 0, last
    for mark in re.compile(r"[(){};]|\b(public|private|protected)\s*:").finditer(bare, start, last):
        sign, end = mark[0], mark.end()
        if sign == "(" or (sign == "{" and not _SCOPE.fullmatch(bare, start, mark.start())):
            brace = min(brace, mark.start()) if sign == "{" and not depth else brace
            depth += 1
            continue
        if depth:
            depth -= sign in ")}"
            if depth or sign != "}" or _GOES_ON.match(bare, end) or _TYPE.search(bare[start:brace]):
                continue
            sign = ";"  # The body of a function ends it.
        if sign == ";":
            yield start, min(brace, end), end
        start, brace = end, last


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
