"""Matrix Market text to CSR. SciPy parses it, but sees only lines that it cannot misread."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy.io import mmread
from scipy.sparse import coo_array, csr_array

from dse.errors import InputError
from dse.files import PathLike
from dse.inputs.files import Stream, line_blocks, line_error
from dse.matrices.header import MarketHeader, read_header
from dse.matrices.plain_lines import are_plain
from dse.matrices.respelling import Respeller

MAX_IDLE_LINES = 1_000_000  # Blank and comment lines in the body, beyond one for each entry.
# SciPy's complaints that need more words.
_CAUSES = {
    "index out of bounds": "an index is outside the matrix. Matrix Market counts from 1.",
    "out of range": "an index or an integer is too large.",
    "Too many": "there are more entries than the size line announces.",
}


def parse_market(stream: Stream, path: PathLike) -> csr_array:
    # Once glibc has freed an allocation this large, it keeps each block's memory for the next one.
    np.empty(31 << 20, np.uint8)
    blocks = line_blocks(stream, path)
    header, rest = read_header(blocks, path)
    body = _plain_blocks(chain([rest], blocks), header, path)
    if header.format == "array":
        return csr_array(_from_list(_parse(body, header, path).ravel(), header))
    return with_symmetry(_parse(body, header, path), header.symmetry, path).tocsr()


def _plain_blocks(blocks: Iterator[str], header: MarketHeader, path: PathLike) -> Iterator[bytes]:
    """Each line keeps its place, so that SciPy's line numbers hold."""
    respeller = Respeller(header, path)
    line = header.line + 1
    for block in filter(None, blocks):
        text = block if block.endswith("\n") else block + "\n"
        if not are_plain(data := text.encode(), header.columns):
            data = respeller.rewrite(text, line).encode()
        line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        if line - header.line > 2 * header.entries + MAX_IDLE_LINES:
            raise InputError(
                f"{path} has more entries than it announces, or more blank and comment lines than "
                f"the limit of {MAX_IDLE_LINES:,}."
            )
        yield data
    respeller.finish()


class _Feed:
    """A stream of blocks. A fault ends it early and is kept, so as not to cross C++ code."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self.fault: BaseException | None = None

    def read(self, size: int) -> bytes:
        """A whole block. The parser asks for 1 KiB at a time, but takes whatever it is given."""
        try:
            return next(self._blocks, b"")
        except BaseException as fault:
            self.fault = fault
            return b""


def _parse(body: Iterator[bytes], header: MarketHeader, path: PathLike) -> Any:
    """The entries as listed: a COO matrix, or for an array, one dense row."""
    sizes = (
        (*header.shape, header.entries) if header.format == "coordinate" else (1, header.entries)
    )
    banner = f"%%MatrixMarket matrix {header.format} {header.field} general\n"
    feed = _Feed(chain([f"{banner}{' '.join(map(str, sizes))}\n".encode()], body))
    try:
        parsed = mmread(feed, spmatrix=False)
    except (ValueError, OverflowError) as error:
        raise feed.fault or _explained(str(error), header, path) from None
    if feed.fault:
        raise feed.fault
    return parsed


def _explained(complaint: str, header: MarketHeader, path: PathLike) -> InputError:
    if "Truncated" in complaint:
        return InputError(
            f"{path} is cut short (truncated): it has fewer than the {header.entries:,} entries "
            f"that its size line, line {header.line}, announces."
        )
    cause = next((words for key, words in _CAUSES.items() if key in complaint), complaint)
    if line := re.match(r"Line (\d+)", complaint):
        return line_error(path, int(line[1]) + header.line - 2, cause)
    return InputError(f"{path}: {cause}")


def _from_list(values: Any, header: MarketHeader) -> Any:
    """An array is listed by column: all of it if general, and else its lower triangle."""
    if header.symmetry == "general":
        return values.reshape(header.shape, order="F")
    gap = int(header.symmetry == "skew-symmetric")
    columns, rows = np.triu_indices(header.shape[0], gap)
    matrix = with_symmetry(
        coo_array((values, (rows, columns)), header.shape), header.symmetry, ""
    ).tocsr()
    matrix.eliminate_zeros()
    return matrix


def with_symmetry(listed: coo_array, symmetry: str, path: PathLike) -> coo_array:
    """With the triangle that a symmetry leaves out."""
    if symmetry == "general":
        return listed
    _check_one_triangle(listed, symmetry, path)
    mirrored = listed.data
    if symmetry == "hermitian":
        mirrored = mirrored.conj()
    elif symmetry == "skew-symmetric":
        mirrored = -mirrored
    values = np.append(listed.data, mirrored)
    # The diagonal's image adds nothing. Zeroing it is quicker than leaving it out.
    values[listed.nnz :][listed.row == listed.col] = 0
    places = np.append(listed.row, listed.col), np.append(listed.col, listed.row)
    return coo_array((values, places), listed.shape)


def _check_one_triangle(listed: coo_array, symmetry: str, path: PathLike) -> None:
    """Either triangle will do, or a mixture, but mirroring must not double an entry."""
    rows, columns, size = listed.row, listed.col, listed.shape[0]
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
        diagonal = rows[(rows == columns) & (listed.data != 0)] + 1
        if diagonal.size:
            raise InputError(
                f"{path} is skew-symmetric, but its diagonal entry "
                f"({diagonal[0]}, {diagonal[0]}) is not zero."
            )
