"""Accumulating, priorities, unrolling and memory limits, from the builder to the model."""

import json
from dataclasses import replace
from itertools import pairwise, permutations

import networkx as nx
import numpy as np
import pytest

from dse.core.schedule import Schedule, Step, without_syncs
from dse.core.structure import Edge
from dse.features.evaluation import evaluate
from dse.findings.floor import modelled_floor
from dse.measure.sim import SimBench
from dse.model.timeline.platform import Platform
from dse.program.planning.plan import finish
from dse.records.codec import header_from_json, header_to_json, schedule_from_json, schedule_to_json
from dse.space.base import all_schedules
from dse.space.checker import violations
from dse.space.encoding import Encoding, arrange
from dse.space.generated import GeneratedSpace
from dse.space.placings import placings
from tests.program.building import names, nothing, refused
from tests.records.test_folder import HEADER
from tests.space.oracles import can_race, removable_syncs


def seconds(structure, made=None, order=(), streams=None, platform=None):
    schedule = arrange(GeneratedSpace(structure, 2), made, order, streams)
    return SimBench(structure, platform or Platform(), 0).seconds(schedule)


def test_only_ops_that_accumulate_into_the_same_cells_exclude_each_other(p, x):
    p.kernel("low", nothing, accumulates=x.part("low", slice(2)))
    p.kernel("high", nothing, accumulates=x.part("high", slice(2, 4)))
    p.kernel("all", nothing, accumulates=x)
    excludes = {op.name: op.excludes for op in finish(p).structure.ops}
    assert excludes == {"low": ("all",), "high": ("all",), "all": ("high", "low")}


def test_an_op_that_reads_what_it_accumulates_into(p, x):
    with refused("{a}: add accumulates into 'x' and also uses 'x'"):
        p.kernel("add", nothing, reads=x, accumulates=x)  # a


def test_accumulating_into_nothing(p, y):
    p.kernel("add", nothing, accumulates=y)  # a
    with refused("add ({a}) reads 'y', but nothing has written it."):
        finish(p)


def test_a_high_priority_lets_a_message_leave_sooner(p, x, y, z):
    p.kernel("interior", nothing, bytes=1e9)
    p.kernel("edges", nothing, writes=y, bytes=1e8)
    p.wait(*p.exchange(y, z, to=0, source=0))
    p.priority("edges")
    structure = finish(p).structure
    platform = Platform(settings={"fairness": 0}, ops={"wait_send": {"transfer": 1e-3}})
    normal, high, both = (
        seconds(structure, {"priority of edges": level}, (), {"edges": stream}, platform)
        for level, stream in (("normal", 1), ("high", 1), ("high", 0))
    )
    assert (normal, high, both) == pytest.approx((2.1e-3, 1.1e-3, 2.1e-3), rel=0.04)


@pytest.mark.parametrize(
    ("name", "message"),
    [("edge", "'edge'"), ("log", "log runs on the host, so it has no priority")],
)
def test_a_priority_for_what_has_no_stream(p, name, message):
    p.kernel("edges", nothing)
    p.host("log", nothing)
    p.priority(name)
    with refused(message):
        finish(p)


@pytest.fixture
def unrolled(p, x):
    for count in p.alternatives("unroll", [1, 4]):
        for _ in p.iterations(count):
            out, halo = p.buffers(out=2_000_000, halo=2_000_000)
            p.kernel("step", nothing, updates=x, writes=out, bytes=8e8)
            p.wait(*p.exchange(out, halo, to=0, source=0))
            p.order("post_recv", "post_send")
    p.priority("step")
    return finish(p).structure


def test_one_iterations_message_may_overlap_the_next_ones_work(unrolled):
    graph = unrolled.graph({"unroll": 4})
    assert graph.has_edge("step@0", "step@1")
    assert graph.has_edge("post_recv@3", "post_send@3")
    assert not nx.has_path(graph, "wait_send@0", "step@1")
    steps = [op for op in unrolled.active_ops({"unroll": 4}) if op.group == "step"]
    assert names(steps) == ["step@0", "step@1", "step@2", "step@3"]
    assert {op.priority for op in steps} == {"priority of step"}


def test_times_and_the_floor_are_per_iteration(unrolled):
    once = seconds(unrolled, {"unroll": 1})
    assert seconds(unrolled, {"unroll": 4}) == pytest.approx(once, rel=0.01)
    ops = ("post_recv@{}", "post_send@{}", "step@{next}", "wait_send@{}", "wait_recv@{}")
    order = ["step@0", *(op.format(n, next=n + 1) for n in range(4) for op in ops)]
    overlapped = seconds(unrolled, {"unroll": 4}, order)
    assert overlapped == pytest.approx(5 / 8 * once, rel=0.03)
    schedule = arrange(GeneratedSpace(unrolled, 1), {"unroll": 4})
    floor = modelled_floor(unrolled, Platform(), 0, schedule, overlapped)
    assert floor.binding.seconds == pytest.approx(overlapped, rel=0.03)


def test_iterations_inside_iterations(p):
    with refused("cannot be inside another"):
        [list(p.iterations(2)) for _ in p.iterations(2)]


def test_loops_of_different_lengths(p):
    list(p.iterations(2))  # a
    with refused("This loop has 3 iterations, but the one at {a} has 2."):
        list(p.iterations(3))


def test_all_iterations_use_the_same_rival(p, x):
    for _ in p.iterations(2):
        p.kernel("step", {"plain": nothing, "tiled": nothing}, updates=x)
    structure = finish(p).structure
    assert structure.complete() == {"step": "plain"}
    assert names(structure.active_ops({"step": "tiled"})) == ["step@0", "step@1"]


def keep_or_swap(p, layers):
    for layer in range(layers):
        for keep in p.alternatives(f"keep {layer}", [False, True]):
            buffer = p.buffer(f"a{layer}", layer + 1, host=not keep)
            (p.kernel if keep else p.host)(f"make {layer}", nothing, writes=buffer)


def test_only_alternatives_that_fit_the_memory_limit_are_searched(p, x):
    keep_or_swap(p, 3)
    p.kernel("use", nothing, updates=x)
    p.limit_memory(x.nbytes + 3 * 8)
    schedules = all_schedules(GeneratedSpace(finish(p).structure, 1))
    kept = {"".join(name[-1] for name, keep in each.choices if keep) for each in schedules}
    assert kept == {"", "0", "1", "2", "01"}


def test_a_program_that_is_over_its_memory_limit_as_written(p, x):
    p.kernel("use", nothing, updates=x)
    p.limit_memory(31)  # a
    with refused("the device buffers take 32 bytes, over the limit of 31 at {a}."):
        finish(p)


def test_a_memory_limit_over_too_many_choices(p):
    keep_or_swap(p, 40)
    p.limit_memory(100)  # a
    with refused("The memory limit at {a} depends on 40 choices"):
        finish(p)


def test_accumulating_ops_run_in_every_order_and_never_together(p, y, z):
    p.kernel("zero", nothing, writes=y)
    for name in "abc":
        p.kernel(name, nothing, accumulates=y)
    p.kernel("use", nothing, reads=y, writes=z)
    structure = finish(p).structure
    schedules = list(all_schedules(GeneratedSpace(structure, 2)))
    assert len(set(schedules)) == len(schedules)
    assert {each.order for each in schedules} == {("zero", *o, "use") for o in permutations("abc")}
    for schedule in schedules[::7]:
        chain = tuple(Edge(a, b, "") for a, b in pairwise(schedule.order))
        assert not can_race(replace(structure, edges=chain), schedule)
        assert not violations(structure, schedule) + removable_syncs(structure, schedule)


def test_two_accumulating_ops_side_by_side_are_a_race(p, x):
    p.kernel("a", nothing, accumulates=x)
    p.kernel("b", nothing, accumulates=x)
    structure = finish(p).structure
    ends = [step for n in (0, 1) for step in (Step.record(n, n), Step.host_wait(n))]
    racing = Schedule.of([Step.run("b", 0), Step.run("a", 1), *ends])
    assert violations(structure, racing) == [
        "a may run beside b, and both accumulate into one buffer."
    ]
    encoding = Encoding(GeneratedSpace(structure, 2))
    for placed in placings(structure, racing):
        assert not violations(structure, placed)
        assert without_syncs(encoding.decode(encoding.encode(placed))) == without_syncs(racing)


def test_tuples_as_values_survive_a_run_folder(p, x):
    shape = p.categorical("shape", np.array([[32, 8], [16, 16]]), default=[16, 16])
    for tile in p.alternatives("tile", [(1, 2), [2, 1]]):
        p.kernel("step", nothing, updates=x, args=(shape, tile))
    structure = finish(p).structure
    assert structure.complete() == {"tile": (1, 2), "shape": (16, 16)}
    stored = json.loads(json.dumps(header_to_json(replace(HEADER, structure=structure))))
    assert header_from_json(stored).structure == structure
    schedule = arrange(GeneratedSpace(structure, 1), {"tile": (2, 1)})
    assert schedule_from_json(json.loads(json.dumps(schedule_to_json(schedule)))) == schedule
    keys = json.loads(json.dumps([("is", "tile", (2, 1)), ("is", "shape", (32, 8))]))
    assert evaluate(keys, structure, [schedule]).tolist() == [[True, False]]


def test_a_high_priority_holds_up_no_message(p, x):
    out, halo = p.input("out", np.zeros(4_000_000)), p.buffer("halo", 4_000_000)
    p.kernel("interior", nothing, bytes=1e9)
    p.kernel("edges", nothing, bytes=4e8)
    p.wait(*p.exchange(out, halo, to=0, source=0))
    p.priority("edges")
    structure = finish(p).structure
    normal, high = (
        seconds(structure, {"priority of edges": level}, (), {"edges": 1})
        for level in ("normal", "high")
    )
    assert high == pytest.approx(normal, rel=0.02)


@pytest.mark.parametrize(("host", "expected"), [(True, 8e8 / 2e10), (False, 2 * 8e8 / 1e12)])
def test_only_a_copy_to_the_host_crosses_the_bus(p, host, expected):
    p.kernel("fill", nothing, writes=(a := p.buffer("a", 10**8)), bytes=0)
    p.copy("keep", a, p.buffer("b", 10**8, host=host))
    assert seconds(finish(p).structure) == pytest.approx(expected, rel=0.02)


def test_an_allreduce_costs_as_much_as_its_two_halves(p):
    whole = p.input("whole", np.zeros(4_000_000))
    for halves in p.alternatives("halves", [False, True]):
        for post in (p.reduce_scatter, p.allgather) if halves else (p.allreduce,):
            p.wait(post(whole, whole))
    structure = finish(p).structure
    assert seconds(structure, {"halves": True}) == pytest.approx(seconds(structure), rel=0.01)


def test_the_floor_counts_kernels_that_share_the_device(p):
    for name in "ab":
        p.kernel(name, nothing, bytes=1e9)
    structure = finish(p).structure
    together = seconds(structure, streams={"b": 1})
    schedule = arrange(GeneratedSpace(structure, 2))
    bound = modelled_floor(structure, Platform(), 0, schedule, together).binding
    assert (bound.kind, bound.seconds) == ("device", pytest.approx(together, rel=0.01))
