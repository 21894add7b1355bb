"""Two ways to give rank 0's parameters to every rank."""

from typing import Any

import numpy as np

import dse

# Every rank writes every hop of the ring, at four ops each.
MAX_RING = 64


def share(p: dse.Program, comm: Any, name: str, values: Any) -> dse.Buffer:
    """A host buffer that holds rank 0's values once the ops added here have run."""
    rank, ranks = comm.Get_rank(), comm.Get_size()
    shared = p.input(name, values if rank == 0 else np.full_like(values, np.nan), host=True)
    for way in p.alternatives("broadcast", ["MPI", "ring"] if ranks <= MAX_RING else ["MPI"]):
        if way == "MPI":
            p.wait(p.broadcast(shared))
        else:
            _ring(p, rank, ranks, shared)
    return shared


def _ring(p: dse.Program, rank: int, ranks: int, shared: dse.Buffer) -> None:
    stops = [shared]
    for hop in range(1, ranks):
        stops.append(p.buffer(f"{shared.name} on rank {hop}", shared.shape, host=True))
        to = hop if rank == hop - 1 else None
        source = hop - 1 if rank == hop else None
        p.wait(*p.exchange(stops[-2], stops[-1], to=to, source=source, name=f"hop_{hop}"))

    def keep(*arrays: Any) -> None:
        np.copyto(arrays[-1], arrays[rank])

    p.host("leave_ring", keep, reads=stops, writes=shared, flops=0, bytes=2 * shared.nbytes)
