import subprocess
import sys
from dataclasses import replace

import pytest

from dse.core.journal import End, Part, Traced
from dse.core.spans import Span
from dse.core.trial import Retime
from dse.findings import health
from dse.findings.findings import analyse
from dse.findings.floor import measured_floor, roofline
from dse.measure.sim import SimBench
from dse.model.timeline.platform import Platform
from dse.space.base import all_schedules
from dse.space.generated import GeneratedSpace
from tests import structures
from tests.jobs import environment
from tests.report.records import MICRO, before, live, run, with_roofline


@pytest.fixture(scope="module")
def findings():
    return analyse(live(run(120)))


def test_the_planted_decisions_lead_with_their_costs(findings):
    assert [effect.advice for effect in findings.leading] == [
        "launch y_local before post_send",
        "call post_recv before post_send",
    ]
    assert [effect.seconds / MICRO for effect in findings.leading] == pytest.approx(
        [20, 8], rel=0.1
    )


def test_advice_that_only_helps_slow_schedules_does_not_lead():
    def habits(schedule):
        return [before(schedule, op, "post_send") for op in ("y_local", "post_recv")]

    def micros(schedule):
        early_kernel, early_receive = habits(schedule)
        return 100 if early_kernel else 140 - 10 * early_receive

    record = run(120, micros)
    record.trials[:] = [trial for trial in record.trials if not all(habits(trial.schedule))]
    record.header = replace(record.header, candidates=tuple(t.schedule for t in record.trials))
    found = analyse(live(record))
    assert "call post_recv before post_send" in found.book.rules[1].lines
    assert [effect.advice for effect in found.leading] == ["launch y_local before post_send"]


def test_only_decisions_shown_to_be_free_make_no_difference(findings):
    assert "whether y_local and y_remote share a stream" in findings.without_effect
    assert "the order of post_recv and post_send" not in findings.without_effect
    noisy = analyse(live(run(30, lambda _: 100, noise=0.15)))
    assert (noisy.book.rules, noisy.leading, noisy.without_effect) == ((), (), ())


def test_a_critical_path_adds_up_to_its_timeline(findings):
    assert [line.traced for line in findings.timelines] == [True, True]
    assert findings.model is None
    for line in findings.timelines:
        assert sum(line.activities.values()) == pytest.approx(line.seconds)


def test_a_wait_counts_only_after_the_work_that_it_waits_for():
    record = with_roofline(run(1, lambda _: 100, structures.chain(1)), {"op0": (50, 0, 0)})
    spans = [
        Span("host", "op0", 0, 10, 0, critical=True),
        Span("host", "record", 10, 15, 1),
        Span("stream 0", "op0", 20, 90, 0, critical=True),
        Span("host", "wait", 15, 100, 2, waiting=True, critical=True),
    ]
    record.entries.append(Traced(0, spans))
    found = analyse(record)
    assert found.timelines[0].activities == {
        "stream work": 70,
        "delays": 20,
        "launches and syncs": 10,
    }
    assert found.launch_share == 0.15


@pytest.mark.parametrize(
    ("local", "remote", "expected"),
    [
        # µs alone, flops and bytes. The chain is pack, y_remote and y_sum, or y_local and y_sum.
        ((30, 0, 1e5), (40, 0, 1e5), ("chain", 47)),
        ((40, 0, 3.5e5), (40, 0, 3.5e5), ("memory", 70)),
        ((40, 3e6, 0), (40, 3e6, 0), ("arithmetic", 60)),
        # y_local beats the memory roof, so the roof binds nothing, though 80 µs is under the best.
        ((40, 0, 7e5), (40, 0, 1e5), ("chain", 47)),
        # Neither 150 µs of chain nor 140 µs of traffic can bound a time of 100 µs.
        ((145, 0, 7e5), (90, 0, 7e5), None),
    ],
)
def test_the_floor_is_the_highest_bound_that_nothing_has_beaten(local, remote, expected):
    kernels = {"pack": (2, None, None), "y_local": local, "y_remote": remote, "y_sum": (5, 0, 0)}
    record = with_roofline(run(1), kernels)
    bound = measured_floor(record, roofline(record), 100 * MICRO).binding
    assert (bound and (bound.kind, round(bound.seconds / MICRO))) == expected


def test_the_modelled_floor_is_under_every_schedule_of_the_space():
    structure = structures.spmv()
    platform = Platform(ops={"y_remote": {"seconds": 40e-6}, "y_local": {"seconds": 30e-6}})
    bench = SimBench(structure, platform, 0)
    fastest = min(map(bench.seconds, all_schedules(GeneratedSpace(structure, 2))))
    record = run(3, lambda _: 1000, backend="sim")
    record.header = replace(record.header, environment={"platform": platform.to_json()})
    floor = analyse(record).floor
    assert floor.modelled
    assert "y_remote" in floor.binding.ops
    assert 0.7 * fastest < floor.binding.seconds <= fastest


def test_progress_follows_the_latest_part():
    record = run(2)
    assert health.progress(record).state == "finished"
    record.entries.append(Part(part=1, budget=9))
    assert health.progress(record)[:5] == ("unfinished", "", "", 9, 2)
    record.entries.append(End("stopped", "SIGTERM", part=1))
    assert health.progress(record)[:3] == ("stopped", "stopped", "SIGTERM")


def test_drift_within_a_group_stands_apart_from_differences_between_groups():
    record = run(20)
    record.trials[1::2] = [replace(trial, group=1) for trial in record.trials[1::2]]
    for after in range(0, 21, 2):
        record.retimes.append(Retime(0, "drift", 100 * (1 + after / 200), (), after))
        record.retimes.append(Retime(0, "drift", 157.5, (), after, group=1))
    noise = health.noise(record)
    assert noise.groups == pytest.approx({0: 1, 1: 1.5})
    assert noise.drift == pytest.approx(0.09, abs=0.015)


def test_finding_the_best_trial_loads_no_heavy_library():
    code = "import sys, dse.findings.finalists; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert not {"sklearn", "scipy", "numba", "mpi4py", "cupy"} & set(output.split())
