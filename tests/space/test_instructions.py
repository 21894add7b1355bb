import random

from hypothesis import given, settings
from hypothesis import strategies as st

from dse.space.base import draw
from dse.space.generated import GeneratedSpace
from dse.space.instructions import lower
from tests import structures


@settings(max_examples=40)
@given(structures.programs(), st.integers(0, 99))
def test_each_step_becomes_one_instruction_on_its_own_stream_and_event(program, seed):
    structure, streams = program
    schedule = draw(GeneratedSpace(structure, streams), random.Random(seed))
    instructions = lower(structure, schedule)
    assert [each.step for each in instructions] == list(range(len(schedule.steps)))
    for each, step in zip(instructions, schedule.steps, strict=True):
        assert (each.stream, each.event) == (step.stream or 0, step.event or 0)
        assert each.kind == "complete" or each.name == (step.op or "")


def test_a_wait_completes_the_post_of_its_own_message():
    structure = structures.spmv()
    schedule = draw(GeneratedSpace(structure, 2), random.Random(0))
    completed = {
        schedule.steps[each.step].op: each.name
        for each in lower(structure, schedule)
        if each.kind == "complete"
    }
    assert completed == {"wait_send": "post_send", "wait_recv": "post_recv"}
