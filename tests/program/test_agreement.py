"""All ranks must describe one program."""

import numpy as np
import pytest

import dse
from tests.plans import plan_without_mpi
from tests.program.building import nothing, refused


def build(write, ranks=2, values=1.0):
    """Have each rank write its ops, given a program, an input, a buffer and its rank."""

    def program(comm):
        p = dse.Program("test")
        write(p, p.input("x", np.full(4, values)), p.buffer("y", 4), comm.rank)
        return p

    return plan_without_mpi(program, ranks, {})


def test_an_op_on_one_rank_only():
    def write(p, x, y, rank):
        p.kernel("fill", nothing, writes=y)
        if rank == 2:
            p.host("log", nothing)  # a

    with refused("where rank 0 has no more ops, rank 2 has the host log ({a})."):
        build(write, 3)


def test_different_pins():
    def write(p, x, y, rank):
        p.kernel("fill", nothing, writes=y)  # a
        p.pin("fill", stream=rank)

    with refused("rank 1 has the kernel fill ({a}), declared differently."):
        build(write)


@pytest.mark.parametrize("odd_one", [0, 1])
def test_different_edges(odd_one):
    def write(p, x, y, rank):
        p.kernel("fill", nothing, writes=y)  # a
        p.kernel("use", nothing, reads=y if rank == odd_one else x)  # b

    with refused(
        f"fill ({{a}}) must precede use ({{b}}) on rank {odd_one} "
        f"(use reads 'y', which fill writes), but not on rank {1 - odd_one}."
    ):
        build(write)


def test_different_parameters():
    def write(p, x, y, rank):
        p.kernel("fill", nothing, writes=y, args=(p.integer("depth", 1, 4 + rank),))

    with refused("Ranks 0 and 1 disagree on the values of depth."):
        build(write)


@pytest.mark.parametrize(("size", "dtype"), [(3, "float64"), (4, "float32")])
def test_different_messages(size, dtype):
    def write(p, x, y, rank):
        send = p.send(x, 1 - rank)  # a
        receive = p.receive(p.buffer("in", size, dtype), 1 - rank)  # b
        p.wait(send, receive)

    with refused(
        "post_send ({a}) on rank 0 has 4 float64 for rank 1, "
        f"but post_recv ({{b}}) there has {size} {dtype} for rank 0."
    ):
        build(write)


def test_a_receive_from_a_rank_that_does_not_send():
    def write(p, x, y, rank):
        p.wait(*p.exchange(x, y, to=None, source=1 if rank == 0 else None))  # a

    with refused("post_recv ({a}) on rank 0 has 4 float64 for rank 1, but post_send ({a}) there"):
        build(write)


def test_a_peer_outside_the_job():
    def write(p, x, y, rank):
        p.wait(*p.exchange(x, y, to=rank + 1, source=rank - 1 if rank else None))  # a

    with refused("post_send ({a}) on rank 1 names rank 2, but the ranks are 0 to 1."):
        build(write)


def test_different_reductions():
    def write(p, x, y, rank):
        p.wait(p.allreduce(x, y, op=["sum", "max"][rank]))  # a

    with refused("post_allreduce ({a}): rank 0 has 4 float64 (sum), and rank 1 has 4 float64 (max"):
        build(write)


def test_different_roots():
    with refused("post_bcast ({a}): rank 0 has 4 float64 (root 0), and rank 1 has 4 float64 (root"):
        build(lambda p, x, y, rank: p.wait(p.broadcast(x, root=rank)))  # a


def test_a_root_outside_the_job():
    with refused("post_bcast ({a}) has root 2 of 2 ranks."):
        build(lambda p, x, y, rank: p.wait(p.broadcast(x, root=2)))  # a


def test_a_check_on_one_rank_only():
    def write(p, x, y, rank):
        p.kernel("fill", nothing, writes=y)
        if rank == 0:
            p.expect(y, 1.0)  # a

    with refused("rank 0 checks 'y' ({a}) with a reference, but rank 1 does not."):
        build(write)


@pytest.mark.parametrize("checking", [(1,), (0, 1)])
@pytest.mark.parametrize(("root", "size"), [(0, 4), (1, 0)])
def test_a_result_is_checked_only_at_its_root(checking, root, size):
    def write(p, x, y, rank):
        p.wait(p.reduce(x, y, root=root))
        if (rank == root) in checking:
            p.expect(y, 2.0)

    [check] = build(write)[0].draft.expectations
    assert (check.buffer.name, check.buffer.size) == ("y", size)


def test_a_check_of_what_no_root_receives():
    def write(p, x, y, rank):
        p.wait(p.reduce(x, y if rank else x))
        if rank:
            p.expect(y, 2.0)  # a

    with refused("The check at {a} is of 'y', which no op writes."):
        build(write)


def test_costs_are_the_largest_of_any_rank():
    def write(p, x, y, rank):
        p.kernel("fill", nothing, writes=y, flops=[5, 9, 7][rank])

    (op,) = build(write, 3)[0].structure.ops
    assert (op.flops, op.bytes) == (9, None)


def test_digests_tell_the_sizes_of_buffers_and_the_terms_of_transfers():
    def digests(size=4, op="sum"):
        return build(lambda p, x, *_: p.wait(p.allreduce(z := p.input("z", np.ones(size)), z, op)))[
            1
        ]

    def changed(other):
        return [name for name, digest in digests().items() if other[name] != digest]

    assert changed(digests(op="max")) == ["peers, counts or reductions of the transfers"]
    assert changed(digests(size=5)) == ["buffers", "input data"]


def test_digests_tell_data_from_arguments_and_ignore_source_lines():
    def digests(values, argument):
        return build(lambda p, x, y, _: p.kernel("k", nothing, args=(argument,)), 2, values)[1]

    def changed(other):
        return [name for name, digest in digests(1.0, 7).items() if other[name] != digest]

    assert changed(build(lambda p, x, y, _: p.kernel("k", nothing, args=(7,)))[1]) == []
    assert changed(digests(2.0, 7)) == ["input data"]
    assert changed(digests(1.0, 8)) == ["args of k"]


@pytest.mark.parametrize("staging", ["none", "all"])
@pytest.mark.parametrize("lengths", [(0, 4), (4, 0), (1, 4)])
def test_uneven_parts_give_every_rank_the_edges_of_any(lengths, staging):
    def program(comm):
        p, n = dse.Program("test"), lengths[comm.rank]
        y = p.buffer("y", n)

        def cells(start, stop):
            return y.part(f"{start}:{stop}", slice(start, stop))

        p.kernel("low", nothing, writes=cells(0, n // 2))
        p.kernel("high", nothing, writes=cells(n // 2, n))
        p.kernel("use", nothing, reads=cells(0, n))
        p.wait(*p.exchange(cells(0, n), p.buffer("in", n), to=comm.rank, source=comm.rank))
        p.expect(cells(0, n))
        return p

    graph = plan_without_mpi(program, 2, {}, staging)[0].structure.graph(())
    assert set(graph.predecessors("use")) == {"low", "high"}
    assert not graph.has_edge("low", "high")


def test_a_cycle_that_takes_the_edges_of_two_ranks():
    def write(p, x, y, rank):
        for name, cell in zip("abc", [(0, 0, 1), (0, 1, 1)][rank], strict=True):
            p.kernel(name, nothing, writes=y.part(name, slice(cell, cell + 1)))
        p.order("c", "a")  # a

    with refused("the program fixes this order at {a}"):
        build(write)
