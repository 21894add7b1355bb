"""The banner and size line of a Matrix Market file."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from dse.errors import InputError, match_name
from dse.files import PathLike
from dse.inputs.files import excerpt, line_error
from dse.matrices.limits import check_size

MAX_HEADER_BYTES = 16 << 20

_FIELDS = {
    "real": ("real",),
    "integer": ("integer",),
    "unsigned-integer": ("unsigned integer",),
    "complex": ("real", "real"),
    "pattern": (),
}
_BANNER_WORDS = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": (*_FIELDS, "double"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_EXAMPLE = "'%%MatrixMarket matrix coordinate real general'"


@dataclass(frozen=True)
class MarketHeader:
    format: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int  # The lines that must follow.
    line: int  # Of the size line.

    @property
    def columns(self) -> tuple[str, ...]:
        """What each number of a line is: index, real, integer or unsigned integer."""
        indices = ("index", "index") if self.format == "coordinate" else ()
        return indices + _FIELDS[self.field]


def read_header(blocks: Iterator[str], path: PathLike) -> tuple[MarketHeader, str]:
    """The header, and the rest of the block in which it ends."""
    words = None
    number = size = 0
    for block in blocks:
        lines = io.StringIO(block)
        for line in lines:
            number += 1
            if words is None and line.strip():
                words = _parse_banner(line, path, number)
            elif words and line.partition("%")[0].strip():
                return _parse_sizes(line, words, path, number), lines.read()
        size += len(block)
        if size > MAX_HEADER_BYTES:
            limit = MAX_HEADER_BYTES >> 20
            raise InputError(f"{path} has a header longer than the limit of {limit} MiB.")
    raise InputError(f"{path} ends before its size line." if words else f"{path} is empty.")


def _parse_banner(text: str, path: PathLike, line: int) -> list[str]:
    first, *words = text.split() or [""]
    if first.lstrip("%").lower() != "matrixmarket":
        raise InputError(
            f"{path} is neither Matrix Market nor Harwell-Boeing, MATLAB or SciPy .npz: it starts "
            f"with {excerpt(text)}, where Matrix Market has a line such as {_EXAMPLE}."
        )
    if len(words) != len(_BANNER_WORDS):
        cause = f"the banner {excerpt(text)} must have five words, as {_EXAMPLE} has."
        raise line_error(path, line, cause)
    try:
        _, layout, field, symmetry = (
            match_name(f"Matrix Market {what}", word[:40], known)
            for word, (what, known) in zip(words, _BANNER_WORDS.items(), strict=True)
        )
    except InputError as error:
        raise line_error(path, line, str(error)) from None
    if (layout, field) == ("array", "pattern") or (
        field == "unsigned-integer" and symmetry == "skew-symmetric"
    ):
        raise line_error(path, line, f"a matrix cannot be {layout} {field} {symmetry}.")
    return [layout, "real" if field == "double" else field, symmetry]


def _parse_sizes(text: str, words: list[str], path: PathLike, line: int) -> MarketHeader:
    layout, field, symmetry = words
    names = ("rows", "columns", "entries")[: 3 if layout == "coordinate" else 2]
    sizes = text.partition("%")[0].split()
    if len(sizes) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,40}", s) for s in sizes):
        cause = f"the size line must be whole numbers ({', '.join(names)}), not {excerpt(text)}."
        raise line_error(path, line, cause)
    rows, columns, *counted = map(int, sizes)
    if symmetry != "general" and rows != columns:
        cause = f"a {symmetry} matrix must be square, but this one is {rows} × {columns}."
        raise line_error(path, line, cause)
    if counted:
        entries = counted[0]
    elif symmetry == "general":
        entries = rows * columns
    else:
        entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    check_size(path, (rows, columns), entries if symmetry == "general" else 2 * entries)
    return MarketHeader(layout, field, symmetry, (rows, columns), entries, line)
