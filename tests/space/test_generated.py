import random
from itertools import islice, permutations, product

import networkx as nx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dse.core.schedule import MAX_STREAMS, Schedule, Step
from dse.core.structure import Op
from dse.errors import InputError
from dse.space.base import END, all_schedules, draw, follow_path, launches
from dse.space.checker import violations
from dse.space.dag import Dag
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.space.oracles import can_race, hangs, removable_syncs
from tests.structures import build, chain, halo, independent, kernels, programs, spmv, tuned

seeds = st.integers(0, 2**32)


def biased_walk(space, seed):
    """Early waits and late records cover the most, so they are likeliest to make a sync idle."""
    rng = random.Random(seed)
    forced = {"wait": rng.choice((0, -1, None)), "record": rng.choice((0, -1, None))}

    def choose(fork):
        option = forced.get(fork.kind)
        return rng.randrange(len(fork.options)) if option is None else option % len(fork.options)

    return follow_path(space, (), choose)


def check_walks(structure, streams, seed):
    space = GeneratedSpace(structure, streams)
    for offset in range(4):
        schedule, path, _ = biased_walk(space, seed + offset)
        assert violations(structure, schedule) == []
        assert removable_syncs(structure, schedule) == []
        assert not hangs(structure, schedule)
        assert schedule.stream_count <= streams
        assert space.path(schedule) == path


@settings(max_examples=150)
@given(programs(), seeds)
def test_every_walk_is_safe_minimal_free_of_deadlock_and_retraced(program, seed):
    check_walks(*program, seed)


@settings(max_examples=100)
@given(programs(max_ops=18, max_streams=1, max_messages=0), st.integers(3, 8), seeds)
def test_the_same_holds_for_wide_joins_on_many_streams(program, streams, seed):
    check_walks(program[0], streams, seed)


def test_the_same_holds_for_a_halo_exchange():
    check_walks(halo(6), 4, 0)


@given(programs(max_ops=6, max_messages=0), seeds)
def test_no_interleaving_of_a_schedule_races(program, seed):
    assert not can_race(program[0], biased_walk(GeneratedSpace(*program), seed)[0])


def without_names(schedule):
    """What renaming keeps: each stream and event is known by the first step that uses it."""
    streams, events = [step.stream for step in schedule.steps], [s.event for s in schedule.steps]
    steps = [(s.kind, s.op, streams.index(s.stream), events.index(s.event)) for s in schedule.steps]
    return tuple(steps), schedule.choices, schedule.parameters


@settings(max_examples=40)
@given(programs(max_ops=5, max_messages=1))
def test_no_two_schedules_are_equal_up_to_renaming(program):
    schedules = list(islice(all_schedules(GeneratedSpace(*program)), 250))
    assert len(set(map(without_names, schedules))) == len(schedules)


def legal_launches(structure, streams):
    for values in product(*(decision.values for decision in structure.decisions)):
        names = (decision.name for decision in structure.decisions)
        made = structure.complete(dict(zip(names, values, strict=True)))
        edges = structure.active_edges(made)
        for ops in permutations(structure.active_ops(made)):
            order = [op.name for op in ops]
            if any(order.index(edge.before) > order.index(edge.after) for edge in edges):
                continue
            for placed in product(*(range(streams) if op.on_stream else [None] for op in ops)):
                pins = [
                    (op.pin, s) for op, s in zip(ops, placed, strict=True) if op.pin is not None
                ]
                if all((p == q) == (s == t) for p, s in pins for q, t in pins):
                    steps = map(Step.run, order, placed)
                    yield Schedule.of(steps, *structure.split(made))


@settings(max_examples=40)
@given(programs(max_ops=4, max_streams=3, max_messages=0))
def test_exactly_the_legal_decisions_orders_and_streams_are_reached(program):
    schedules = list(islice(all_schedules(GeneratedSpace(*program)), 1500))
    assume(len(schedules) < 1500)
    reached = {
        Schedule.of((Step.run(*launch) for launch in launches(s)), s.choices, s.parameters)
        for s in schedules
    }
    assert reached == set(legal_launches(*program))


@given(programs(max_ops=12))
def test_the_dag_is_the_transitive_reduction(program):
    structure = program[0]
    choices = tuple(structure.complete().items())
    dag, graph = Dag(structure, choices), structure.graph(choices)
    edges = {(a, b) for b, earlier in dag.predecessors.items() for a in earlier if b != END}
    assert edges == set(nx.transitive_reduction(graph).edges)
    assert dag.descendant_counts == {name: len(nx.descendants(graph, name)) for name in graph}


def test_spmv_has_81_orders_and_1856_schedules_on_two_streams():
    schedules = list(all_schedules(GeneratedSpace(spmv(), 2)))
    assert len(set(schedules)) == len(schedules) == 1856
    assert len({schedule.order for schedule in schedules}) == 81
    assert len({tuple(launches(schedule)) for schedule in schedules}) == 648


def test_a_wait_may_be_the_first_use_of_a_stream():
    steps = [Step.run("op0", 0), Step.record(0, 0), Step.stream_wait(0, 1), Step.run("op1", 1)]
    schedule = Schedule.of([*steps, Step.record(1, 1), Step.host_wait(1)])
    assert schedule in all_schedules(GeneratedSpace(chain(2), 2))


def test_one_event_may_serve_two_consumers():
    space = GeneratedSpace(build("fork", kernels(*"abc"), [("a", "b"), ("a", "c")]), 3)
    waited = [[s.event for s in x.steps if s.kind == "stream_wait"] for x in all_schedules(space)]
    assert [0, 0] in waited


def test_only_the_decisions_that_matter_are_made():
    made = {frozenset(schedule.decisions) for schedule in all_schedules(GeneratedSpace(tuned(), 1))}
    always = {"place", "chunk"}
    assert made == {frozenset(always | more) for more in (set(), {"variant"}, {"variant", "block"})}


def test_a_schedule_from_elsewhere_has_no_path():
    space = GeneratedSpace(spmv(), 1)
    written = arrange(space)
    strangers = [
        Schedule.of([*written.steps, Step.record(9, 0), Step.host_wait(9)]),
        Schedule.of(written.steps[:-1]),
        Schedule.of(written.steps[::-1]),
        Schedule.of(written.steps, parameters={"block": 1}),
        Schedule.of([]),
        arrange(GeneratedSpace(spmv(), 2), streams={"y_local": 1}),
        draw(GeneratedSpace(tuned(), 2), random.Random(0)),
    ]
    assert space.path(written) is not None
    assert [space.path(schedule) for schedule in strangers] == [None] * len(strangers)


@pytest.mark.parametrize("streams", [0, -1, MAX_STREAMS + 1])
def test_a_bad_stream_count_is_refused(streams):
    with pytest.raises(InputError, match=f"not {streams}"):
        GeneratedSpace(independent(2), streams)


def test_more_pins_than_streams_are_refused():
    with pytest.raises(InputError, match="2 different streams"):
        GeneratedSpace(build("pins", [Op("a", "kernel", pin=0), Op("b", "kernel", pin=1)]), 1)
