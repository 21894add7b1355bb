"""Matrix Market text to CSR. SciPy parses the numbers, but only from lines that were checked."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from dse.errors import InputError
from dse.files import PathLike
from dse.inputs.files import Stream, line_blocks
from dse.matrices.bulk import OutOfRangeError, parse_plain
from dse.matrices.header import MarketHeader, read_header
from dse.matrices.lines import Block, LineChecker

MAX_IDLE_LINES = 1_000_000  # Blank and comment lines in the body, beyond one for each entry.

_VALUE_TYPES = {"integer": np.int64, "unsigned-integer": np.uint64, "complex": np.complex128}

Entries = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # Rows, columns and values.


def parse_market(stream: Stream, path: PathLike, careful: bool) -> csr_array:
    """If `careful`, it is slower, but names the line where it would raise OutOfRangeError."""
    blocks = map(str.encode, line_blocks(stream, path))
    header, rest = read_header(blocks, path)
    entries = _read_entries(chain([rest], blocks), header, path, careful)
    rows, columns, values = expand(entries, header.symmetry, header.shape[0], path)
    del entries
    if not header.shape[0] <= len(rows) < 2**31 or np.any(rows[1:] < rows[:-1]):
        return coo_array((values, (rows, columns)), header.shape).tocsr()
    # Entries that come row by row are CSR already, but for the pointers.
    pointers = np.searchsorted(rows, np.arange(header.shape[0] + 1, dtype=np.int32))
    matrix = csr_array((values, columns, pointers.astype(np.int32)), header.shape)
    matrix.sum_duplicates()
    return matrix


def _read_entries(
    blocks: Iterable[bytes], header: MarketHeader, path: PathLike, careful: bool
) -> Entries:
    # Once glibc has freed an allocation this large, it keeps the memory of one block for the next
    # instead of returning it to the system. That spares page faults.
    np.empty(31 << 20, np.uint8)
    checker = LineChecker(header, path)
    checked = _checked(blocks, checker, header, path)
    if not header.entries:  # SciPy divides by the height of an array.
        next(checked, None)  # No block can pass, so this checks them all.
        indices = np.empty(0, np.int32)
        return indices, indices, np.empty(0, _VALUE_TYPES.get(header.field, np.float64))
    if careful:
        checked = _in_range(checked, checker, header, path)
    parsed = parse_plain((block.text for block in checked), header.entries, header, path)
    if header.format == "coordinate":
        return parsed.row, parsed.col, parsed.data
    values = parsed.ravel()
    nonzero = np.flatnonzero(values)
    rows, columns = (index.astype(np.int32) for index in _array_positions(nonzero, header))
    return rows, columns, values[nonzero]


def _checked(
    blocks: Iterable[bytes], checker: LineChecker, header: MarketHeader, path: PathLike
) -> Iterator[Block]:
    entries = lines = 0
    for text in filter(None, blocks):
        block = checker.check(text)
        if entries + block.entries > header.entries:
            checker.rewrite(block.original, block.first_line, room=header.entries - entries)
        entries += block.entries
        lines += block.lines
        if lines > 2 * entries + MAX_IDLE_LINES:
            raise InputError(
                f"{path} has more blank and comment lines than the limit of {MAX_IDLE_LINES:,}."
            )
        if block.entries:
            yield block
    if entries < header.entries:
        raise InputError(
            f"{path} is cut short (truncated): its size line, line {header.line}, announces "
            f"{header.entries:,} entries, but the file ends after {entries:,}."
        )
    checker.finish()


def _in_range(
    blocks: Iterable[Block], checker: LineChecker, header: MarketHeader, path: PathLike
) -> Iterator[Block]:
    for block in blocks:
        try:
            parse_plain([block.text], block.entries, header, path)
        except OutOfRangeError:
            checker.rewrite(block.original, block.first_line)
        yield block


def _array_positions(
    places: NDArray[np.intp], header: MarketHeader
) -> tuple[NDArray[Any], NDArray[Any]]:
    """An array is listed by column: all of it if general, and else its lower triangle."""
    size = header.shape[0]
    if header.symmetry == "general":
        return places % size, places // size
    lengths = np.arange(size, 0, -1) - (header.symmetry == "skew-symmetric")
    ends = np.cumsum(lengths)
    columns = np.searchsorted(ends, places, side="right")
    return size - (ends[columns] - places), columns


def expand(entries: Entries, symmetry: str, size: int, path: PathLike) -> Entries:
    """With the triangle that a symmetry leaves out."""
    if symmetry == "general":
        return entries
    _check_one_triangle(entries, symmetry, size, path)
    rows, columns, values = entries
    mirrored = rows != columns
    others = values[mirrored].conj() if symmetry == "hermitian" else values[mirrored]
    return (
        np.append(rows, columns[mirrored]),
        np.append(columns, rows[mirrored]),
        np.append(values, -others if symmetry == "skew-symmetric" else others),
    )


def _check_one_triangle(entries: Entries, symmetry: str, size: int, path: PathLike) -> None:
    """Either triangle will do, or a mixture, but mirroring must not double an entry."""
    rows, columns, values = entries
    above, below = rows < columns, rows > columns
    if above.any() and below.any():
        lower = rows[below].astype(np.int64) * size + columns[below]
        both = np.intersect1d(lower, columns[above].astype(np.int64) * size + rows[above])
        if both.size:
            row, column = (int(index) + 1 for index in divmod(both[0], size))
            raise InputError(
                f"{path} is {symmetry}, but it lists the entry ({row}, {column}) and also "
                f"({column}, {row}). Keep one triangle, or write 'general' in the banner."
            )
    if symmetry == "skew-symmetric":
        diagonal = rows[(rows == columns) & (values != 0)] + 1
        if diagonal.size:
            raise InputError(
                f"{path} is skew-symmetric, but its diagonal entry "
                f"({diagonal[0]}, {diagonal[0]}) is not zero."
            )
