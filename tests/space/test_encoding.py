import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dse.core.schedule import Schedule, Step
from dse.core.structure import Decision, Op
from dse.space.base import all_schedules, draw, launches
from dse.space.encoding import Encoding, arrange
from dse.space.generated import GeneratedSpace
from dse.space.recorded import RecordedSpace
from tests.structures import build, programs, spmv, tuned

seeds = st.integers(0, 2**32)


@given(programs(), seeds)
def test_every_point_decodes_into_the_space(program, seed):
    space = GeneratedSpace(*program)
    encoding = Encoding(space)
    inside = np.random.default_rng(seed).random(encoding.size)
    for keys in (inside, inside.round(), inside * 4 - 2, np.zeros(encoding.size)):
        assert space.path(encoding.decode(keys)) is not None


@given(programs(), seeds)
def test_encoding_keeps_decisions_order_and_streams(program, seed):
    space = GeneratedSpace(*program)
    encoding = Encoding(space)
    schedule = draw(space, random.Random(seed))
    again = encoding.decode(encoding.encode(schedule))
    assert (launches(again), again.decisions) == (launches(schedule), schedule.decisions)


def test_spmv_schedules_are_encoded_exactly():
    space = GeneratedSpace(spmv(), 2)
    encoding = Encoding(space)
    for schedule in list(all_schedules(space))[::7]:
        assert encoding.decode(encoding.encode(schedule)) == schedule


@given(programs(), seeds)
def test_keys_go_on_from_a_prefix(program, seed):
    space, rng = GeneratedSpace(*program), random.Random(seed)
    encoding, first, second = Encoding(space), draw(space, rng), draw(space, rng)
    path = space.path(first)
    prefix = path[: rng.randint(0, len(path))]
    assert space.path(encoding.decode(encoding.encode(second), prefix))[: len(prefix)] == prefix
    assert launches(encoding.decode(encoding.encode(first), prefix)) == launches(first)


def test_a_value_that_a_recording_lacks_gives_way_to_the_nearest():
    block = Decision("block", "parameter", (32, 64, 128, 256, 512), 32, ordered=True)
    structure = build("sizes", [Op("work", "host", parameters=("block",))], decisions=[block])
    every = list(all_schedules(GeneratedSpace(structure, 1)))
    encoding = Encoding(RecordedSpace(structure, [every[0], every[3]]))
    decoded = [encoding.decode(encoding.encode(schedule)) for schedule in every]
    assert [schedule.decisions["block"] for schedule in decoded] == [32, 32, 256, 256, 256]


def test_a_schedule_outside_the_space_is_encoded_as_its_likeness():
    space = GeneratedSpace(tuned(), 1)
    encoding = Encoding(space)
    inside = arrange(space, {"variant": "thread", "block": 64, "chunk": 1})
    steps = [*inside.steps, Step.run("stranger", 0), Step.record(9, 0), Step.host_wait(9)]
    outside = Schedule.of(steps, inside.choices, inside.parameters)
    assert encoding.decode(encoding.encode(outside)) == inside


@given(programs())
def test_the_program_as_written_keeps_its_order_and_defaults(program):
    structure = program[0]
    written = arrange(GeneratedSpace(*program))
    assert written.decisions == structure.complete()
    assert written.order == tuple(op.name for op in structure.active_ops(written.choices))
    assert written.stream_count <= 1 or any(op.pin for op in structure.ops)


@given(programs(), seeds)
def test_arrange_follows_a_legal_order_and_streams(program, seed):
    space = GeneratedSpace(*program)
    wanted = draw(space, random.Random(seed))
    streams = {op: stream for op, stream in launches(wanted) if stream is not None}
    assert launches(arrange(space, wanted.decisions, wanted.order, streams)) == launches(wanted)
