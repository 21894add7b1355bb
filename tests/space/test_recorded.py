import random

import numpy as np
import pytest

from dse.core.record import Header
from dse.core.schedule import Schedule
from dse.core.structure import Op
from dse.records.source import read_source
from dse.space.base import all_schedules, follow_path, launches
from dse.space.checker import violations
from dse.space.encoding import Encoding
from dse.space.generated import GeneratedSpace
from dse.space.recorded import RecordedSpace, space_of
from dse.space.size import size_of
from tests.space.oracles import removable_syncs
from tests.structures import build, kernels, spmv, tuned


@pytest.fixture(params=[spmv, tuned])
def recording(request):
    """A structure, a third of its schedules, and one that was left out."""
    structure = request.param()
    schedules = list(all_schedules(GeneratedSpace(structure, 2)))[:300]
    return structure, schedules[::3], schedules[1]


def test_a_recorded_space_holds_its_schedules_and_no_other(recording):
    structure, schedules, left_out = recording
    space = RecordedSpace(structure, schedules * 2)
    assert sorted(all_schedules(space), key=repr) == sorted(schedules, key=repr)
    assert size_of(space).exact == len(schedules)
    assert space.path(left_out) is None
    for schedule in schedules:
        assert follow_path(space, space.path(schedule), None)[0] == schedule


def test_the_order_of_rows_does_not_show(recording):
    structure, schedules, _ = recording
    shuffled = random.Random(0).sample(schedules, len(schedules))
    first, second = (RecordedSpace(structure, rows) for rows in (schedules, shuffled))
    assert list(all_schedules(first)) == list(all_schedules(second))


def test_keys_decode_to_recorded_schedules(recording):
    structure, schedules, _ = recording
    encoding = Encoding(RecordedSpace(structure, schedules))
    points = np.random.default_rng(0).random((50, encoding.size))
    assert set(map(encoding.decode, points)) <= set(schedules)
    assert [encoding.decode(encoding.encode(schedule)) for schedule in schedules] == schedules


def test_a_header_with_candidates_gives_a_recorded_space():
    some = tuple(all_schedules(GeneratedSpace(tuned(), 2)))[:5]
    assert size_of(space_of(Header(tuned(), "replay", 2, candidates=some))).exact == 5
    assert size_of(space_of(Header(tuned(), "cpu", 2))).exact == 18


def tenzing_spmv():
    posts, waits = ("PostSend", "PostRecv"), ("WaitSend", "WaitRecv")
    ops = [*kernels("Scatter", "yl", "yr", "y"), *(Op(name, "host") for name in posts + waits)]
    edges = [("Scatter", "PostSend"), ("WaitRecv", "yr"), ("yl", "y"), ("yr", "y")]
    return build("spmv", ops, edges + [(post, wait) for post in posts for wait in waits])


def test_tenzing_schedules_are_safe_and_the_minimal_ones_are_in_the_space(data_dir):
    structure = tenzing_spmv()
    recorded = {
        Schedule.of(step for step in row.steps if step.op not in ("start", "end"))
        for row in read_source(data_dir / "tenzing" / "spmv-150000.csv").rows
    }
    assert len(recorded) == 2036
    assert not any(violations(structure, schedule) for schedule in recorded)
    minimal = {schedule for schedule in recorded if not removable_syncs(structure, schedule)}
    generated = set(all_schedules(GeneratedSpace(structure, 2)))
    assert len(minimal) == 1808
    assert recorded & generated == minimal
    assert {tuple(launches(s)) for s in generated} == {tuple(launches(s)) for s in recorded}
