import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings

from dse.core.schedule import Schedule, Step
from dse.errors import InputError
from dse.features import Wording, embed, evaluate
from dse.features.keys import Moment, before
from dse.features.positions import NEVER, Positions
from tests import structures
from tests.rulebook.records import drawn, grouped_halo, spmv_schedules

SPMV = structures.spmv()


def run(name, rank=""):
    return Moment("run", name, rank)


def plain_positions(schedule):
    """One schedule's moments, from sets of ops and with no arrays."""
    places, stream_of, lanes, events = {}, {}, defaultdict(set), {}
    streams = {step.op: step.stream for step in schedule.steps}
    for index, (kind, op, stream, event) in enumerate(schedule.steps):
        if kind == "run":
            moments = [run(op)]
            stream_of[op] = stream
            lanes[stream].add(op)
        elif kind == "record":
            events[event] = set(lanes[stream])
            moments = [Moment(kind, op) for op in stream_of if stream_of[op] == stream]
        elif kind == "host_wait":
            moments = [Moment(kind, op) for op in events[event]]
        else:
            lanes[stream] |= events[event]
            held = [op for op in streams if op and streams[op] == stream and op not in stream_of]
            sources = [op for op in events[event] if stream_of[op] != stream]
            moments = [Moment(kind, op, "", waiter) for op, waiter in product(sources, held)]
        for moment in moments:
            places.setdefault(moment, index)
    return places


@settings(max_examples=60)
@given(structures.programs())
def test_positions_match_a_plain_walk(program):
    structure, streams = program
    schedules, names = drawn(structure, streams, 6), structure.op_names
    moments = [Moment(kind, op) for kind, op in product(("run", "record", "host_wait"), names)]
    moments += [Moment("stream_wait", op, "", waiter) for op, waiter in product(names, names)]
    positions = Positions(structure, schedules)
    expected = [plain_positions(schedule) for schedule in schedules]
    for moment in moments:
        assert positions.of(moment).tolist() == [row.get(moment, NEVER) for row in expected]


def test_every_spmv_schedule_has_its_own_vector_and_no_column_repeats():
    matrix = embed(SPMV, spmv_schedules()).matrix
    assert len(np.unique(matrix, axis=0)) == len(spmv_schedules())
    columns = np.hstack([matrix, ~matrix, np.ones((len(matrix), 1), bool)])
    assert len({column.tobytes() for column in columns.T}) == columns.shape[1]


def test_that_a_stream_wait_exists_is_said_plainly_and_never_as_an_order():
    embedding = embed(SPMV, spmv_schedules())
    wait = Moment("stream_wait", "y_local", "", "y_sum")
    column = embedding.matrix[:, embedding.keys.index(("waits", "y_local", "y_sum"))]
    assert column.tolist() == [wait in plain_positions(s) for s in spmv_schedules()]
    assert before(run("pack"), wait) not in embedding.keys


def test_the_plainest_of_equal_features_is_kept():
    [key] = embed(SPMV, [spmv_schedules()[0], spmv_schedules()[-1]]).keys
    assert key[1] == key[5] == "run"


@pytest.mark.parametrize("structure", [SPMV, structures.tuned(), grouped_halo(5)])
def test_keys_survive_json_and_words_are_plain(structure):
    schedules = drawn(structure, 3, 60)
    embedding = embed(structure, schedules)
    keys = json.loads(json.dumps(embedding.keys))
    assert (evaluate(keys, structure, schedules) == embedding.matrix).all()
    wording = Wording(structure)
    texts = [wording.text(key, truth) for key in embedding.keys for truth in (True, False)]
    assert len(set(texts)) == len(texts)
    assert not [text for text in texts if re.search(r"\b(not|None)\b|[<>{]", text, re.I)]


def test_keys_carry_over_to_a_staged_program():
    direct = [Step.run("pack", 0), Step.record(0, 0), Step.host_wait(0), Step.run("post_send")]
    staged = [Step.run("pack", 1), Step.run("copy", 1), Step.record(7, 1), Step.host_wait(7)]
    schedules = [Schedule.of(direct), Schedule.of([*staged, Step.run("post_send")])]
    keys = [
        before(Moment("host_wait", "pack"), run("post_send")),
        before(run("pack"), run("copy")),
        before(run("copy"), run("pack")),
        ("same_stream", "pack", "copy"),
        ("same_stream", "absent", "missing"),
    ]
    assert evaluate(keys, SPMV, schedules).tolist() == [[1, 0, 0, 0, 0], [1, 1, 0, 1, 0]]


def test_group_features_count_members():
    structure = grouped_halo(6)
    schedules = drawn(structure, 3, 60)
    keys = [before(run("pack", rank), run("interior")) for rank in ("first", "last")]
    keys += [("shares", "pack", part, "interior") for part in ("some", "all")]
    keys += [("spread", "pack", 3), ("syncs", "host_wait", 5)]
    for schedule, row in zip(schedules, evaluate(keys, structure, schedules), strict=True):
        earlier = schedule.order[: schedule.order.index("interior")]
        streams = {step.op: step.stream for step in schedule.steps}
        packs = [streams[f"pack_{index}"] for index in range(6)]
        counts = sum(op.startswith("pack") for op in earlier), packs.count(streams["interior"])
        waits = sum(step.kind == "host_wait" for step in schedule.steps)
        expected = [count >= level for count in counts for level in (1, 6)]
        assert row.tolist() == [*expected, len(set(packs)) == 3, waits >= 5]


def test_right_after_looks_past_syncs_and_no_further():
    key = ("next", *run("pack"), *run("post_send"))
    assert key in embed(SPMV, spmv_schedules()).keys
    expected = [("pack", "post_send") in pairwise(s.order) for s in spmv_schedules()]
    assert evaluate([key], SPMV, spmv_schedules())[:, 0].tolist() == expected
    assert Wording(SPMV).text(key, True) == "call post_send right after pack"


def test_a_stream_of_its_own_and_late_waits_match_a_plain_walk():
    keys, seen = [("alone", "y_local"), ("late_waits",)], set()
    needs = {"post_send": "pack"}
    for schedule, row in zip(spmv_schedules(), evaluate(keys, SPMV, spmv_schedules()), strict=True):
        streams = {step.op: step.stream for step in schedule.steps if step.op}
        places, late = plain_positions(schedule), True
        for index, step in enumerate(schedule.steps):
            following = next((later.op for later in schedule.steps[index:] if later.op), None)
            if step.kind == "host_wait" and following:
                late &= places.get(Moment("host_wait", needs.get(following))) == index
        assert row.tolist() == [list(streams.values()).count(streams["y_local"]) == 1, late]
        seen.add(tuple(row))
    assert len(seen) == 4


def test_a_large_program_names_no_member_of_a_group():
    structure = grouped_halo(26)
    embedding = embed(structure, drawn(structure, 4, 12))
    assert 30 < len(embedding.keys) < 1000
    wording = Wording(structure)
    assert not [key for key in embedding.keys if re.search(r"_\d", wording.text(key, True))]


def test_no_schedules_and_unknown_keys():
    assert embed(SPMV, []).matrix.shape == (0, 0)
    with pytest.raises(InputError, match="sideways"):
        evaluate([("sideways", "pack")], SPMV, spmv_schedules()[:1])


@pytest.mark.parametrize(
    ("structure", "key", "yes", "no"),
    [
        (
            SPMV,
            before(run("y_local"), Moment("host_wait", "pack")),
            "launch y_local before the host waits for pack",
            "make the host wait for pack before y_local is launched",
        ),
        (
            SPMV,
            before(Moment("record", "pack"), Moment("record", "y_local")),
            "record the event for pack before the event for y_local is recorded",
            "record the event for y_local no later than the event for pack is recorded",
        ),
        (
            SPMV,
            before(run("wait_send"), Moment("stream_wait", "y_local", "", "y_sum")),
            "call wait_send before y_sum's stream waits for y_local",
            "make y_sum's stream wait for y_local before wait_send is called, or never",
        ),
        (
            SPMV,
            ("waits", "y_local", "y_sum"),
            "make y_sum's stream wait for y_local",
            "avoid making y_sum's stream wait for y_local",
        ),
        (
            grouped_halo(6),
            before(run("post_recv", "last"), run("pack", "first")),
            "call every post_recv before the first pack",
            "launch the first pack before the last post_recv",
        ),
        (
            grouped_halo(3),
            before(run("pack_1"), run("pack", "last")),
            "launch pack_1 before the last pack",
            "launch every other pack before pack_1",
        ),
        (
            structures.tuned(),
            before(run("upload"), run("store")),
            "launch upload before store",
            "call store before upload, if upload runs",
        ),
        (
            structures.tuned(),
            ("is", "variant", "warp"),
            "transform uses the warp kernel",
            "transform uses the thread kernel, or that choice is unused",
        ),
        (
            structures.tuned(),
            ("at_least", "block", 128),
            "block is at least 128",
            "block is 64, or unused",
        ),
        (structures.tuned(), ("is", "place", "host"), "place is host", "place is device"),
    ],
)
def test_wording(structure, key, yes, no):
    assert [Wording(structure).text(key, truth) for truth in (True, False)] == [yes, no]


def test_conditions_merge_into_lines():
    answers = [
        (before(run("y_local"), run("pack")), False),
        (before(run("y_local"), run("wait_send")), True),
        (("same_stream", "pack", "y_local"), False),
        (before(run("wait_recv"), run("y_local")), False),
    ]
    assert Wording(SPMV).lines(answers) == [
        "launch pack before y_local, on different streams",
        "launch y_local before wait_send and wait_recv",
    ]
    tuned = structures.tuned()
    wide = replace(tuned.decisions[2], values=(32, 64, 128, 256))
    bounds = [(("at_least", "block", 64), True), (("at_least", "block", 256), False)]
    assert Wording(replace(tuned, decisions=(wide,))).lines(bounds) == ["block is from 64 to 128"]


def test_a_feature_knows_its_ops():
    ops = Wording(grouped_halo(2)).ops(("shares", "pack", "some", "interior"))
    assert ops == {"pack_0", "pack_1", "interior"}
