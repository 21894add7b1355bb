import random
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.core.schedule import Schedule, Step
from dse.core.structure import Op
from dse.space.base import draw
from dse.space.checker import violations
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.space.oracles import can_race, hangs, removable_syncs
from tests.structures import build, chain, exchange, independent, programs, tuned

seeds = st.integers(0, 2**32)
DRAIN = [Step.record(7, 0), Step.host_wait(7)]


@settings(max_examples=60)
@given(programs(max_ops=6, max_messages=0), seeds)
def test_every_removed_sync_is_caught_and_was_really_needed(program, seed):
    schedule = draw(GeneratedSpace(*program), random.Random(seed))
    for index, step in enumerate(schedule.steps):
        if step.kind != "run":
            broken = schedule._replace(steps=schedule.steps[:index] + schedule.steps[index + 1 :])
            assert violations(program[0], broken)
            assert step.kind == "record" or can_race(program[0], broken)


def with_random_syncs(order, rng):
    """Events are recorded again, waited for by their own stream, or never waited for."""
    steps, events = [], []
    for name, on_stream in order:
        steps.append(Step.run(name, rng.randrange(3) if on_stream else None))
        for _ in range(rng.randrange(3)):
            events.append(rng.randrange(3))
            steps.append(Step.record(events[-1], rng.randrange(3)))
            waits = [Step.host_wait(rng.choice(events)), Step.stream_wait(events[-1], 0)]
            waits.append(Step.stream_wait(rng.choice(events), rng.randrange(3)))
            steps += rng.sample(waits, rng.randrange(3))
    for stream in rng.sample(range(3), rng.choice((2, 3, 3))):
        steps += [Step.record(0, stream), Step.host_wait(0)]
    return Schedule(tuple(steps))


def test_the_checker_agrees_with_trying_every_interleaving():
    verdicts = []
    for seed in range(400):
        rng = random.Random(seed)
        ops = [Op(name, rng.choice(("kernel", "kernel", "host"))) for name in "abcd"]
        structure = build("tiny", ops, [sorted_pair(rng) for _ in range(2)])
        if rng.random() < 0.1:
            rng.shuffle(ops)
        schedule = with_random_syncs([(op.name, op.on_stream) for op in ops], rng)
        verdicts.append(can_race(structure, schedule))
        assert bool(violations(structure, schedule)) == verdicts[-1], seed
    assert 80 < sum(verdicts) < 320


def sorted_pair(rng):
    return tuple(sorted(rng.sample("abcd", 2)))


def test_the_checker_agrees_with_blocking_ranks_on_which_orders_hang():
    ops, _ = exchange("halo")
    structure = build("bare", ops, [("post_send", "wait_send"), ("post_recv", "wait_recv")])
    orders = nx.all_topological_sorts(structure.graph())
    schedules = [Schedule.of(map(Step.run, order)) for order in orders]
    hanging = [schedule for schedule in schedules if hangs(structure, schedule)]
    assert len(hanging) == 2
    assert [schedule for schedule in schedules if violations(structure, schedule)] == hanging


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([Step.run("op0", 0), *DRAIN], "op1 runs 0 times"),
        ([Step.run("op0", 0), Step.run("op1", 0), Step.run("op1", 0)], "op1 runs 2 times"),
        ([Step.run("op0", 0), Step.run("op1", 0), Step.run("x", 0)], "x is not an op"),
        ([Step.run("op0"), Step.run("op1", 0), *DRAIN], "op0 needs a stream"),
        ([Step.run("op1", 0), Step.run("op0", 0), *DRAIN], "op1 may start before op0"),
        ([Step.run("op0", 1), Step.run("op1", 0), *DRAIN], "(it reads the result)"),
        ([Step.run("op0", 0), Step.run("op1", 0)], "may end before op0"),
        ([Step.host_wait(7), Step.run("op0", 0), Step.run("op1", 0)], "before it is recorded"),
    ],
)
def test_a_fault_is_named(steps, words):
    assert words in violations(chain(2), Schedule.of(steps))[0]


def test_a_host_op_may_not_be_given_a_stream():
    schedule = Schedule.of([Step.run("op0", 0), *DRAIN])
    assert violations(chain(1, "host"), schedule) == ["op0 cannot run on a stream."]


def test_missing_and_unknown_decisions_are_named():
    written = arrange(GeneratedSpace(tuned(), 1))
    assert "block has no value." in violations(tuned(), written._replace(parameters=()))
    moved = written._replace(choices=(("place", "moon"),))
    assert "place has no alternative 'moon'." in violations(tuned(), moved)


@pytest.mark.parametrize(("pins", "stream"), [((0, 0), 1), ((0, 1), 0)])
def test_pins_are_enforced(pins, stream):
    free = independent(2)
    pinned = build("pins", [replace(op, pin=pin) for op, pin in zip(free.ops, pins, strict=True)])
    schedule = arrange(GeneratedSpace(free, 2), streams={"op1": stream})
    assert violations(free, schedule) == []
    assert "pins" in violations(pinned, schedule)[0]


def test_a_needless_wait_is_removable():
    steps = [Step.run("op0", 0), Step.record(0, 0), Step.host_wait(0), Step.run("op1", 0), *DRAIN]
    assert removable_syncs(chain(2), Schedule.of(steps)) == [2]
