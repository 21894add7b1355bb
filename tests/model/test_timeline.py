import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.core.schedule import Schedule, Step
from dse.measure.sim import SimBench
from dse.model.timeline.explain import timeline_on
from dse.model.timeline.messages import messages
from dse.model.timeline.platform import DEFAULTS, FRACTIONS, OP_KEYS, Platform
from dse.model.timeline.ranks import Ranks
from dse.records.observed import observed_structure
from dse.space.base import draw
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.model.reference import reference_seconds
from tests.rulebook.records import spmv_schedules

SPMV = structures.spmv()
OVERHEADS = "overhead launch start_delay record stream_wait stream_lag host_wait host_lag jitter"
FREE = dict.fromkeys([*OVERHEADS.split(), "call", "latency", "progress", "lag"], 0.0)


def random_platform(structure, rng):
    def number(key):
        return rng.uniform(0.05, 1) if key in FRACTIONS else rng.lognormvariate(-13, 1)

    ops = {name: {key: number(key) for key in OP_KEYS} for name in structure.op_names}
    return Platform("", {key: number(key) for key in DEFAULTS} | {"jitter": 0.0}, ops)


@given(structures.programs(), st.integers(0, 1000))
@settings(max_examples=150)
def test_the_engine_agrees_with_a_plain_simulation(program, seed):
    structure, _ = program
    rng = random.Random(seed)
    schedule, platform = draw(GeneratedSpace(*program), rng), random_platform(structure, rng)
    seconds = SimBench(structure, platform, 0).seconds(schedule)
    assert seconds == pytest.approx(reference_seconds(structure, platform, schedule), rel=1e-7)


@pytest.mark.parametrize(
    ("share", "fairness", "ends"),
    [(0.5, 0, [2, 4]), (1, 0, [2, 6]), (1, 1, [4, 6]), (0.75, 1, [3, 5])],
)
def test_kernels_share_the_gpu(share, fairness, ends):
    structure = structures.independent(2)
    ops = {"op0": {"seconds": 2, "share": share}, "op1": {"seconds": 4, "share": share}}
    schedule = Schedule.of([Step.run("op0", 0), Step.run("op1", 1)])
    spans = timeline_on(
        Ranks(structure, Platform("", FREE | {"fairness": fairness}, ops)), schedule
    )
    assert [span.end for span in spans] == pytest.approx(ends)


def test_a_near_tie_costs_a_quarter_of_the_jitter():
    ops = {"wait_send": {"transfer": 0}}
    structure = structures.build("one", *structures.exchange("m"))
    schedule = arrange(GeneratedSpace(structure, 1), order=["post_send", "post_recv", "wait_send"])
    bench = SimBench(structure, Platform("", FREE | {"jitter": 4.0}, ops), 0)
    assert bench.seconds(schedule) == pytest.approx(1 + 3**2 / 16)


@pytest.mark.parametrize(
    ("local", "path"),
    [
        (9, ["pack", "y_local", "y_remote", "y_sum"]),
        (2, ["pack", "message after post_recv", "y_remote", "y_sum"]),
    ],
)
def test_the_critical_path_follows_what_is_slower(local, path):
    ops = {name: {"seconds": 1} for name in ("pack", "y_remote", "y_sum")}
    ops |= {"y_local": {"seconds": local}, "wait_send": {"transfer": 5}}
    order = ["pack", "post_send", "post_recv", "y_local"]
    schedule = arrange(GeneratedSpace(SPMV, 1), order=order)
    spans = timeline_on(Ranks(SPMV, Platform("", FREE, ops)), schedule)
    assert [span.label for span in spans if span.critical] == path
    assert {span.lane for span in spans if span.waiting} == {"host"}


def test_lengthening_an_op_delays_the_end_exactly_when_it_is_critical():
    rng = random.Random(0)
    for schedule in rng.sample(spmv_schedules(), 30):
        platform = random_platform(SPMV, rng)
        ops = {op: {**entry, "share": 0, "transfer_share": 0} for op, entry in platform.ops.items()}
        platform = replace(platform, ops=ops)
        spans = timeline_on(Ranks(SPMV, platform), schedule)
        before = SimBench(SPMV, platform, 0).seconds(schedule)
        assert max(span.end for span in spans) == pytest.approx(before)
        for op in SPMV.op_names:
            longer = ops | {op: ops[op] | {"seconds": ops[op]["seconds"] + 1e-12}}
            after = SimBench(SPMV, replace(platform, ops=longer), 0).seconds(schedule)
            own = [span for span in spans if span.label == op and not span.waiting]
            assert (after - before > 5e-13) == own[-1].critical


def test_a_table_shows_which_ops_post_and_which_wait():
    names = dict(zip(SPMV.op_names, "hgfedcba", strict=True))
    schedules = [
        Schedule.of(
            [Step.run("x"), *(s._replace(op=s.op and names[s.op]) for s in steps), Step.run("y")]
        )
        for steps, _, _ in spmv_schedules()
    ]
    [message] = messages(observed_structure("table", schedules))
    assert {op.name for op in message.posts} == {names["post_send"], names["post_recv"]}
    assert {op.name for op in message.waits} == {names["wait_send"], names["wait_recv"]}
