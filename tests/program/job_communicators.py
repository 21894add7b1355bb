"""The stand-in's communicators answer as MPI's own do."""

import numpy as np

from dse import mpi
from dse.program.ranks.standin import on_ranks


def answers(comm):
    grid = comm.Create_cart([2, 2], periods=[True, False])
    row, twin = grid.Sub([False, True]), grid.Dup()
    half = comm.Split(comm.rank // 3, -comm.rank)
    fewer = comm.Create_cart([3])
    mine, (turned, most) = np.arange(4) * (-1) ** comm.rank, np.zeros((2, 4), int)
    everyone = np.zeros((4, 4), int)
    comm.Alltoall(mine, turned)
    comm.Allgather(turned, everyone)
    comm.Allreduce(mine, most, mpi.api().MAX)
    comm.Allreduce(mpi.api().IN_PLACE, turned)
    return [
        [each.tolist() for each in (turned, most, everyone)],
        comm.Split_type(mpi.api().COMM_TYPE_SHARED, -comm.rank).rank,
        [grid.Shift(axis, step) for axis in (0, 1) for step in (1, -1, 3)],
        (twin.Get_topo(), grid.Get_coords(2), grid.Get_cart_rank([-1, 1]), grid.Get_dim()),
        (row.rank, row.dims, row.periods, row.allgather(comm.rank)),
        (half.rank, half.size, half.allreduce(comm.rank, mpi.api().MAX)),
        fewer == mpi.api().COMM_NULL or fewer.coords,
    ]


world = mpi.api().COMM_WORLD
real = world.allgather(answers(world))
assert on_ranks(4, answers) == real, real
