"""Dependencies that a program does not declare. Every schedule here has one stream, so no luck."""

import ctypes
import functools
import json
import random
import re
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

import dse
from dse.core.structure import Edge, Op, Structure
from dse.measure.checking.orders import Orders, deciding_pair
from dse.measure.checking.other_inputs import varied
from dse.space.encoding import arrange
from tests.execute.cuda.devices import DEVICES, outcomes
from tests.jobs import run_ranks
from tests.measure.benches import open_bench, verdict
from tests.program.foreign.building import build

pytestmark = pytest.mark.mpi
N = 8
GLOBAL_WORK, GLOBAL_VALUE = np.zeros(N), 0.0


def pair(first, second, args=((), ()), dtype=float, kind="kernel"):
    p, host = dse.Program("pair"), kind == "host"
    x = p.input("x", np.arange(1, N + 1, dtype=dtype), host=host)
    for name, function, own in zip(("first", "second"), (first, second), args, strict=True):
        y = p.buffer(f"of_{name}", N, dtype, host=host)
        getattr(p, kind)(name, function, reads=x, writes=y, args=own)
    return p


def objection(program, executor="python", **decisions):
    with open_bench(executor, program) as (bench, space):
        return verdict(bench, arrange(space, decisions))


def names_both(text):
    return all(
        re.search(rf"{op} \(test_missing_edges\.py:\d+\)", text) for op in ("first", "second")
    )


def test_a_mode_that_each_op_sets_for_itself_is_a_clash():
    library = {"mode": ""}

    def kernel(x, y, mode):
        library["mode"] = mode
        y[:] = x if library["mode"] == "plus" else -x

    found = objection(pair(kernel, kernel, args=(("plus",), ("minus",))))
    assert names_both(found)
    assert "the variable 'mode'" in found


def through(find_work, by):
    def kernel(x, y, *args):
        work = find_work(*args)
        work[:] = by * x
        y[:] = work

    return kernel


class Solver:
    def __init__(self):
        self.parts = {"work": np.zeros(N)}

    def work(self):
        return self.parts["work"]


def ways_to_share(dtype):
    work, state, lazy = np.zeros(N, dtype), SimpleNamespace(work=np.zeros(N, dtype)), {}
    return {
        "args": (lambda work: work, [(work,), (work,)]),
        "views in args": (lambda work: work[:N], [(w,) for w in (work[:], work[::-1])]),
        "closure": (lambda: work, [(), ()]),
        "global": (lambda: GLOBAL_WORK, [(), ()]),
        "attribute": (lambda state: state.work, [(state,), (state,)]),
        "method": (Solver().work, [(), ()]),
        "made on first use": (lambda: lazy.setdefault("work", np.zeros(N, dtype)), [(), ()]),
        "cache": (functools.cache(lambda: np.zeros(N, dtype)), [(), ()]),
        "list": (lambda items=[0] * N: items, [(), ()]),
    }


@pytest.mark.parametrize("dtype", [float, np.int32])
@pytest.mark.parametrize("way", ways_to_share(float))
def test_a_shared_workspace_is_found_though_every_serial_order_is_right(way, dtype):
    find, args = ways_to_share(dtype)[way]
    found = objection(pair(through(find, 2), through(find, 3), args, dtype))
    assert names_both(found) and "both change" in found


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("factors", [(2, 2), (2, 4), (4, 2)])
def test_no_coincidence_of_values_hides_a_write_to_a_workspace(factors, dtype):
    work = np.zeros(N, dtype)
    assert names_both(objection(pair(*(through(lambda: work, by) for by in factors), dtype=dtype)))


@pytest.mark.parametrize("word", ["order", "pin", "host", "apart"])
def test_a_workspace_may_be_shared_by_ops_that_never_meet_in_it(word):
    work = np.zeros(2 * N)
    halves = (work[:N], work[N:] if word == "apart" else work[:N])
    kernels = [
        through(lambda _, half=half: half, by) for half, by in zip(halves, (2, 3), strict=True)
    ]
    p = pair(*kernels, [(work,), (work,)], kind="host" if word == "host" else "kernel")
    if word == "order":
        p.order("first", "second")
    if word == "pin":
        p.pin("first", "second", stream=0)
    assert objection(p) == ""


def test_a_workspace_that_each_op_leaves_clean_is_found_and_left_clean():
    work = np.zeros(N)

    def scatter(x, y):
        work[:] += x
        y[:] = work
        work[:] = 0

    assert names_both(objection(pair(scatter, scatter)))
    ordered = pair(scatter, scatter)
    ordered.kernel("free", lambda z: z.fill(1), writes=ordered.buffer("z", 1))
    ordered.order("first", "second")
    assert objection(ordered) == "" and not work.any()


@pytest.mark.parametrize("kind", ["kernel", "host"])
@pytest.mark.parametrize("dtype", [float, np.float32, np.int64])
@pytest.mark.parametrize("handed", ["an array", "a constant", "a global", "an item"])
def test_what_one_op_hands_to_another_is_found(handed, dtype, kind):
    work, state = np.zeros(N, dtype), {"sum": 0}

    def produce(x, y):
        global GLOBAL_VALUE
        y[:] = x
        work[:] = 7 if handed == "a constant" else x
        state["sum"] = x.sum()
        GLOBAL_VALUE = x.sum()

    def consume(x, y):
        y[:] = x + {"a global": GLOBAL_VALUE, "an item": state["sum"]}.get(handed, work)

    globals()["GLOBAL_VALUE"] = 0.0
    assert names_both(objection(pair(produce, consume, dtype=dtype, kind=kind)))


def test_an_op_that_reads_what_a_later_one_overwrites_is_found():
    work = np.zeros(N)
    found = objection(pair(lambda x, y: np.add(x, work, y), through(lambda: work, 2)))
    assert names_both(found)


def test_a_host_op_must_not_come_between_two_that_hand_something_over():
    work = np.zeros(N)
    p = pair(through(lambda: work, 2), lambda x, y: np.copyto(y, work), kind="host")
    p.order("first", "second")
    p.host("third", lambda z: (work.fill(9), z.fill(1)), writes=p.buffer("z", 1, host=True))
    assert "third (" in objection(p)


@pytest.mark.parametrize("declare", ["input", "borrow"])
@pytest.mark.parametrize("way", ["closure", "args"])
def test_a_forgotten_read_of_an_input_that_changes_is_found(declare, way):
    memory = np.ones(N)
    p = dse.Program("read")
    p.kernel("first", lambda u: np.add(u, 1, u), updates=getattr(p, declare)("u", memory))
    read = (lambda y: np.copyto(y, memory)) if way == "closure" else np.copyto
    p.kernel("second", read, writes=p.buffer("y", N), args=(memory,) if way == "args" else ())
    assert names_both(objection(p))
    assert declare == "borrow" or (memory == 1).all()


@pytest.mark.parametrize("held", ["an input", "scratch", "a workspace", "other cells"])
def test_a_forgotten_write_is_found_even_if_it_is_overwritten(held):
    memory = np.ones(N)
    p = dse.Program("write")
    t = p.borrow("t", memory, scratch=held != "an input")
    own = t.part("head", slice(2)) if held == "other cells" else p.buffer("y", 2)
    p.kernel("first", lambda y: (y.fill(1), memory[-1:].fill(3)), writes=own)
    if held == "an input":
        p.kernel("second", np.negative, reads=t, writes=p.buffer("z", N))
    else:
        p.kernel("second", lambda t: t.fill(2), writes=t.part("tail", slice(2, None)))
    if held == "a workspace":
        p.workspace(t)
    found = objection(p)
    assert names_both(found) and "'t'" in found


@pytest.mark.parametrize("first", [0.0, 1.0])
@pytest.mark.parametrize(("start", "reach"), [(4, 0), (3, 0), (4, 1)])
def test_parts_must_keep_their_promise(start, reach, first):
    def double(y, cells, reach):
        y[cells] = 2 * y[cells] + reach * y[cells.start - reach]

    p = dse.Program("promise")
    y = p.input("y", np.full(N, first))
    p.kernel("first", double, updates=y.part("left"), args=(slice(0, 4), 0))
    p.kernel("second", double, updates=y.part("right"), args=(slice(start, N), reach))
    found = objection(p)
    assert found == "" if (start, reach) == (4, 0) else names_both(found)


def test_only_the_rivals_that_share_are_barred():
    work = np.zeros(N)
    p = dse.Program("rivals")
    x = p.input("x", np.arange(1.0, N + 1))
    for name, by in (("first", 2), ("second", 3)):
        ways = {"own": through(lambda: np.zeros(N), by), "shared": through(lambda: work, by)}
        p.kernel(name, ways, reads=x, writes=p.buffer(f"of_{name}", N))
    with open_bench("python", p) as (bench, space):
        for alone in ("first", "second"):
            assert bench.measure(arrange(space, {alone: "shared"})).status == "ok"
        both = bench.measure(arrange(space, {"first": "shared", "second": "shared"}))
    assert (both.status, both.cause) == ("wrong", "decisions") and names_both(both.message)


def test_a_sync_of_the_programs_own_hides_no_edge():
    work = np.zeros(N)
    p = dse.Program("synced")
    x = p.input("x", np.arange(1.0, N + 1))
    p.kernel("first", through(lambda: work, 2), reads=x, writes=p.buffer("y", N))
    p.synchronize()
    p.kernel("second", through(lambda: work, 3), reads=x, writes=p.buffer("z", N))
    assert names_both(objection(p))


def test_counters_logs_and_tables_are_no_dependency():
    log, counts, cache, table = [], {"calls": 0}, {}, np.linspace(1, 2, N)

    def kernel(x, y):
        log.append(len(log))
        counts["calls"] += 1
        y[:] = x * table + cache.setdefault("roots", np.sqrt(np.arange(N)))

    assert objection(pair(kernel, kernel)) == ""
    assert (table == np.linspace(1, 2, N)).all()


def test_inputs_that_index_or_steer_stay_valid():
    seen = []

    def gather(x, index, real_index, places, y):
        seen.append((index.tolist(), real_index.astype(int).tolist(), np.rint(real_index).tolist()))
        assert 10 <= places.min() <= places.max() < 20 and (np.diff(places) > 0).all()
        y[:] = x[index] + x[real_index.astype(int)]

    order, failures = np.random.default_rng(0).permutation(N), []

    def watched(*arrays):
        try:
            gather(*arrays)
        except (AssertionError, IndexError) as error:
            failures.append(error)

    p = dse.Program("steered")
    given = p.inputs(x=np.ones(N), index=order, real=1.0 * order, places=np.linspace(10, 19.9, N))
    for name in ("first", "second"):
        p.kernel(name, watched, reads=given, writes=p.buffer(name, N))
    assert objection(p) == "" and not failures
    assert all(each == (order.tolist(),) * 3 for each in seen)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("values", [[0, 0], [1, 1], [0.5, 0.5], [-3, 0, 7], [1e5, 2e5], [0.1, 1e9]])
def test_any_real_input_is_varied_by_more_than_the_tolerance(values, dtype):
    given = np.array(values, dtype)
    assert not np.allclose(varied(given), given, rtol=5e-4, atol=0)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    code = Path(__file__).with_name("stateful.cpp").read_text()
    return build(tmp_path_factory.mktemp("stateful") / "libstateful.so", code, language="c++")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("in_static", "static data of libstateful.so"),
        ("in_solver", "memory that C code allocated"),
        ("hand_over", "when they swap"),
        ("set_up", "to have run once"),
        ("in_own_half", None),
        ("counted_and_lazy", None),
    ],
)
def test_the_state_of_a_c_library_is_found(library, name, words):
    state = []
    if name in ("in_solver", "in_own_half"):
        state = [dse.CFunction(library, "Solver* create()")()]
    solver = "Solver* solver, " if state else ""
    function = dse.CFunction(library, f"void {name}(const double* x, double* y, {solver}double by)")
    found = objection(pair(function, function, [(*state, 2.0), (*state, 3.0)]), "native")
    assert found == "" if words is None else names_both(found) and words in found


def test_a_library_that_python_calls_through_ctypes_is_watched_too(library):
    loaded = ctypes.CDLL(str(library))

    def kernel(x, y, by):
        loaded.in_static(x.ctypes, y.ctypes, ctypes.c_double(by))

    assert names_both(objection(pair(kernel, kernel, [(2.0,), (3.0,)])))


@pytest.mark.slow
def test_what_one_rank_forgets_is_found_by_all():
    found = json.loads(run_ranks(2, Path(__file__).with_name("job_forgotten.py")).stdout)
    assert found.pop("whole") == ""
    assert "first (" in found["workspace"] and "second (" in found["workspace"]
    for fault in ("reads the ghost", "writes the ghost"):
        assert "first (" in found[fault] and "_recv (" in found[fault]


@pytest.mark.parametrize("seed", range(20))
def test_the_orders_are_legal_and_put_each_free_pair_both_ways_round(seed):
    pick = random.Random(seed)
    graph = nx.DiGraph(pair for pair in combinations(range(14), 2) if pick.random() < seed / 50)
    graph.add_nodes_from(range(14))
    ops = tuple(Op(str(number), "kernel") for number in range(14))
    edges = tuple(Edge(str(a), str(b), "") for a, b in graph.edges)
    orders = Orders(Structure("random", ops, edges), ())
    tried = [*orders.reversals(), orders.interleaved()]
    for a, b in combinations(range(14), 2):
        swapped = [order for order in tried if order.index(b) < order.index(a)]
        assert bool(swapped) == orders.are_free(a, b) == (not nx.has_path(graph, a, b))
        if swapped:
            assert deciding_pair(swapped[0], lambda o, a=a, b=b: o.index(b) < o.index(a)) == (a, b)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_on_cuda_a_shared_workspace_is_found_and_fortran_order_is_kept(device):
    found = outcomes(device, "tests.measure.job_on_device")
    assert set(found["apart"]) == set(found["fortran"]) == {""}
    assert all("both change an array in their args" in each for each in found["shared"])
