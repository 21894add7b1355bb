"""The DAG goes out to networkx, and edges come back."""

import networkx as nx
import pytest

import dse
from dse.program.planning.plan import finish
from tests.program.building import nothing, reasons, refused


@pytest.fixture(autouse=True)
def ops(p, x, y, z):
    p.kernel("fill", nothing, writes=y)
    p.kernel("use", nothing, reads=y)
    p.kernel("other", nothing, reads=x, writes=z)


def test_the_graph_has_the_ops_and_their_reasons(p):
    graph = p.graph()
    assert dict(graph.nodes(data="kind")) == dict.fromkeys(["fill", "use", "other"], "kernel")
    assert list(graph.edges(data="reason")) == [("fill", "use", "use reads 'y', which fill writes")]
    assert "test_graph.py" in "".join(nx.generate_graphml(graph))


def test_an_edge_counts_once_the_graph_is_given_back(p):
    graph = p.graph()
    graph.add_edge("other", "fill")
    assert set(reasons(p)) == {("fill", "use")}
    p.order(graph)
    assert set(reasons(p)) == set(p.graph().edges) == {("fill", "use"), ("other", "fill")}


def test_giving_the_graph_back_leaves_rival_alternatives_alone(p, z):
    for first in p.alternatives("first", "ab"):
        for name in sorted("ab", reverse=first == "b"):
            p.kernel(name, nothing, updates=z)
    before = finish(p).structure.edges
    assert p.graph().has_edge("a", "b")
    assert p.graph({"first": "b"}).has_edge("b", "a")
    p.order(p.graph())
    assert finish(p).structure.edges == before
    with refused("'c' is not one of the values of first."):
        p.graph({"first": "c"})


@pytest.mark.parametrize(
    "edges", [[("use", "fill")], [("use", "use")], [("use", "other"), ("other", "use")]]
)
def test_a_cycle(p, edges):
    p.order(nx.DiGraph(edges))  # a
    with refused("These ops form a cycle"):
        finish(p)
    with refused("the program fixes this order at {a}"):
        finish(p)


@pytest.mark.parametrize("graph", [nx.DiGraph([("fil", "use")]), nx.DiGraph({"fil": []})])
def test_an_unknown_name(p, graph):
    p.order(graph)
    with pytest.raises(dse.ProgramError, match=r"test_graph.py:\d+: .*'fil'.*fill"):
        finish(p)


def test_what_is_no_graph_of_names(p):
    with refused("or a networkx.DiGraph"):
        p.order(nx.Graph([("fill", "use")]))
    with refused("A name must be printable text, not 0."):
        p.order(nx.DiGraph([(0, 1)]))
