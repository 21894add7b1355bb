"""Read a matrix on rank 0, and give every rank its rows."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dse.errors import DseError, InputError
from dse.files import PathLike
from dse.matrices.formats import parse_matrix

ENTRIES_PER_SCATTER = 1 << 24  # Many MPI libraries cannot send 2 GiB at once.


def load_rows(path: PathLike, comm: Any) -> tuple[csr_array, tuple[int, int], int]:
    """This rank's rows, the whole matrix's shape, and the number of the first row."""
    rank, ranks = comm.Get_rank(), comm.Get_size()
    matrix = None
    outcome: Any = None
    if rank == 0:
        # A failure is shared too, so that no rank is left waiting.
        try:
            matrix = _explorable(parse_matrix(path), path)
            outcome = matrix.shape, 1 + matrix.nnz // ENTRIES_PER_SCATTER
        except InputError as error:
            outcome = error
        except Exception as error:
            outcome = DseError(f"Rank 0 failed to load the matrix: {error!r}")
    outcome = comm.bcast(outcome, root=0)
    if isinstance(outcome, DseError):
        raise outcome
    shape, rounds = outcome
    bounds = [shape[0] * each // ranks for each in range(ranks + 1)]
    parts = []
    for part in range(rounds):
        slices = None
        if matrix is not None:
            slices = [_slice(matrix, first, end, part, rounds) for first, end in pairwise(bounds)]
        parts.append(comm.scatter(slices, root=0))
    values, indices, pointers = map(np.concatenate, zip(*parts, strict=True))
    rows = csr_array((values, indices, pointers - pointers[0]), (len(pointers) - 1, shape[1]))
    return rows, shape, bounds[rank]


def _slice(matrix: csr_array, first: int, end: int, part: int, parts: int) -> list[Any]:
    start, stop = matrix.indptr[first], matrix.indptr[end]
    arrays = (matrix.data[start:stop], matrix.indices[start:stop], matrix.indptr[first : end + 1])
    return [np.array_split(array, parts)[part] for array in arrays]


def _explorable(matrix: csr_array, path: PathLike) -> csr_array:
    if matrix.dtype.kind == "c":
        raise InputError(f"{path} is a complex matrix, and only real ones can be explored.")
    finite = np.isfinite(matrix.data)
    if not finite.all():
        place = int(np.argmin(finite))
        row = np.searchsorted(matrix.indptr, place, side="right")
        raise InputError(
            f"{path} holds non-finite values, such as {matrix.data[place]} at row {row}, column "
            f"{matrix.indices[place] + 1}, so a schedule's answer could not be checked."
        )
    return matrix
