"""The DAG follows from reads, writes, messages and constraints, and each edge says why."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.program.planning.plan import finish
from tests.program.building import nothing, reasons


def test_each_kind_of_conflict_has_its_reason(p, x, y, z):
    p.kernel("make", nothing, reads=x, writes=y)
    p.kernel("use", nothing, reads=(x, y), writes=z)
    p.kernel("reuse", nothing, writes=y)
    assert reasons(p) == {
        ("make", "use"): "use reads 'y', which make writes",
        ("use", "reuse"): "reuse overwrites 'y', which use reads",
        ("make", "reuse"): "make and reuse both write 'y'",
    }


def test_a_reason_names_the_smaller_of_two_parts(p, x, y, z):
    p.kernel("make", nothing, reads=x, writes=y)
    p.kernel("use", nothing, reads=y.part("edge", slice(1)), writes=z)
    assert reasons(p) == {("make", "use"): "use reads 'y[edge]', which make writes"}


def test_a_wait_follows_both_posts_of_its_own_message(p, x, y, z):
    east = p.exchange(x, y, to=0, source=0, name="east")
    p.wait(*p.exchange(x, z, to=0, source=0, name="west"), *east)
    edges = reasons(p)
    assert set(edges) == {
        (f"post_{first}_{way}", f"wait_{second}_{way}")
        for first, second, way in product(("send", "recv"), ("send", "recv"), ("east", "west"))
    }
    assert edges["post_send_east", "wait_send_east"] == "wait_send_east completes post_send_east"
    assert "can block until the peer reaches" in edges["post_send_east", "wait_recv_east"]


def test_a_send_may_be_read_in_flight_but_is_overwritten_only_after_its_wait(p, x, y):
    requests = p.exchange(x, y, to=0, source=0)
    p.kernel("look", nothing, reads=x)
    p.wait(*requests)
    p.kernel("overwrite", nothing, writes=x)
    edges = set(reasons(p))
    assert {edge for edge in edges if "look" in edge} == {("look", "overwrite")}
    assert ("wait_send", "overwrite") in edges


@pytest.mark.parametrize(
    ("first", "second", "ordered"),
    [
        (("top", slice(2)), ("bottom", slice(2, 4)), False),
        (("top", slice(3)), ("bottom", slice(-2, None)), True),
        (("left", np.s_[:, :2]), ("right", np.s_[:, 2:]), False),
        (("left", np.s_[:, :2]), ("top", slice(1)), True),
        (("red",), ("black",), False),
        (("red",), ("red",), True),
    ],
)
def test_parts_are_ordered_where_they_overlap(p, first, second, ordered):
    grid = p.buffer("grid", (4, 4))
    p.kernel("first", nothing, writes=grid.part(*first))
    p.kernel("second", nothing, writes=grid.part(*second))
    p.kernel("whole", nothing, reads=grid)
    graph = finish(p).structure.graph()
    assert graph.has_edge("first", "second") == ordered
    assert nx.ancestors(graph, "whole") == {"first", "second"}


def test_order_chains_its_ops(p):
    for name in "abc":
        p.host(name, nothing)
    p.order("c", "a", "b")
    assert reasons(p) == dict.fromkeys([("c", "a"), ("a", "b")], "the program fixes this order")


def test_order_holds_across_an_op_that_an_alternative_lacks(p):
    p.host("a", nothing)
    for logged in p.alternatives("logged", [True, False]):
        if logged:
            p.host("log", nothing)
    p.host("b", nothing)
    p.order("a", "log", "b")
    assert set(reasons(p, {"logged": False})) == {("a", "b")}


def test_order_inside_an_alternative_holds_only_there(p):
    p.host("a", nothing)
    p.host("b", nothing)
    for way in p.alternatives("way", ["ab", "ba"]):
        p.host("c", nothing)
        p.order(*way)
    assert set(reasons(p, {"way": "ab"})) == {("a", "b")}
    assert set(reasons(p, {"way": "ba"})) == {("b", "a")}


ACCESSES = st.lists(
    st.tuples(st.sampled_from("uv"), st.integers(0, 2), st.integers(1, 3)), max_size=2
)
OPS = st.lists(st.tuples(st.sampled_from([None, *product("AB", (0, 1))]), ACCESSES, ACCESSES))


@settings(max_examples=60)
@given(OPS)
def test_the_dag_orders_exactly_what_comparing_every_pair_would(ops):
    p = dse.Program("random")
    buffers = {name: p.input(name, np.ones(3)) for name in "uv"}

    def parts(accesses):
        return [
            buffers[name] if (a, n) == (0, 3) else buffers[name].part(f"{a}+{n}", slice(a, a + n))
            for name, a, n in accesses
        ]

    def cells(accesses):
        return {(name, cell) for name, a, n in accesses for cell in range(3)[a : a + n]}

    p.host("start", nothing)
    for number, (when, reads, writes) in enumerate(ops):
        for value in p.alternatives(when[0], (0, 1)) if when else [None]:
            if when is None or value == when[1]:
                p.kernel(str(number), nothing, reads=parts(reads), writes=parts(writes))
    structure = finish(p).structure

    for choices in product([("A", 0), ("A", 1)], [("B", 0), ("B", 1)]):
        active = [(str(n), op) for n, op in enumerate(ops) if op[0] in (None, *choices)]
        plain = nx.DiGraph(
            (first, second)
            for (first, (_, read, wrote)), (second, (_, reads, writes)) in combinations(active, 2)
            if cells(wrote) & cells(reads + writes) or cells(read) & cells(writes)
        )
        inferred = nx.transitive_closure_dag(structure.graph(choices))
        assert set(inferred.edges) == set(nx.transitive_closure_dag(plain).edges)
