"""The simulation's inner loop, which Numba compiles. Read `run_batch` first.

The host runs through its tasks in order. The lanes are advanced only when the host waits for one
of their tasks: it launches nothing meanwhile, so all that could compete with that task is known.
"""

from typing import Any, NamedTuple

import numpy as np

from dse.compiled import inner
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
    Floats,
    Rows,
)

LANE_STATE = np.dtype(
    [
        ("first", np.int64),  # Its first task.
        ("head", np.int64),  # The task that is running, or is next.
        ("urgent", np.int64),
        ("free", np.float64),  # When its last task ended.
        ("left", np.float64),  # The work that remains of the running task, or _NONE.
        ("demand", np.float64),  # The share of the device that this task needs.
        ("rate", np.float64),  # The share of its full speed that it gets.
    ]
)
_NONE = -1
_TINY = 1e-9


class _State(NamedTuple):
    """One schedule on one platform."""

    rows: Rows
    values: Floats
    issued: Floats
    start: Floats
    end: Floats  # _NONE until the task has ended.
    following: Any  # The next task in the same lane.
    lanes: Any
    running: Any  # The busy lanes, in the order that they started.


def run_batch(
    all_rows: Rows,
    bounds: Any,
    values: Floats,
    seconds: Floats,
    clocks: Floats,
    following: Any,
    lanes: Any,
    running: Any,
) -> None:
    """Fill `seconds`, and the last schedule's `clocks`. The other arrays are room to work in."""
    for schedule in range(len(bounds) - 1):
        rows = all_rows[bounds[schedule] : bounds[schedule + 1]]
        _queue_up(rows, lanes, following)
        for platform in range(len(values)):
            own = clocks[min(platform, len(clocks) - 1)]
            state = _State(
                rows, values[platform], own[0], own[1], own[2], following, lanes, running
            )
            seconds[platform, schedule] = _run_host(state) / rows[0, ITERATIONS]


@inner
def _queue_up(rows: Rows, lanes: Any, following: Any) -> None:
    for lane in lanes:
        lane.first = len(rows)
    for task in range(len(rows) - 1, -1, -1):
        if rows[task, LANE] != HOST:
            lane = lanes[rows[task, LANE]]
            following[task] = lane.first
            lane.first = task
            lane.urgent = rows[task, URGENT]


@inner
def _run_host(state: _State) -> float:
    """Returns when the last task ends."""
    rows, values = state.rows, state.values
    for lane in state.lanes:
        lane.head, lane.free, lane.left = lane.first, 0.0, _NONE
    host, now, busy = 0.0, 0.0, 0
    for task in range(len(rows)):
        awaited = rows[task, AWAITED]
        on_host = rows[task, LANE] == HOST
        if on_host and awaited != _NONE:
            now, busy = _advance(state, task, awaited, now, busy)
            arrival = state.end[awaited] + values[rows[task, DELAY]]
            host = _meeting(host, arrival, values[JITTER])
        state.start[task] = host
        host += values[rows[task, COST]]
        state.issued[task] = host
        state.end[task] = host if on_host else _NONE
    _advance(state, len(rows), _NONE, now, busy)
    for lane in state.lanes:
        host = max(host, lane.free)
    return host


@inner
def _meeting(host: float, arrival: float, jitter: float) -> float:
    """Ranks are never quite in step, so a near tie costs more than either side."""
    overlap = jitter - abs(host - arrival)
    if overlap > 0:
        return max(host, arrival) + overlap * overlap / (4 * jitter)
    return max(host, arrival)


@inner
def _advance(state: _State, issued: int, awaited: int, now: float, busy: int) -> tuple[float, int]:
    """Run the first `issued` tasks until `awaited` ends, or all do. `busy` counts `running`."""
    lanes, running = state.lanes, state.running
    while awaited == _NONE or state.end[awaited] < 0:
        soonest, chosen, passed_a_sync = _next_start(state, issued)
        if passed_a_sync:
            continue
        ending = _NONE
        for place in range(busy):
            lane = lanes[running[place]]
            finish = now + lane.left / lane.rate
            if finish <= soonest:
                soonest, chosen, ending = finish, running[place], place
        if chosen == _NONE:
            break
        for place in range(busy):
            lane = lanes[running[place]]
            lane.left = max(lane.left - (soonest - now) * lane.rate, 0.0)
        now = soonest
        lane = lanes[chosen]
        if ending == _NONE:
            state.start[lane.head] = now
            lane.left = state.values[state.rows[lane.head, WORK]]
            lane.demand = state.values[state.rows[lane.head, SHARE]] + 1e-12
            running[busy] = chosen
            busy += 1
        else:
            state.end[lane.head] = lane.free = now
            lane.head, lane.left = state.following[lane.head], _NONE
            busy -= 1
            for place in range(ending, busy):
                running[place] = running[place + 1]
        _share_device(lanes, running, busy, state.values[FAIRNESS])
    return now, busy


@inner
def _next_start(state: _State, issued: int) -> tuple[float, int, bool]:
    """When the next work can start, and in which lane. Syncs take no time, and are passed."""
    rows = state.rows
    soonest, chosen, passed_a_sync = np.inf, _NONE, False
    for number in range(len(state.lanes)):
        lane = state.lanes[number]
        while lane.left < 0 and lane.head < issued:
            task = lane.head
            awaited = rows[task, AWAITED]
            cause = state.issued[task] if awaited == _NONE else state.end[awaited]
            if cause < 0:
                break
            ready = max(cause + state.values[rows[task, DELAY]], lane.free, state.issued[task])
            if rows[task, WORK]:
                if ready < soonest:
                    soonest, chosen = ready, number
                break
            state.start[task] = state.end[task] = lane.free = ready
            lane.head, passed_a_sync = state.following[task], True
    return soonest, chosen, passed_a_sync


@inner
def _share_device(lanes: Any, running: Any, busy: int, fairness: float) -> None:
    """Set each rate between an even slowdown for all and the first comer taking what it needs."""
    if busy == 1:
        lanes[running[0]].rate = 1.0
        return
    total = 0.0
    for place in range(busy):
        lane = lanes[running[place]]
        lane.rate = min(max((1.0 - total) / lane.demand, _TINY), 1.0)
        total += lane.demand
    for place in range(busy):
        lane = lanes[running[place]]
        lane.rate += fairness * (1.0 / max(total, 1.0) - lane.rate)
        if lane.demand < _TINY:
            lane.rate = 1.0  # It needs nothing that the others compete for.
    _favour_urgent(lanes, running, busy)


@inner
def _favour_urgent(lanes: Any, running: Any, busy: int) -> None:
    """Streams of high priority take what they lack from other streams' kernels."""
    lacking = held = 0.0
    for place in range(busy):
        lane = lanes[running[place]]
        if lane.urgent:
            lacking += (1.0 - lane.rate) * lane.demand
        elif running[place] >= FIRST_STREAM and lane.demand >= _TINY:
            held += lane.rate * lane.demand
    taken = min(lacking, held)
    if taken <= 0:
        return
    for place in range(busy):
        lane = lanes[running[place]]
        if lane.urgent:
            lane.rate += (1.0 - lane.rate) * taken / lacking
        elif running[place] >= FIRST_STREAM and lane.demand >= _TINY:
            lane.rate = max(lane.rate * (1.0 - taken / held), _TINY)
