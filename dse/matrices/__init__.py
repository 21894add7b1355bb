"""Sparse matrices from files. SciPy loads on first use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dse.files import PathLike

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class MatrixRows:
    """One rank's block of rows, with global column numbers. `shape` is the whole matrix's."""

    rows: csr_array
    shape: tuple[int, int]
    first_row: int


def read_matrix(path: PathLike) -> csr_array:
    """Read Matrix Market, Harwell-Boeing, MATLAB or SciPy .npz: plain, packed or in an archive.

    Symmetry is expanded, repeated entries are summed, and each row's columns are sorted.
    """
    from dse.matrices.formats import parse_matrix

    return parse_matrix(path)


def read_matrix_rows(path: PathLike, comm: Any) -> MatrixRows:
    """Give rank r of P the rows from n*r//P up to n*(r+1)//P. Every rank must call this.

    Rank 0 reads the file. A bad file, a complex matrix or a non-finite value raises the same
    InputError on every rank.
    """
    from dse.matrices.distribute import load_rows

    return MatrixRows(*load_rows(path, comm))
