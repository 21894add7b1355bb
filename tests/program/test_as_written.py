"""A program's own device syncs and blocking calls, and polling."""

import random
from itertools import product

import networkx as nx
import numpy as np
import pytest

import dse
from dse.core.structure import DELETED, KEPT, POLLING
from dse.program.planning.plan import finish
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.instructions import lower
from tests.program.building import nothing, refused


def step():
    p = dse.Program("step")
    out, into, bulk = p.buffers(out=4, into=4, bulk=4)
    p.kernel("pack", nothing, writes=out)
    p.synchronize()
    p.exchange(out, into, to=0, source=0, blocking=True)
    p.kernel("bulk", nothing, writes=bulk)
    p.kernel("unpack", nothing, reads=into, updates=bulk)
    p.synchronize()
    return p


def calls(program, decisions=None, order=(), staging="none"):
    structure = finish(program, staging).structure
    schedule = arrange(GeneratedSpace(structure, 2), decisions, order)
    assert not violations(structure, schedule)
    return [
        each.op.blocking if each.kind == "blocking" else f"{each.kind} {each.name}".strip()
        for each in lower(structure, schedule)
    ]


def test_as_written_has_just_the_calls_that_the_application_makes():
    assert calls(step()) == [
        *("launch pack", "synchronize sync", "Sendrecv"),
        *("launch bulk", "launch unpack", "synchronize sync_2"),
    ]


def test_a_deleted_sync_leaves_the_waits_that_the_data_needs():
    assert calls(step(), {"sync": DELETED})[:4] == [
        "launch pack",
        "record",
        "host_wait",
        "Sendrecv",
    ]


def test_an_op_between_its_posts_and_waits_makes_a_blocking_call_non_blocking():
    assert calls(step(), order=["pack", "sync", "post_send", "post_recv", "bulk"])[2:7] == [
        *("start post_send", "start post_recv", "launch bulk"),
        *("complete post_send", "complete post_recv"),
    ]


def test_a_wait_that_only_the_receive_needs_comes_before_the_sendrecv():
    p = dse.Program("step")
    out, into = p.inputs(out=np.zeros(4), into=np.zeros(4))
    p.kernel("use", nothing, reads=into, writes=p.buffer("result", 4))
    p.exchange(out, into, to=0, source=0, blocking=True)
    assert calls(p) == ["launch use", "record", "host_wait", "Sendrecv"]


def test_each_kind_of_transfer_makes_its_own_blocking_call():
    p = dse.Program("step")
    out, (a, b, c) = p.input("out", np.zeros(4)), p.buffers(a=4, b=4, c=4)
    request = p.receive(a, 0, name="a")
    p.send(out, 0, name="a", blocking=True)
    p.wait(request)
    p.receive(b, None, name="b", blocking=True)
    p.send(out, None, name="b", blocking=True)
    p.reduce_scatter(out, c, blocking=True)
    p.barrier(blocking=True)
    assert calls(p) == [
        *("start post_recv_a", "Send", "complete post_recv_a"),
        *("Recv", "Send", "Reduce_scatter_block", "Barrier"),
    ]


def test_staging_copies_leave_blocking_calls_whole():
    p = dse.Program("step")
    out, into = p.inputs(out=np.zeros(4), into=np.zeros(4))
    p.receive(into, None, blocking=True)
    p.send(out, None, blocking=True)
    assert calls(p, staging="all")[:6] == [
        *("copy to_host_send", "record", "host_wait"),
        *("Recv", "Send", "copy to_device_recv"),
    ]


def test_the_host_polls_only_while_a_transfer_is_in_flight():
    p = dse.Program("step")
    out, into, bulk = p.buffers(out=4, into=4, bulk=4)
    p.allow_polling()
    p.kernel("pack", nothing, writes=out)
    requests = p.exchange(out, into, to=0, source=0)
    p.kernel("bulk", nothing, writes=bulk)
    p.synchronize()
    p.wait(*requests)
    assert "poll" not in calls(p)
    polled = calls(p, {POLLING: "on"})
    assert polled[1:3] == ["record", "host_wait"]
    assert polled[5:9] == ["launch bulk", "record", "poll", "synchronize sync"]


def test_the_syncs_of_one_line_are_one_decision():
    p = dse.Program("step")
    x = p.input("x", np.zeros(4))
    for _ in p.iterations(2):
        for name in "ab":
            p.kernel(name, nothing, updates=x)
            p.synchronize()
        p.synchronize(at="solver.cpp:12")
    structure = finish(p).structure
    assert structure.sync_decisions == ("sync", "sync_3")
    left = structure.active_ops({"sync": DELETED, "sync_3": KEPT})
    assert [(op.name, op.source) for op in left if op.kind == "sync"] == [
        ("sync_3@0", "solver.cpp:12"),
        ("sync_3@1", "solver.cpp:12"),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_no_op_passes_a_kept_sync_and_a_deleted_one_orders_nothing(seed):
    def program(with_syncs):
        rng, p = random.Random(seed), dse.Program("random")
        buffers = [p.input(name, np.zeros(1)) for name in "abcd"]

        def some(prefix, count):
            for number in range(count):
                line = rng.randrange(7)
                if line > 2:
                    read, written = rng.sample(buffers, 2)
                    p.kernel(f"{prefix}{number}", nothing, reads=read, updates=written)
                elif with_syncs:
                    p.synchronize(at=f"step.cpp:{line}")

        p.kernel("first", nothing, updates=buffers[0])
        some("before", 4)
        for _ in p.alternatives("way", "xy"):
            some("rival", 3)
        some("after", 4)
        return finish(p).structure

    structure, plain = program(True), program(False)
    names = structure.sync_decisions
    for way, *values in product("xy", *[(KEPT, DELETED)] * len(names)):
        choices = dict(zip(names, values, strict=True), way=way)
        graph, written = structure.graph(choices), structure.active_ops(choices)
        for place, op in enumerate(written):
            if op.kind == "sync":
                assert nx.ancestors(graph, op.name) == {each.name for each in written[:place]}
                assert len(nx.descendants(graph, op.name)) == len(written) - place - 1
        assert structure.active_edges(structure.unsynced(choices)) == plain.active_edges(choices)


def test_edges_grow_in_step_with_the_syncs():
    p = dse.Program("long")
    x = p.input("x", np.zeros(4))
    for line in range(40):
        p.kernel(f"k{line}", nothing, updates=x)
        p.synchronize(at=f"step.cpp:{line}")
    structure = finish(p).structure
    assert len(structure.edges) < 3 * 40
    assert len(structure.covering()) == 1


def test_mistakes_are_refused_at_their_line():
    p = dse.Program("step")
    out, into = p.inputs(out=np.zeros(4), into=np.zeros(4))
    with refused("{a}: A blocking send has one peer, not 2."):
        p.send(out, {0: 2, 1: 2}, blocking=True)  # a
    with refused("{b}: MPI has no blocking get."):
        p.get(out, into, 0, blocking=True)  # b
    with refused("{c}: There is no keyword named 'block'. Did you mean 'blocking'?"):
        p.allreduce(out, into, block=True)  # c
    with refused("{d}: post_allreduce ({d}) is blocking, so it needs no wait."):
        p.wait(p.allreduce(out, into, blocking=True))  # d


def test_polling_needs_a_transfer():
    p = dse.Program("alone")
    p.kernel("k", nothing, writes=p.buffer("x", 1))
    p.allow_polling()
    with refused("alone allows polling, but has no transfer to poll for."):
        finish(p)
