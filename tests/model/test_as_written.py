"""What sim charges for a program's own syncs and blocking calls, and what polling saves."""

import pytest

import dse
from dse.core.structure import DELETED, POLLING
from dse.measure.sim import SimBench
from dse.model.timeline.platform import DEFAULTS, Platform
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.program.building import nothing


def microseconds(program, decisions=None, order=(), ops=None, **settings):
    """On a platform where only what is named takes any time."""
    free = {name: 0.0 for name, value in DEFAULTS.items() if value < 1e-3}
    settings = free | {name: value * 1e-6 for name, value in settings.items()}
    ops = {op: {key: n * 1e-6 for key, n in costs.items()} for op, costs in (ops or {}).items()}
    structure = finish(program).structure
    schedule = arrange(GeneratedSpace(structure, 1), decisions, order)
    seconds = SimBench(structure, Platform("test", settings, ops), 0).seconds(schedule)
    return pytest.approx(seconds * 1e6, abs=0.01)


def test_a_sync_keeps_the_host_from_launching_ahead_and_records_no_event():
    p = dse.Program("two")
    x = p.buffer("x", 1)
    p.kernel("a", nothing, writes=x)
    p.synchronize()
    p.kernel("b", nothing, updates=x)
    p.synchronize()
    costs = {"ops": {"a": {"seconds": 20}, "b": {"seconds": 20}}, "launch": 4, "record": 1}
    assert microseconds(p, host_lag=2, **costs) == 2 * (4 + 20 + 2)
    assert microseconds(p, {"sync": DELETED}, host_lag=2, **costs) == 4 + 20 + 20 + 2


def exchanging(blocking):
    p = dse.Program("halo")
    out, into = p.input("out", [0.0]), p.buffer("into", 1)
    requests = p.exchange(out, into, to=0, source=0, blocking=blocking)
    p.kernel("bulk", nothing, writes=p.buffer("bulk", 1))
    if not blocking:
        p.allow_polling()
        p.synchronize()
        p.wait(*requests)
    return p


def test_a_blocking_exchange_is_one_call_that_nothing_overlaps():
    costs = {"ops": {"bulk": {"seconds": 50}}, "latency": 30, "call": 1}
    assert microseconds(exchanging(True), **costs) == 30 + 1 + 50
    parted = ["post_send", "post_recv", "bulk"]
    assert microseconds(exchanging(True), order=parted, **costs) == 2 + 50


def test_polling_hides_what_mpi_does_only_inside_its_calls():
    costs = {"ops": {"bulk": {"seconds": 50}}, "progress": 30}
    assert microseconds(exchanging(False), **costs) == 50 + 30
    assert microseconds(exchanging(False), {POLLING: "on"}, **costs) == 50
