"""Leave out of a .cu file and its headers what a kernel does not need.

This is only for a machine with no nvcc: NVRTC refuses host code. A mistake here can only leave out
too little or a name that is needed, and NVRTC refuses both.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dse.program.foreign.frontend.parsing import METHODS, Cursor, Parsed, is_users, kind_of, parsed
from dse.program.foreign.frontend.process import Source
from dse.program.foreign.frontend.tokens import Token, span

_CLASSES = ("STRUCT_DECL", "CLASS_DECL", "CLASS_TEMPLATE", "CLASS_TEMPLATE_PARTIAL_SPECIALIZATION")
_ON_THE_DEVICE = ("CUDAGLOBAL_ATTR", "CUDADEVICE_ATTR", "CUDACONSTANT_ATTR")
# A function with no mark is a device function to NVRTC, unless it does what only a host can.
_ON_THE_HOST = re.compile(
    r"cu(da|blas|sparse|fft)[A-Z]\w+|MPI_\w+|throw|fprintf|fopen|exit|cout|cerr|vector|string"
)
_NEVER_USED = "a host"


class _Piece(NamedTuple):
    """A declaration, a function in a class, or a macro."""

    file: str
    tokens: list[Token]  # What goes if it is left out.
    uses: set[str]
    names: set[str]  # It stays once all of these are in use.


def without_host_code(source: Source, wanted: str, own: Sequence[Path]) -> dict[Path, str]:
    """The text of each of the files in `own`, in which lines keep their numbers."""
    result = parsed(source, bodies=True)
    files = {str(source.file), *(each.include.name for each in result.unit.get_includes())}
    files = {file for file in files if Path(file).resolve() in own}
    pieces: list[_Piece] = []
    for each in filter(is_users, result.declarations):
        if each.location.file.name in files:
            pieces += _pieces(result, each)
    gone = {file: set(_explicit_instances(result.tokens(file))) for file in files}
    for piece in pieces:
        gone[piece.file].update(piece.tokens)
    # Declarations may share their text, as in `struct A {} a;`.
    for piece in _needed(pieces, set(re.findall(r"\w+", wanted))):
        gone[piece.file].difference_update(piece.tokens)
    return {Path(file).resolve(): _blanked(result.content(file), gone[file]) for file in gone}


def _needed(pieces: list[_Piece], used: set[str]) -> Iterator[_Piece]:
    while more := [each for each in pieces if each.names <= used]:
        pieces = [each for each in pieces if not each.names <= used]
        used = used.union(*(each.uses for each in more))
        yield from more


def _pieces(result: Parsed, cursor: Cursor) -> Iterator[_Piece]:
    kind, file, tokens = kind_of(cursor), cursor.location.file.name, _tokens(result, cursor)
    if kind == "MACRO_DEFINITION":
        yield _Piece(file, [], {each.text for each in tokens}, {cursor.spelling})
    if kind in ("MACRO_DEFINITION", "MACRO_INSTANTIATION", "INCLUSION_DIRECTIVE"):
        return
    tokens = [each for each in tokens if each.directive is None]
    inside = list(cursor.walk_preorder())
    if kind in _CLASSES:
        for method in (each for each in cursor.get_children() if kind_of(each) in METHODS):
            for piece in _pieces(result, method):
                theirs = set(piece.tokens)
                tokens = [each for each in tokens if each not in theirs]
                yield piece
    local = {each.spelling for each in inside[1:] if kind_of(each) in ("PARM_DECL", "VAR_DECL")}
    uses = {each.text for each in tokens} - local
    name = set(re.findall(r"\w+", cursor.spelling.partition("<")[0]))
    if kind_of(cursor.semantic_parent) in _CLASSES:
        owner = {cursor.semantic_parent.spelling}
        name = owner if "operator" in name else name | owner
    is_marked = any(kind_of(each) in _ON_THE_DEVICE for each in inside)
    has_a_launch = "<<<" in "".join(each.text for each in tokens)
    needs_a_host = has_a_launch or any(map(_ON_THE_HOST.fullmatch, uses))
    if kind in (*METHODS, "VAR_DECL") and needs_a_host and not is_marked:
        name = {_NEVER_USED}
    elif "operator" in name or "unnamed" in name or kind in ("ENUM_DECL", "USING_DIRECTIVE"):
        name = set()  # What uses these cannot be told from names.
    yield _Piece(file, tokens, uses, name)


def _tokens(result: Parsed, cursor: Cursor) -> list[Token]:
    tokens = result.tokens(cursor.location.file.name)
    first, last = span(tokens, cursor)
    if [each.text for each in tokens[max(first - 2, 0) : first]] == ["extern", '"C"']:
        first -= 2
    if kind_of(cursor) == "VAR_DECL":  # A value that libclang could not read is not in its extent.
        while last < len(tokens) and tokens[last].text != ";":
            last += 1
    return tokens[first:last]


def _explicit_instances(tokens: list[Token]) -> Iterator[Token]:
    """libclang does not list these, and the kernel that is asked for needs none."""
    code = [each for each in tokens if each.directive is None]
    inside = False
    for before, token, after in zip(code, code[1:], code[2:], strict=False):
        starts = token.text == "template" and before.text in ";{}" and after.text != "<"
        inside = starts or (inside and token.text != ";")
        if inside:
            yield token


def _blanked(content: bytes, tokens: set[Token]) -> str:
    letters = bytearray(content)
    for each in tokens:
        letters[each.start : each.start + len(each.text)] = re.sub(".", " ", each.text).encode()
    return letters.decode("utf-8-sig", errors="replace")
