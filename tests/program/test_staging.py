"""Staging routes device buffers through pinned memory, with the copies as ops."""

import networkx as nx
import numpy as np
import pytest

from dse.program.planning.plan import finish
from tests.program.building import names, nothing


@pytest.mark.parametrize(
    ("staging", "count"), [("none", 0), ("reductions", 1), ("collectives", 2), ("all", 3)]
)
def test_each_mode_adds_its_own_copies(p, x, y, z, staging, count):
    p.wait(*p.exchange(x, y, to=0, source=0, name="up"), p.allreduce(x, z))
    p.wait(p.broadcast(z))
    copies = [op for op in finish(p, staging).structure.ops if op.staging]
    added = [("allreduce", "allreduce"), ("bcast", "bcast"), ("send_up", "recv_up")][:count]
    assert set(names(copies)) == {
        name for out, into in added for name in (f"to_host_{out}", f"to_device_{into}")
    }
    assert all((op.kind, op.bytes) == ("copy", 32) for op in copies)


def test_copies_lie_between_the_kernels_and_mpi(p, x, y, z):
    p.kernel("pack", nothing, reads=x, writes=y)
    p.wait(*p.exchange(y, z, to=0, source=0))
    p.kernel("unpack", nothing, reads=z, writes=y)
    plan = finish(p, "all")
    graph = plan.structure.graph()
    path = ["pack", "to_host_send", "post_send", "wait_recv", "to_device_recv", "unpack"]
    assert nx.is_path(graph, path)
    # MPI holds only the pinned copy, so the device buffer is free sooner.
    assert not nx.has_path(graph, "wait_send", "unpack")
    transfers = [each for each in plan.statements if each.op.transfer]
    assert all(buffer.host for each in transfers for buffer in each.reads + each.writes)


def test_host_buffers_need_no_copy(p):
    p.wait(p.broadcast(p.input("settings", np.ones(2), host=True)))
    assert names(finish(p, "all").structure.ops) == ["post_bcast", "wait_bcast"]


def test_a_rank_with_no_peer_has_the_copies_but_moves_nothing(p, x, y):
    p.wait(*p.exchange(x, y, to=None, source=None))
    assert [op.bytes for op in finish(p, "all").structure.ops if op.staging] == [0, 0]


def test_copies_follow_their_transfers_sub_program_group_and_alternative(p, x, y, z):
    for way in p.alternatives("way", ["send", "keep"]):
        with p.subprogram("halo"):
            if way == "keep":
                p.copy("keep", x, y)
                continue
            for name, into in (("up", y), ("down", z)):
                p.wait(*p.exchange(x, into, to=0, source=0, name=name))
    structure = finish(p, "all").structure
    copy = next(op for op in structure.ops if op.staging)
    assert (copy.name, copy.group) == ("halo.to_host_send_up", "halo.to_host_send")
    assert names(structure.active_ops({"way": "keep"})) == ["halo.keep"]


def test_a_copy_belongs_to_the_iteration_of_its_transfer(p, x, y):
    for _ in p.iterations(2):
        p.wait(*p.exchange(x, y, to=0, source=0))
    copies = [op for op in finish(p, "all").structure.ops if op.staging]
    assert [op.iteration for op in copies] == [0, 0, 1, 1]
