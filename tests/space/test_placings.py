import random
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from dse.core.schedule import Schedule, Step, without_syncs
from dse.core.structure import Op
from dse.space.base import draw
from dse.space.checker import violations
from dse.space.generated import GeneratedSpace
from dse.space.placings import placings
from tests.space.oracles import removable_syncs
from tests.structures import build, kernels, programs


@given(programs(), st.integers(0, 2**32))
def test_placings_keep_the_launches_and_are_safe_distinct_and_lean(program, seed):
    structure, given = program[0], draw(GeneratedSpace(*program), random.Random(seed))
    found = list(islice(placings(structure, given), 8))
    assert len(set(found)) == len(found) > 0
    for schedule in found:
        assert without_syncs(schedule) == without_syncs(given)
        assert violations(structure, schedule) == []
        assert removable_syncs(structure, schedule) == []


def test_the_first_records_at_once_even_if_the_consumer_needs_a_later_op_too():
    ops = [*kernels("pack", "interior"), Op("prepare", "host"), Op("send", "host")]
    structure = build("overlap", ops, [("pack", "send"), ("prepare", "send")])
    pack, interior, prepare, send = (Step.run(op.name, 0 if op.on_stream else None) for op in ops)
    first = next(placings(structure, Schedule.of([pack, interior, prepare, send])))
    assert first.steps[:3] == (pack, Step.record(0, 0), interior)
    assert first.steps[4:7] == (prepare, Step.host_wait(0), send)
