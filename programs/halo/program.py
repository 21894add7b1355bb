"""Replace each cell by the mean of itself and its neighbours, on a periodic grid."""

from typing import Any

import numpy as np

import dse
from dse.programs.halo.geometry import HERE, Torus, directions, name_of, opposite
from dse.programs.halo.kernels import BOUNDARY, INTERIOR, PACK, UNPACK
from dse.programs.values import check_range, value_at

MAX_SIZE = 1024


def halo(comm: Any, neighbours: int = 6, size: int = 32) -> dse.Program:
    """One stencil step over 6 or 26 neighbours, on a cube of size^3 cells for each rank."""
    if neighbours not in (6, 26):
        raise dse.InputError(f"neighbours must be 6 or 26, not {neighbours}.")
    check_range("size", size, 1, MAX_SIZE)
    torus = Torus.of(comm.Get_rank(), comm.Get_size())
    ways = {name_of(direction): direction for direction in directions(neighbours)}

    p = dse.Program("halo")
    # Ghosts start as NaN, so one that is read before it is filled spoils the answer.
    grid = p.input("grid", np.pad(value_at(torus.cells(size)), 1, constant_values=np.nan))
    result = p.buffer("next", (size,) * 3)
    owned = grid.part("owned")

    def move(op: str, way: str, source: dse.Buffer, target: dse.Buffer) -> None:
        kernel, side = (PACK, ways[way]) if op == "pack" else (UNPACK, opposite(ways[way]))
        cells = size ** side.count(0)
        p.kernel(
            f"{op}_{way}",
            kernel,
            reads=source,
            writes=target,
            args=(size, *side),
            threads=cells,
            flops=0,
            bytes=16 * cells,
            group=op,
        )

    def update(op: str, kernel: dse.Kernel, source: dse.Buffer, cells: int, threads: int) -> None:
        p.kernel(
            op,
            kernel,
            reads=source,
            writes=result.part(op),
            args=(size, neighbours),
            threads=threads,
            flops=(neighbours + 1) * cells,
            bytes=16 * cells,
        )

    # Ops are named after the way that their message travels: unpack_east fills the west ghosts.
    sends, arrivals = [], []
    for way, direction in ways.items():
        cells = size ** direction.count(0)
        out, into = p.buffer(f"out_{way}", cells), p.buffer(f"in_{way}", cells)
        move("pack", way, owned, out)
        to, source = torus.neighbour(direction), torus.neighbour(opposite(direction))
        send, receive = p.exchange(out, into, to=to, source=source, name=way)
        sends.append(send)
        arrivals.append((way, receive, into))
    inside = max(size - 2, 0) ** 3
    update("interior", INTERIOR, owned, inside, threads=inside)
    for way, receive, into in arrivals:
        p.wait(receive)
        move("unpack", way, into, grid.part(f"{name_of(opposite(ways[way]))} ghosts"))
    update("boundary", BOUNDARY, grid, size**3 - inside, threads=6 * size**2)
    p.wait(*sends)

    # The reference takes every cell from its formula, so it owes nothing to the exchange.
    total = sum(value_at(torus.cells(size, shift)) for shift in (HERE, *ways.values()))
    p.expect(result, total / (neighbours + 1), rtol=1e-12, atol=0)
    return p


vars(halo)["cuda_defaults"] = {"size": 384}  # Too large for a GPU's cache.
