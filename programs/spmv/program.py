"""y = A x in eight ops: the local product overlaps with the exchange of the halo."""

from pathlib import Path
from typing import Any

import numpy as np

import dse
from dse.programs.spmv.kernels import PRODUCTS, add, gather
from dse.programs.spmv.partition import Partition, matrix_rows, partition
from dse.programs.values import value_at


def spmv(
    comm: Any,
    matrix: Path | None = None,
    rows: int = 150_000,
    per_row: int = 10,
    half_width: int | None = None,
    seed: int = 0,
    tune: bool = False,
) -> dse.Program:
    """Multiply a Matrix Market file, or a band matrix of half-width rows/ranks, by a vector."""
    mine = matrix_rows(comm, matrix, rows, per_row, half_width, seed)
    part = partition(comm, mine)

    p = dse.Program("spmv")
    x = p.input("x", value_at(np.arange(part.columns.start, part.columns.stop)))
    y = p.buffer("y", mine.shape[0])
    multiply(p, part, x, y, tune=tune)

    reference, rounding = serial_product(mine, value_at(mine.indices))
    p.expect(y, reference, rtol=1e-10, atol=rounding)
    return p


vars(spmv)["cuda_defaults"] = {"rows": 10_000_000}  # Too large for a GPU's cache.


def multiply(
    p: dse.Program, part: Partition, x: dse.Buffer, y: dse.Buffer, tune: bool = False
) -> None:
    """Add the ops of y = A x to a program."""
    index = p.input("send_index", part.send_index)
    out, halo, yl, yr = p.buffers(out=index.size, halo=part.remote.shape[1], yl=y.size, yr=y.size)
    block = p.integer("block size", 32, 1024, default=256, log=True) if tune else 256

    def product(name: str, matrix: Any, vector: dse.Buffer, result: dse.Buffer) -> None:
        arrays = [
            p.input(f"{name}_starts", matrix.indptr.astype(np.int32, copy=False)),
            p.input(f"{name}_columns", matrix.indices.astype(np.int32, copy=False)),
            p.input(f"{name}_values", matrix.data),
        ]
        p.kernel(
            f"y_{name}",
            PRODUCTS if tune else PRODUCTS["thread"],
            reads=(*arrays, vector),
            writes=result,
            args=(y.size,),
            block=block,
            flops=2 * matrix.nnz,
            bytes=sum(buffer.nbytes for buffer in (*arrays, vector, result)),
        )

    p.kernel(
        "pack", gather, reads=(x, index), writes=out, args=(out.size,), flops=0, bytes=20 * out.size
    )
    send, receive = p.exchange(out, halo, to=part.to, source=part.source)
    product("local", part.local, x, yl)
    p.wait(receive)
    product("remote", part.remote, halo, yr)
    p.kernel(
        "y_sum", add, reads=(yl, yr), writes=y, args=(y.size,), flops=y.size, bytes=24 * y.size
    )
    p.wait(send)


def serial_product(rows: Any, factors: Any) -> tuple[Any, float]:
    """The rows' sums of each entry times its factor, and the rounding error to allow in them.

    With factors from x's formula, this owes nothing to the partition or the exchange.
    """
    count = rows.shape[0]
    row_of = np.repeat(np.arange(count), np.diff(rows.indptr))
    terms = rows.data * factors
    # Rounding grows with the terms and not with their sum, which may cancel.
    rounding = 1e-13 * np.bincount(row_of, np.abs(terms), count).max(initial=0)
    return np.bincount(row_of, terms, count), float(rounding)
