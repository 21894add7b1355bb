"""The communicator that serves a program's set-up when there is no MPI job."""

from pathlib import Path

import numpy as np
import pytest

import dse
from dse.program.ranks.standin import MAX_RANKS, on_ranks
from tests.jobs import run_ranks


def broadcast_in_place(comm):
    array = np.full(2, comm.rank)
    comm.Bcast(array, root=2)
    return array.tolist()


@pytest.mark.parametrize(
    ("call", "results"),
    [
        (lambda comm: (comm.Get_rank(), comm.Get_size()), [(0, 3), (1, 3), (2, 3)]),
        (lambda comm: comm.allgather(comm.rank), [[0, 1, 2]] * 3),
        (lambda comm: comm.gather(comm.rank, root=1), [None, [0, 1, 2], None]),
        (lambda comm: comm.bcast(comm.rank, root=2), [2, 2, 2]),
        (lambda comm: comm.scatter(None if comm.rank else "abc"), ["a", "b", "c"]),
        (lambda comm: comm.alltoall([comm.rank * n for n in range(3)])[2], [0, 2, 4]),
        (lambda comm: comm.allreduce(comm.rank + 1), [6, 6, 6]),
        (lambda comm: comm.reduce(comm.rank, max), [2, None, None]),
        (lambda comm: comm.exscan(comm.rank + 1), [None, 1, 3]),
        (broadcast_in_place, [[2, 2]] * 3),
    ],
)
def test_collectives(call, results):
    assert on_ranks(3, call) == results


def test_ranks_do_not_share_what_they_receive():
    def change(comm):
        shared = comm.bcast([0])
        shared.append(comm.rank)
        comm.Barrier()
        return shared

    assert on_ranks(2, change) == [[0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("work", "error", "message"),
    [
        (lambda comm: 1 / 0 if comm.rank == 1 else comm.barrier(), ZeroDivisionError, "by zero"),
        (lambda comm: comm.rank and comm.barrier(), dse.ProgramError, "that another does not"),
        (lambda comm: comm.bcast() if comm.rank else comm.barrier(), dse.ProgramError, "in bcast"),
        (lambda comm: comm.Spawn("x"), dse.ProgramError, "comm.Spawn, which needs"),
    ],
)
def test_a_failure_is_raised_and_no_rank_hangs(work, error, message):
    with pytest.raises(error, match=message):
        on_ranks(3, work)


@pytest.mark.parametrize("ranks", [0, MAX_RANKS + 1])
def test_the_rank_count_is_limited(ranks):
    with pytest.raises(dse.InputError, match=f"not {ranks}"):
        on_ranks(ranks, print)


def test_waiting_on_different_communicators_is_no_hang():
    with pytest.raises(dse.ProgramError, match="that another does not"):
        on_ranks(2, lambda comm: (comm, comm.Dup())[comm.rank].barrier())


@pytest.mark.mpi
def test_splits_and_grids_are_those_of_mpi():
    run_ranks(4, Path(__file__).with_name("job_communicators.py"))
