"""Run random schedules of every bundled program. STAGING says how messages travel."""

import os
from collections import Counter
from unittest.mock import patch

import cupy

from dse.execute.backends.choose import choose_staging
from dse.execute.binding import Bound
from dse.measure.trace import trace
from tests.cuda.double.device import slow_calls
from tests.cuda.double.kernels import launches
from tests.cuda.ranks import CASES, bench_of, bundled, report, varied_schedules, world

SCHEDULES = 8


def run_case(case, staging):
    problems, decisions = [], []
    with bench_of(lambda: bundled(case), staging) as (bench, space):
        for schedule in varied_schedules(space, SCHEDULES):
            problems.append(bench.check(bench.bind(schedule)))
            decisions.append(schedule.decisions)
        spans = trace(bench, schedule)
        timed, slow = measure_watching(bench, schedule)
        ops = space.structure.active_ops(schedule.choices)
    return {
        "problems": problems,
        "decisions": decisions,
        "copies": sum(op.staging for op in ops),
        "timed": [timed.status, timed.message, timed.seconds],
        "slow calls": slow,
        "spans": [span._asdict() for span in spans],
        "streams": {step.op: step.stream for step in schedule.steps if step.op},
    }


def measure_watching(bench, schedule):
    """A trial, and what was allocated, compiled or created while the schedule ran."""
    slow, run = Counter(), Bound.run

    def allocate(nbytes):
        raise AssertionError(f"{nbytes} bytes were allocated inside the timer")

    def watched(bound, iterations=1):
        before = slow_calls.copy()
        with cupy.cuda.using_allocator(allocate):
            run(bound, iterations)
        slow.update(slow_calls - before)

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
