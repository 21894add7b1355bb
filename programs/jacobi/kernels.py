"""The kernels of `jacobi`. On a GPU, each gives a row to a block of threads."""

from typing import Any

from dse.programs.compiled import kernel

BLOCK = 256


@kernel
def relax(old: Any, new: Any, changes: Any, rows: int, size: int) -> None:
    for y in range(rows):
        squares = 0.0
        for x in range(size):
            mean = (old[y, x + 1] + old[y + 2, x + 1] + old[y + 1, x] + old[y + 1, x + 2]) / 4
            new[y, x + 1] = mean
            squares += (mean - old[y + 1, x + 1]) ** 2
        changes[0, y] = squares


@kernel
def add_rows(terms: Any, sums: Any, rows: int, size: int) -> None:
    for y in range(rows):
        sums[y] = terms[y].sum()
