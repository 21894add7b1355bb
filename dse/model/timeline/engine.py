"""The timeline simulation, compiled by Numba on first use.

The host runs through its tasks in order. The lanes are advanced only when the host waits for one
of their tasks: it launches nothing meanwhile, so all that could compete with that task is known.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dse.model.timeline.tasks import (
    AWAITED,
    COST,
    DELAY,
    FAIRNESS,
    FIRST_STREAM,
    HOST,
    ITERATIONS,
    JITTER,
    LANE,
    SHARE,
    URGENT,
    WORK,
    Batch,
    Floats,
    Rows,
)


class Trace(NamedTuple):
    """For each task: when the host was done with it, and when it started and ended."""

    seconds: float  # For each iteration, if the schedule has several.
    issued: Floats
    start: Floats
    end: Floats


def simulate(batch: Batch, values: Floats) -> Floats:
    """Seconds an iteration, for each schedule (columns) and each row of quantities in `values`."""
    return _call(batch, values)[0]


def trace(rows: Rows, values: Floats) -> Trace:
    seconds, clocks = _call(Batch.of([rows]), values[None])
    return Trace(float(seconds[0, 0]), *clocks)


def _call(batch: Batch, values: Floats) -> tuple[Floats, Floats]:
    seconds = np.empty((len(values), len(batch.bounds) - 1))
    clocks = np.zeros((3, np.diff(batch.bounds).max()))
    lanes = int(batch.rows[:, LANE].max()) + 1
    _compiled()(
        batch.rows,
        batch.bounds,
        np.ascontiguousarray(values),
        seconds,
        clocks,
        np.zeros((4, lanes)),
        np.zeros((4, lanes), dtype=np.int64),
        np.zeros(clocks.shape[1], dtype=np.int64),
    )
    return seconds, clocks


@cache
def _compiled() -> Callable[..., None]:
    from dse.compiled import jit, specialise

    # Of the types that `_call` passes.
    rows, floats, ints = np.zeros((1, 1), np.int32), np.zeros((1, 1)), np.zeros((1, 1), np.int64)
    like = rows, ints[0], floats, floats, floats, floats, ints, ints[0]
    compiled: Callable[..., None] = specialise(jit(_run), like).entry_point
    return compiled


def _run(
    rows: Rows,
    bounds: Any,
    values: Floats,
    seconds: Floats,
    clocks: Floats,
    lane_floats: Floats,
    lane_ints: Any,
    following: Any,
) -> None:
    # One flat function that allocates nothing, because users wait while Numba compiles it.
    issued, start, end = clocks[0], clocks[1], clocks[2]
    free, left, rate, demand = lane_floats[0], lane_floats[1], lane_floats[2], lane_floats[3]
    head, first, running, urgent = lane_ints[0], lane_ints[1], lane_ints[2], lane_ints[3]
    lanes = len(head)
    for schedule in range(len(bounds) - 1):
        base = bounds[schedule]
        count = bounds[schedule + 1] - base
        for lane in range(lanes):
            first[lane] = count
        for task in range(count - 1, -1, -1):
            lane = rows[base + task, LANE]
            if lane != HOST:
                following[task] = first[lane]
                first[lane], urgent[lane] = task, rows[base + task, URGENT]
        for platform in range(len(values)):
            fairness, jitter = values[platform, FAIRNESS], values[platform, JITTER]
            for lane in range(lanes):
                head[lane], free[lane], left[lane] = first[lane], 0.0, -1.0
            host = now = 0.0
            active = 0  # `running[:active]` holds the busy lanes, in the order that they started.
            for task in range(count + 1):
                awaited = -1
                if task < count:
                    row = base + task
                    awaited = rows[row, AWAITED]
                    if rows[row, LANE] != HOST or awaited < 0:
                        start[task] = host
                        host += values[platform, rows[row, COST]]
                        issued[task] = host
                        end[task] = host if rows[row, LANE] == HOST else -1.0
                        continue

                # Advance the lanes until the awaited task ends; after the last task, drain them.
                while awaited < 0 or end[awaited] < 0:
                    soonest, chosen, passed = np.inf, -1, False
                    for lane in range(lanes):
                        while left[lane] < 0 and head[lane] < task:
                            item = head[lane]
                            ready = issued[item]
                            other = rows[base + item, AWAITED]
                            if other >= 0:
                                if end[other] < 0:
                                    break
                                ready = end[other]
                            ready += values[platform, rows[base + item, DELAY]]
                            ready = max(ready, free[lane], issued[item])
                            if rows[base + item, WORK]:
                                if ready < soonest:
                                    soonest, chosen = ready, lane
                                break
                            start[item] = end[item] = free[lane] = ready
                            head[lane], passed = following[item], True
                    if passed:
                        continue
                    ending = -1
                    for place in range(active):
                        lane = running[place]
                        finish = now + left[lane] / rate[lane]
                        if finish <= soonest:
                            soonest, chosen, ending = finish, lane, place
                    if chosen < 0:
                        break
                    for place in range(active):
                        lane = running[place]
                        left[lane] = max(left[lane] - (soonest - now) * rate[lane], 0.0)
                    now, item = soonest, head[chosen]
                    if ending < 0:
                        start[item] = now
                        left[chosen] = values[platform, rows[base + item, WORK]]
                        demand[chosen] = values[platform, rows[base + item, SHARE]] + 1e-12
                        running[active] = chosen
                        active += 1
                    else:
                        end[item] = free[chosen] = now
                        head[chosen], left[chosen] = following[item], -1.0
                        active -= 1
                        for place in range(ending, active):
                            running[place] = running[place + 1]
                    if active == 1:
                        rate[running[0]] = 1.0
                        continue
                    # Between an even slowdown for all and the first comer taking what it needs.
                    total = 0.0
                    for place in range(active):
                        lane = running[place]
                        rate[lane] = min(max((1.0 - total) / demand[lane], 1e-9), 1.0)
                        total += demand[lane]
                    lacking = held = 0.0
                    for place in range(active):
                        lane = running[place]
                        rate[lane] += fairness * (1.0 / max(total, 1.0) - rate[lane])
                        if demand[lane] < 1e-9:
                            rate[lane] = 1.0  # It needs nothing that the others compete for.
                        elif urgent[lane]:
                            lacking += (1.0 - rate[lane]) * demand[lane]
                        elif lane >= FIRST_STREAM:
                            held += rate[lane] * demand[lane]
                    # Streams of high priority take what they lack from other streams' kernels.
                    taken = min(lacking, held)
                    for place in range(active if taken > 0 else 0):
                        lane = running[place]
                        if urgent[lane]:
                            rate[lane] += (1.0 - rate[lane]) * taken / lacking
                        elif lane >= FIRST_STREAM and demand[lane] >= 1e-9:
                            rate[lane] = max(rate[lane] * (1.0 - taken / held), 1e-9)

                if task < count:
                    # Ranks are never quite in step, so a near tie costs more than either side.
                    arrival = end[awaited] + values[platform, rows[base + task, DELAY]]
                    overlap = max(jitter - abs(host - arrival), 0.0)
                    host = max(host, arrival)
                    if overlap > 0:
                        host += overlap * overlap / (4 * jitter)
                    start[task] = host
                    host += values[platform, rows[base + task, COST]]
                    issued[task] = end[task] = host
            for lane in range(lanes):
                host = max(host, free[lane])
            seconds[platform, schedule] = host / rows[base, ITERATIONS]
