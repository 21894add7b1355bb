"""The kernels of SpMV, for the GPU and for the CPU. None allocates while it runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.compiled import compiled, kernel

SOURCE = Path(__file__).with_name("kernels.cu").read_text()


@kernel
def gather(x: Any, index: Any, out: Any, count: int) -> None:
    for i in range(count):
        out[i] = x[np.uint32(index[i])]  # An unsigned index needs no test for wrapping round.


@kernel
def add(a: Any, b: Any, total: Any, count: int) -> None:
    for i in range(count):
        total[i] = a[i] + b[i]


@compiled
def _csr(starts: Any, columns: Any, values: Any, x: Any, y: Any, rows: int) -> None:
    for row in range(rows):
        total = 0.0
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[k] * x[np.uint32(columns[k])]
        y[row] = total


def _cusparse(
    starts: Any, columns: Any, values: Any, x: Any, y: Any, rows: int
) -> Callable[[], object]:
    from dse.programs.spmv.cusparse import prepare_product

    return prepare_product(starts, columns, values, x, y)


# A CPU has no warps and no cuSPARSE, so there the three are the same loop.
PRODUCTS = {
    "thread": dse.Kernel(_csr, dse.CudaSource(SOURCE, "csr_thread")),
    "warp": dse.Kernel(_csr, dse.CudaSource(SOURCE, "csr_warp", lanes=32)),
    "cuSPARSE": dse.Kernel(_csr, dse.Prepared(_cusparse)),
}
