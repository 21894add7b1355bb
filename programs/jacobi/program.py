"""Replace each cell by the mean of its four neighbours. Each rank owns a slab of rows.

The grid does not wrap round: the ghost cells on its rim keep their values, since a receive from
PROC_NULL leaves its buffer alone. Iterations take turns in two grids.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import dse
from dse.programs.jacobi.kernels import BLOCK, add_rows, relax
from dse.programs.values import check_range, value_at

UNROLLS = (1, 2, 4)


def jacobi(comm: Any, size: int = 1024) -> dse.Program:
    """Jacobi iterations for Laplace's equation, on size^2 cells for each rank."""
    check_range("size", size, 3, 32768)
    line = comm.Create_cart([comm.size], periods=[False])
    above, below = line.Shift(0, 1)
    start, *later = _serial_grids(line.rank, line.size, size)

    p = dse.Program("jacobi")
    grids = p.inputs(even=start, odd=start.copy())
    changes, local, residuals = p.buffers(
        changes=(UNROLLS[-1], size), local=UNROLLS[-1], residuals=UNROLLS[-1]
    )

    def rows(buffer: dse.Buffer, first: int, end: int) -> dse.Buffer:
        return buffer.part(f"{first}:{end}", slice(first, end))

    def sweep(name: str, i: int, first: int, end: int, group: str | None = None) -> None:
        count = end - first
        p.kernel(
            name,
            relax,
            reads=rows(grids[i % 2], first - 1, end + 1),
            writes=(
                rows(grids[1 - i % 2], first, end),
                changes.part(f"{i}, {name}", np.s_[i : i + 1, first - 1 : end - 1]),
            ),
            args=(count, size),
            threads=count * BLOCK,
            flops=7 * count * size,
            bytes=16 * count * size,
            group=group,
        )

    def exchange(way: str, grid: dse.Buffer, edge: int, ghost: int, to: int, source: int) -> Any:
        out, into = rows(grid, edge, edge + 1), rows(grid, ghost, ghost + 1)
        return p.exchange(out, into, to=to, source=source, name=way, comm=line)

    def reduce(first: int, end: int) -> None:
        terms, mine, total = (rows(each, first, end) for each in (changes, local, residuals))
        p.kernel(
            "add_rows",
            add_rows,
            reads=terms,
            writes=mine,
            args=terms.shape,
            threads=mine.size * BLOCK,
            flops=terms.size,
            bytes=terms.nbytes,
        )
        p.wait(p.allreduce(mine, total))

    for count in p.alternatives("unroll", UNROLLS):
        for way in p.alternatives("the sweep", ["whole", "split"]):
            for when in p.alternatives("the allreduce", ["in each iteration", "at the end"]):
                for i in p.iterations(count):
                    if way == "whole":
                        sweep("sweep", i, 1, size + 1)
                    else:
                        sweep("interior", i, 2, size)
                        sweep("top", i, 1, 2, group="edge")
                        sweep("bottom", i, size, size + 1, group="edge")
                    new = grids[1 - i % 2]
                    up = exchange("up", new, 1, size + 1, above, below)
                    down = exchange("down", new, size, 0, below, above)
                    p.wait(*up, *down)
                    if when == "in each iteration":
                        reduce(i, i + 1)
                if when == "at the end":
                    reduce(0, count)
        p.expect(grids[count % 2], later[count - 1], rtol=1e-12, atol=0)
        steps = zip([start, *later], later[:count], strict=False)
        squares = [((new - old)[1:-1] ** 2).sum() for old, new in steps]
        p.expect(rows(residuals, 0, count), comm.allreduce(np.array(squares)), rtol=1e-9, atol=0)
    p.priority("edge")

    made = {"the sweep": "split", "the allreduce": "at the end", "priority of edge": "high"}
    p.baseline(_expert(UNROLLS[-1]), {"unroll": UNROLLS[-1], **made})
    return p


vars(jacobi)["cuda_defaults"] = {"size": 4096}  # Too large for a GPU's cache.


def _expert(count: int) -> Iterator[Any]:
    """The edges overtake the interior on a stream of high priority, and travel while it runs."""
    for i in range(count):
        yield from [(f"interior@{i}", 0), (f"top@{i}", 1), (f"bottom@{i}", 1)]
        for call in ("post_recv", "post_send", "wait_recv", "wait_send"):
            yield from [f"{call}_up@{i}", f"{call}_down@{i}"]
    yield from [("add_rows", 0), "post_allreduce", "wait_allreduce"]


def _serial_grids(rank: int, ranks: int, size: int) -> Iterator[Any]:
    """A rank's slab and ghosts after 0, 1, 2 and more iterations, worked out with no messages."""
    # An error from a cut in the whole grid moves one row an iteration, so the cuts lie far enough.
    first = max(rank * size - UNROLLS[-1], 0)
    end = min((rank + 1) * size + UNROLLS[-1], ranks * size) + 2
    u = value_at(np.arange(first * (size + 2), end * (size + 2))).reshape(-1, size + 2)
    for _ in range(UNROLLS[-1] + 1):
        yield u[rank * size - first :][: size + 2].copy()
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
