"""A tuned kernel from a file."""

import numpy as np

import dse


def transposing(comm=None):
    p, values = dse.Program("transposing"), np.arange(35 * 9, dtype=np.float32).reshape(35, 9)
    x, y = p.input("x", values), p.buffer("y", values.T.shape, np.float32)
    tile, rows = p.categorical("tile", [4, 32, 64]), p.categorical("rows", [2, 64])
    kernel = dse.CudaSource(
        "transpose.cu",
        "app::transpose",
        template=("float", tile),
        macros={"ROWS": rows},
        shared_bytes=4 * tile * (tile + 1),
    )
    grid = tuple((n + tile - 1) // tile for n in x.shape[::-1])
    p.kernel(
        "transpose", kernel, reads=x, writes=y, args=(*x.shape, 2), grid=grid, block=(tile, rows)
    )
    p.expect(y, 2 * values.T)
    return p
