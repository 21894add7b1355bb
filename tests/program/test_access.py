"""Calls in the function's own order: their edges, their arguments, and what is refused."""

from collections import namedtuple

import numpy as np
import pytest

import dse
from dse.program.planning.plan import finish
from tests.program.building import nothing, reasons, refused


def launch_of(p, name):
    return next(each for each in finish(p).statements if each.op.name == name).action


def test_the_function_gets_whole_buffers_in_its_own_order(p, x, y):
    p.kernel("k", nothing, args=(4, dse.writes(y, np.s_[1:3]), 0.5, dse.reads(x)))
    launch = launch_of(p, "k")
    assert launch.arguments == (4, y, 0.5, x)
    assert (launch.in_order, launch.written, launch.threads) == (True, {y}, 2)


def test_only_cells_that_meet_are_ordered(p, x, y, z):
    p.kernel("low", nothing, args=(dse.writes(y, np.s_[:2]), dse.reads(x)))
    p.kernel("high", nothing, args=(dse.writes(y, dse.Range(2, 4)), dse.reads(x)))
    p.kernel("narrow", nothing, args=(dse.reads(y, dse.Range(1, 2)), dse.writes(z, np.s_[:1])))
    p.kernel("wide", nothing, args=(dse.reads(y, dse.Range(1, 2).widened(1)),))
    assert reasons(p) == {
        ("low", "narrow"): "narrow reads 'y[1:2]', which low writes",
        ("low", "wide"): "wide reads 'y[0:2]', which low writes",
        ("high", "wide"): "wide reads 'y[2:4]', which high writes",
    }


def test_cells_make_no_promise_to_a_part_with_no_index(p, x):
    p.kernel("some", nothing, updates=x.part("odd"))
    p.kernel("rows", nothing, args=(dse.reads(x, np.s_[:2]),))
    assert set(reasons(p)) == {("some", "rows")}


def test_a_buffer_that_is_passed_twice_is_written_in_one_place(p, x):
    p.kernel("k", nothing, args=(dse.reads(x, np.s_[:2]), dse.writes(x, np.s_[2:])))
    launch = launch_of(p, "k")
    assert [each in launch.written for each in launch.arguments] == [False, True]


def test_markers_may_be_members_of_a_struct(p, x, y):
    pair = namedtuple("pair", "into count")
    p.kernel("fill", nothing, args=({"from": dse.reads(x), "to": pair(dse.writes(y), 4)},))
    p.kernel("use", nothing, reads=y)
    assert launch_of(p, "fill").arguments == ({"from": x, "to": pair(y, 4)},)
    assert set(reasons(p)) == {("fill", "use")}


def test_a_range_gives_numbers_to_args_sizes_and_costs(p, x):
    rows, tile = dse.Range(1, 3), p.categorical("tile", [1, 2])
    given = (dse.updates(x, rows), rows.widened(1).start, rows.stop - 1, rows.size // tile)
    p.kernel("k", nothing, args=given, grid=(5, -(-rows.size // 32)), bytes=np.int64(8) * rows.size)
    launch, [op] = launch_of(p, "k"), finish(p).structure.ops
    assert launch.arguments[1:] == (0, 2, 2 // tile)
    assert (launch.threads, op.bytes, op.rows, op.parameters) == ((5, 1), 16, (1, 3), ("tile",))


def test_atomic_ops_run_together_but_not_beside_one_that_accumulates(p, x):
    p.kernel("clear", nothing, writes=x)
    p.kernel("a", nothing, args=(dse.atomic(x),))
    p.kernel("b", nothing, args=(dse.atomic(x),))
    p.kernel("plain", nothing, accumulates=x)
    p.kernel("use", nothing, reads=x)
    assert not {("a", "b"), ("a", "plain"), ("b", "plain")} & set(reasons(p))
    assert {("clear", "b"), ("a", "use"), ("b", "use")} <= set(reasons(p))
    excludes = {op.name: op.excludes for op in finish(p).structure.ops if op.excludes}
    assert excludes == {"a": ("plain",), "b": ("plain",), "plain": ("a", "b")}


def test_a_borrowed_buffer_may_be_declared_and_not_passed(p, y):
    state = p.borrow("state", np.ones(4))
    p.kernel("k", nothing, updates=state, args=(dse.writes(y),))
    p.kernel("use", nothing, reads=state)
    assert launch_of(p, "k").arguments == (y,)
    assert set(reasons(p)) == {("k", "use")}


def test_a_value_that_the_host_computes_adds_no_op(p, x):
    alpha = p.buffer("alpha", 1, host=True)
    p.host("divide", nothing, writes=alpha)
    p.kernel("scale", nothing, updates=x, args=(dse.value(alpha),))
    assert set(reasons(p)) == {("divide", "scale")}


def test_the_host_waits_for_a_copied_value_and_its_next_writer_for_no_kernel(p, x):
    alpha = p.buffer("alpha", 1, host=True)
    p.copy("fetch", x.part("0", np.s_[:1]), alpha)
    p.kernel("scale", nothing, args=(dse.value(alpha), dse.reads(x)))
    p.host("next", nothing, writes=alpha)
    graph = finish(p).structure.graph()
    assert graph.nodes["value_for_scale"]["op"].kind == "host"
    assert set(graph.pred["value_for_scale"]) == {"fetch"}
    assert set(graph.succ["value_for_scale"]) == {"scale", "next"}
    assert not graph.succ["scale"]


def prepared(p, x, cell):
    p.kernel("k", dse.Prepared(nothing), args=(dse.value(cell),))


def shared_by_rows(p, x, cell):
    source = dse.CudaSource("__global__ void k() {}", "k", shared_bytes=dse.Range(0, 4).size)
    p.kernel("k", source)


MISTAKES = {
    "covers the rows 0:5, but 'x' has only 0:4": lambda p, x, _: dse.reads(x, dse.Range(0, 5)),
    "covers the rows -1:4": lambda p, x, _: dse.reads(x, dse.Range(0, 3).widened(1)),
    "needs 0 <= start <= stop": lambda *_: dse.Range(3, 2),
    "takes two whole numbers": lambda *_: dse.Range(0, 2.5),
    "widened takes a whole number": lambda *_: dse.Range(0, 2).widened(-1),
    "'x' is in device memory": lambda p, x, _: dse.value(x),
    "'two' has 2": lambda p, *_: dse.value(p.buffer("two", 2, host=True)),
    "takes one buffer, not a ndarray": lambda *_: dse.writes(np.ones(2)),
    "one plain slice": lambda p, x, _: dse.reads(x, slice(dse.Range(0, 2).start, 3)),
    "is already a part": lambda p, x, _: dse.reads(x.part("a", np.s_[:2]), np.s_[:1]),
    "Pass its start and stop": lambda p, *_: p.kernel("k", nothing, args=(dse.Range(0, 1),)),
    "the bare buffer 'x'": lambda p, x, _: p.kernel("k", nothing, args=({"member": x},)),
    "would not get 'x'": lambda p, x, _: p.kernel("k", nothing, reads=x, args=(dse.reads(x),)),
    "or dse.value to pass": lambda p, _, cell: p.kernel("k", nothing, args=(dse.reads(cell),)),
    "inside an argument": lambda p, _, cell: p.kernel("k", nothing, args=((dse.value(cell),),)),
    "works on one Range": lambda p, x, _: p.kernel(
        "k", nothing, args=(dse.reads(x, dse.Range(0, 2)), dse.Range(0, 3).stop)
    ),
    "accumulates into 'x' and also uses": lambda p, x, _: p.kernel(
        "k", nothing, args=(dse.atomic(x), dse.reads(x, np.s_[:1]))
    ),
    "another program": lambda p, *_: p.kernel(
        "k", nothing, args=(dse.reads(dse.Program("other").buffer("b", 1)),)
    ),
    "gets its arguments only once": prepared,
    "differs from piece to piece": shared_by_rows,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused_at_its_line(p, x, message):
    with pytest.raises(dse.ProgramError, match=r"^test_access\.py:\d+: ") as caught:
        MISTAKES[message](p, x, p.input("cell", np.ones(1), host=True))
    assert message in str(caught.value)


def test_a_value_must_have_been_written(p):
    p.kernel("k", nothing, args=(dse.value(p.buffer("alpha", 1, host=True)),))  # a
    with refused("k ({a}) reads 'alpha', but nothing has written it"):
        finish(p)
