"""Give every rank its rows: from the cache where it can see that, and else from rank 0."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from dse.errors import DseError, InputError
from dse.files import PathLike
from dse.matrices import cache
from dse.matrices.formats import parse_matrix

ENTRIES_PER_SCATTER = 1 << 24  # Many MPI libraries cannot send 2 GiB at once.

T = TypeVar("T")
_Failure = tuple[type[DseError], str] | None


def load_rows(path: PathLike, comm: Any) -> tuple[csr_array, tuple[int, int], int]:
    """This rank's rows, the whole matrix's shape, and the number of the first row."""
    rank, ranks = comm.Get_rank(), comm.Get_size()
    loader = _Loader(path)
    shape, entry = _on_rank_0(comm, loader.locate)
    bounds = [shape[0] * r // ranks for r in range(ranks + 1)]
    rows = cache.map_rows(entry, bounds[rank], bounds[rank + 1]) if entry else None
    lacking = comm.allgather(rows is None)
    if any(lacking):
        rounds = _on_rank_0(comm, lambda: 1 + loader.whole().nnz // ENTRIES_PER_SCATTER)
        parts = []
        for part in range(rounds):
            slices = None
            if rank == 0:
                slices = [
                    _slice(loader.whole(), bounds[r], bounds[r + 1], part, rounds)
                    if lacks
                    else None
                    for r, lacks in enumerate(lacking)
                ]
            parts.append(comm.scatter(slices, root=0))
        if rows is None:
            values, indices, pointers = map(np.concatenate, zip(*parts, strict=True))
            rows = csr_array(
                (values, indices, pointers - pointers[0]), (len(pointers) - 1, shape[1])
            )
    return rows, shape, bounds[rank]


def _slice(matrix: csr_array, first: int, end: int, part: int, parts: int) -> list[Any]:
    start, stop = matrix.indptr[first], matrix.indptr[end]
    arrays = (matrix.data[start:stop], matrix.indices[start:stop], matrix.indptr[first : end + 1])
    return [a[len(a) * part // parts : len(a) * (part + 1) // parts] for a in arrays]


def _on_rank_0(comm: Any, work: Callable[[], T]) -> T:
    """Share the result or the failure, so that no rank is left waiting."""
    result = cause = None
    failure: _Failure = None
    if comm.Get_rank() == 0:
        try:
            result = work()
        except InputError as error:
            failure = InputError, str(error)
        except Exception as error:
            failure, cause = (DseError, f"Rank 0 failed to load the matrix: {error!r}"), error
    shared: tuple[T, _Failure] = comm.bcast((result, failure), root=0)
    if shared[1]:
        kind, message = shared[1]
        raise kind(message) from cause
    return shared[0]


class _Loader:
    """Rank 0's part. Only matrices that can be explored enter the cache."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        self._source: cache.Source | None = None
        self._entry: cache.Entry | None = None
        self._matrix: csr_array | None = None

    def locate(self) -> tuple[tuple[int, int], cache.Entry | None]:
        self._source = cache.identify(self._path)
        self._entry = cache.find(self._source.digest) if self._source else None
        return self._entry.shape if self._entry else self.whole().shape, self._entry

    def whole(self) -> csr_array:
        if self._matrix is None and self._entry:
            self._matrix = cache.map_rows(self._entry, 0, self._entry.shape[0])
        if self._matrix is None:
            self._matrix = parse_matrix(self._path)
            _check_explorable(self._matrix, self._path)
            self._entry = cache.store(self._source, self._matrix) if self._source else None
        return self._matrix


def _check_explorable(matrix: csr_array, path: PathLike) -> None:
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
