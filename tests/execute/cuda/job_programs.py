"""Run random schedules of every bundled program. STAGING says how messages travel."""

import os
from collections import Counter
from unittest.mock import patch

import cupy

from dse.execute.backends.choose import choose_staging
from dse.execute.binding import Bound
from dse.measure.checking.compared import checks_of
from dse.measure.trace import trace
from dse.program.buffers import to_numpy
from tests.execute.cuda.double.device import slow_calls
from tests.execute.cuda.double.kernels import launches
from tests.execute.cuda.ranks import CASES, bench_of, bundled, report, varied_schedules, world

SCHEDULES = 8


def run_case(case, staging):
    problems, decisions, called_back = [], [], set()
    with bench_of(lambda: bundled(case), staging) as (bench, space):
        for schedule in varied_schedules(space, SCHEDULES):
            bound = bench.bind(schedule)
            problems.append(bench.check(bound))
            called_back.update(bound.called_back)
            decisions.append(schedule.decisions)
        spans = trace(bench, schedule).spans
        timed, slow = measure_watching(bench, schedule)
        ops = space.structure.active_ops(schedule.choices)
    return {
        "problems": problems,
        "decisions": decisions,
        "copies": sum(op.staging for op in ops),
        "timed": [timed.status, timed.message, timed.seconds],
        "slow calls": slow,
        "called back": sorted(called_back),
        "answers": answers(case, staging),
        "spans": [span._asdict() for span in spans],
        "streams": {step.op: step.stream for step in schedule.steps if step.op},
    }


def answers(case, staging):
    """What each executor leaves in the checked buffers after the same schedules."""
    found = []
    for name in ("native", "python"):
        with bench_of(lambda: bundled(case), staging, name) as (bench, space):
            found.append([])
            for schedule in varied_schedules(space, 3):
                assert bench.check(bench.bind(schedule)) == ""
                for each in checks_of(bench.plan, schedule.choices, schedule.choices):
                    found[-1] += to_numpy(bench.binder.memory.array(each.buffer)).ravel().tolist()
    return found


def measure_watching(bench, schedule):
    """A trial, and what was allocated, compiled or created while the schedule ran."""
    slow, run = Counter(), Bound.run

    def allocate(nbytes):
        raise AssertionError(f"{nbytes} bytes were allocated inside the timer")

    def watched(bound, iterations=1):
        before = slow_calls.copy()
        with cupy.cuda.using_allocator(allocate):
            seconds = run(bound, iterations)
        slow.update(slow_calls - before)
        return seconds

    with patch.object(Bound, "run", watched):
        return bench.measure(schedule), slow


def main():
    staging = os.environ["STAGING"]
    if staging != "all" and "DOUBLE_AWARE_MPI" not in os.environ:
        staging = choose_staging("cuda", world())
        if staging == "all":
            return {"unsupported": True}
    return {case: run_case(case, staging) for case in CASES} | {"launches": launches}


report(main())
