"""Both dot products share one allreduce, which overlaps with the iteration's SpMV."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dse
from dse.programs.cg.kernels import add_dots, advance, clear_dots, next_scalars, turn
from dse.programs.spmv import Partition, matrix_rows, multiply, partition, serial_product
from dse.programs.values import value_at

_DOT_THREADS = 2**16  # Each warp ends with two atomic additions, so more would only queue.
_VECTORS = "xrwpsz"


class State(NamedTuple):
    """What an iteration changes. To begin a solve, make gamma infinite and p, s and z zero."""

    x: dse.Buffer  # The solution so far
    r: dse.Buffer  # b - A x
    w: dse.Buffer  # A r
    p: dse.Buffer  # The search direction
    s: dse.Buffer  # A p
    z: dse.Buffer  # A s
    scalars: dse.Buffer  # alpha, beta and gamma = (r, r) of the iteration before


def cg(
    comm: Any,
    matrix: Path | None = None,
    rows: int = 30_000,
    per_row: int = 10,
    half_width: int | None = None,
    seed: int = 0,
    tune: bool = False,
) -> dse.Program:
    """One iteration of pipelined conjugate gradients, on a square matrix file or a band matrix."""
    mine = matrix_rows(comm, matrix, rows, per_row, half_width, seed)
    height, width = comm.allreduce(mine.shape[0]), mine.shape[1]
    if height != width or not height:
        raise dse.InputError(
            f"cg needs a square matrix of at least one row, but {matrix} is {height} by {width}."
        )
    part = partition(comm, mine)

    # An iteration does the same work on any state, so the state is made up. With entries from
    # 0.5 to 1.5, these scalars keep alpha's denominator well away from zero.
    positions = np.arange(part.columns.start, part.columns.stop)
    before = {name: _made_up(name, positions) for name in _VECTORS}
    before["scalars"] = np.array([4.0, 0.0, 4.0 * width])
    p = dse.Program("cg")
    state = State(*p.inputs(**before))
    iterate(p, part, state, tune)

    q, rounding = serial_product(mine, _made_up("w", mine.indices))
    for buffer, reference in zip(state, _serial_iteration(comm, q, **before), strict=True):
        inherited = 10 * rounding if buffer in (state.z, state.w) else 0
        p.expect(buffer, reference, rtol=1e-10, atol=1e-10 + inherited)
    return p


vars(cg)["cuda_defaults"] = {"rows": 10_000_000}  # Too large for a GPU's cache.


def iterate(p: dse.Program, part: Partition, state: State, tune: bool = False) -> None:
    """Add the ops of one iteration to a program."""
    count, scalars = state.x.size, state.scalars
    own_dots, dots, q = p.buffers(own_dots=2, dots=2, q=count)

    def update(group: str, kernel: dse.Kernel, name: str, source: dse.Buffer, *args: float) -> None:
        p.kernel(
            f"{group}_{name}",
            kernel,
            reads=(scalars, source),
            updates=getattr(state, name),
            args=(count, *args),
            flops=2 * count,
            bytes=24 * count,
            group=group,
        )

    p.kernel("clear_dots", clear_dots, writes=own_dots, flops=0, bytes=16)
    p.kernel(
        "add_dots",
        add_dots,
        reads=(state.r, state.w),
        updates=own_dots,
        args=(count,),
        threads=min(count, _DOT_THREADS),
        flops=4 * count,
        bytes=16 * count,
    )
    reduction = p.allreduce(own_dots, dots)
    with p.subprogram("spmv"):
        multiply(p, part, state.w, q, tune)
    p.wait(reduction)
    p.kernel("next_scalars", next_scalars, reads=dots, updates=scalars, flops=5, bytes=56)
    for name, source in (("z", q), ("s", state.w), ("p", state.r)):
        update("turn", turn, name, source)
    for name, source, sign in (("x", state.p, 1.0), ("r", state.s, -1.0), ("w", state.z, -1.0)):
        update("advance", advance, name, source, sign)


def _made_up(vector: str, positions: Any) -> Any:
    return value_at((positions.astype(np.int64) + 1) * (2 * _VECTORS.index(vector) + 1))


def _serial_iteration(comm: Any, q: Any, scalars: Any, **vectors: Any) -> tuple[Any, ...]:
    x, r, w, p, s, z = (vectors[name] for name in _VECTORS)
    gamma, delta = comm.allreduce(np.sum(r * r)), comm.allreduce(np.sum(w * r))
    beta = gamma / scalars[2]
    alpha = gamma / (delta - beta * gamma / scalars[0])
    p, s, z = r + beta * p, w + beta * s, q + beta * z
    return x + alpha * p, r - alpha * s, w - alpha * z, p, s, z, np.array([alpha, beta, gamma])
