"""Transfers that would hang or spoil memory are refused before anything runs."""

import networkx as nx
import numpy as np
import pytest

import dse
from tests.plans import plan_without_mpi
from tests.program.building import nothing, refused


def build(write, ranks=2, staging="none"):
    """`write` gets a program, its communicator, and a maker of inputs of a given size."""

    def program(comm):
        p, names = dse.Program("test"), iter("abcdefgh")
        write(p, comm, lambda size, dtype=float: p.input(next(names), np.ones(size, dtype)))
        return p

    return plan_without_mpi(program, ranks, {}, staging)[0]


def test_another_order():
    def write(p, comm, new):
        x, y = new(2), new(2)
        if comm.rank:
            p.wait(p.bcast(x), p.allreduce(y, y))  # a
        else:
            p.wait(p.allreduce(y, y), p.bcast(x))  # b

    with refused("rank 0 has the post post_allreduce ({b}), rank 1 has the post post_bcast ({a})"):
        build(write)


def test_two_like_calls_in_another_order():
    def write(p, comm, new):
        buffers = new(2), new(2)
        for i, x in enumerate(buffers[:: -1 if comm.rank else 1]):
            p.wait(p.allreduce(x, x, name=str(i)))  # a

    with refused("({a}) on rank 0 takes 'a', post_allreduce_0 ({a}) on rank 1 takes 'b'."):
        build(write)


def test_the_programs_own_communicator_need_not_be_named():
    plan = build(lambda p, comm, new: p.wait(p.barrier(comm=comm if comm.rank else None)))
    assert not any(op.own_comm for op in plan.structure.ops)


def test_another_size():
    def write(p, comm, new):
        if comm.rank:
            p.wait(p.gather(new(3), None))  # a
        else:
            p.wait(p.gather(new(2), new(4)))  # b

    with refused(
        "post_gather ({b}): rank 0 has 2 float64 for each rank (root 0), and rank 1 has 3 float64 "
        "for each rank (root 0) at {a}."
    ):
        build(write)


def test_another_root():
    def write(p, comm, new):
        if comm.rank:
            p.wait(p.reduce(new(2), None, root=1))  # a
        else:
            p.wait(p.reduce(new(2), new(2)))  # b

    with refused(
        "({b}): rank 0 has 2 float64 (sum, root 0), and rank 1 has 2 float64 (sum, root 1) at {a}"
    ):
        build(write)


def test_a_root_that_thinks_that_it_has_nothing_to_scatter():
    def write(p, comm, new):
        if comm.rank:
            p.wait(p.scatter(None, new(2), root=1))  # a
        else:
            p.wait(p.scatter(new(4), new(2)))  # b

    with refused("(root 0), and rank 1 has 2 float64 for each rank (root 1) at {a}"):
        build(write)


def test_other_counts():
    def write(p, comm, new):
        if comm.rank:
            p.wait(p.alltoallv(new(3), new(3), [1, 2], [1, 2]))  # a
        else:
            p.wait(p.alltoallv(new(3), new(2), [1, 2], [1, 1]))  # b

    with refused("({b}) on rank 0 has 2 float64 for rank 1, but post_alltoallv ({a}) there has 1 "):
        build(write)


def exchange_in_halves(p, comm, new):
    p.wait(*p.exchange(new(1), new(1), to=1, source=1, comm=comm.Split(comm.rank)))


def allreduce_on_twins(p, comm, new):
    twins = comm.Dup(), comm.Dup()
    p.wait(p.barrier(comm=twins[0]), p.allreduce(new(1), new(1), comm=twins[comm.rank]))


MISUSES = {
    "rank 1 has 2 float64 (sum, in place)": lambda p, comm, new: p.wait(
        p.allreduce(x := new(2), x if comm.rank else new(2))
    ),
    "needs 2 runs of 2 in 'b', which has 5": lambda p, _, new: p.wait(p.allgather(new(2), new(5))),
    "needs 2 runs of 1 in 'a', which has 3": lambda p, _, new: p.wait(p.alltoall(new(3), new(3))),
    "needs 2 elements in 'None'": lambda p, _, new: p.wait(p.reduce(new(2), None)),
    "needs a count for each of 2 ranks, but has 1": lambda p, _, new: p.wait(
        p.scatterv(new(2), new(2), [2])
    ),
    "needs runs of [1, 1] in 'b'": lambda p, _, new: p.wait(p.gatherv(new(1), new(3), [1, 1])),
    "has 2 float64 for rank 0, but post_allgatherv": lambda p, _, new: p.wait(
        p.allgatherv(new(2), new(2), [1, 1])
    ),
    "must send each rank as much as it receives": lambda p, _, new: p.wait(
        p.alltoallv(x := new(3), x, [1, 2], [2, 1])
    ),
    "takes a list with a count for each rank": lambda p, _, new: p.gatherv(new(1), new(2), {0: 1}),
    "allgather needs equal types": lambda p, _, new: p.allgather(new(1), new(2, int)),
    "works in place if it is given one buffer twice": lambda p, _, new: p.allgather(
        (x := new(2)).part("own", slice(0, 1)), x
    ),
    "MPI has no sum of [('a', '<f8')]": lambda p, _, new: p.allreduce(
        x := new(1, [("a", "f8")]), x
    ),
    "comm must be a communicator, not 0": lambda p, _, new: p.barrier(comm=0),
    "the ranks of its communicator are 0 to 0": exchange_in_halves,
    "The ranks disagree on a communicator": allreduce_on_twins,
    "has root 1 of 1 ranks": lambda p, comm, new: p.wait(
        p.bcast(new(1), root=1, comm=comm.Split(comm.rank))
    ),
    "wants 2 float64 at offset 3 of rank 1's window": lambda p, _, new: p.wait(
        p.get(new(4), new(2), [(1, 3, 2)])
    ),
    "both put element 0 of rank 0's window": lambda p, _, new: p.wait(p.put(new(1), new(4), 0)),
    "a list of (rank, offset, count)": lambda p, _, new: p.get(new(4), new(2), [1, 0]),
    "The offsets of get must be from 0": lambda p, _, new: p.get(new(4), new(2), [(1, -1, 2)]),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse(message):
    with pytest.raises(dse.ProgramError, match=r"test_pairing.py:\d+") as caught:
        build(MISUSES[message])
    assert message in str(caught.value)


def test_a_window_is_held_until_the_wait():
    def write(p, comm, new):
        request = p.get(table := new(2), new(2), 0)  # a
        p.kernel("change", nothing, updates=table)  # b
        p.wait(request)

    with refused("change ({b}) writes 'a', but the get posted at {a} is still in flight."):
        build(write)


def test_a_get_is_fenced_only_if_its_window_changes():
    def write(p, comm, new):
        fixed, changing = new(2), new(2)
        p.wait(p.get(fixed, new(2), 0, name="fixed"), p.get(changing, new(2), 0, name="changing"))
        p.kernel("change", nothing, updates=changing)

    ops = {op.name: op for op in build(write, staging="collectives").structure.ops}
    assert [ops[f"wait_get_{n}"].transfer_kind.fenced for n in ("fixed", "changing")] == [
        False,
        True,
    ]
    assert [name for name in ops if "to_host" in name] == ["to_host_get_changing"]


def test_a_receive_is_priced_and_staged_by_what_arrives():
    def write(p, comm, new):
        other = 1 - comm.rank
        p.wait(*p.exchange(new(2), new(100), to=other, source={None: 10, other: 90}))

    assert {op.bytes for op in build(write, staging="all").structure.ops} == {16}


def test_a_receive_with_too_little_room_or_no_sender_is_refused():
    def short(p, comm, new):
        p.wait(*p.exchange(new(3), new(2), to=1 - comm.rank, source=1 - comm.rank))  # a

    def unsent(p, comm, new):
        p.wait(*p.exchange(new(3), new(3), to=None, source=1 - comm.rank))  # b

    with refused("post_send ({a}) on rank 0 has 3 float64 for rank 1, but post_recv ({a}) there"):
        build(short)
    with refused("post_recv ({b}) on rank 0 has 3 float64 for rank 1, but post_send ({b}) there"):
        build(unsent)


def test_blocking_sends_around_a_ring_are_refused():
    def write(p, comm, new):
        p.send(new(3), 1 - comm.rank, blocking=True)  # a
        p.receive(new(3), 1 - comm.rank, blocking=True)  # b

    with refused("post_send ({a}) can block for ever: rank 0 waits in it, in a ring"):
        build(write)


@pytest.mark.parametrize("staging", ["none", "all"])
def test_an_edge_that_only_the_root_needs_holds_on_all_ranks(staging):
    def write(p, comm, new):
        x = new(2)
        p.kernel("before", nothing, reads=x)
        p.wait(p.reduce(x, x if comm.rank == 1 else None, "max", 1))
        p.kernel("after", nothing, reads=x)

    assert nx.has_path(build(write, staging=staging).structure.graph(), "wait_reduce", "after")


def test_a_freed_communicator():
    def write(p, comm, new):
        twin = comm.Dup()
        p.wait(p.allreduce(new(2), new(2), comm=twin))  # a
        twin.Free()

    with refused("post_allreduce ({a}) is null on every rank. Do not free it"):
        build(write)


def test_a_call_spelt_as_in_mpi4py_is_pointed_to_ours(p):
    with pytest.raises(AttributeError, match="Did you mean 'alltoallv'"):
        p.Ialltoallv()
