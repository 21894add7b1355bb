"""Run compiled schedules on platforms. Numba compiles `loop.py` for it on first use."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from dse.model.timeline.tasks import LANE, Batch, Floats, Rows


class Trace(NamedTuple):
    """For each platform (rows) and task: when the host was done with it, its start and its end."""

    seconds: Floats  # For each iteration, if the schedule has several.
    issued: Floats
    start: Floats
    end: Floats


def simulate(batch: Batch, values: Floats) -> Floats:
    """Seconds an iteration, for each schedule (columns) and each row of quantities in `values`."""
    return _run(batch, values, traced=1)[0]


def trace(rows: Rows, values: Floats) -> Trace:
    seconds, clocks = _run(Batch.of([rows]), values, traced=len(values))
    return Trace(seconds[:, 0], *clocks.swapaxes(0, 1))


def _run(batch: Batch, values: Floats, traced: int) -> tuple[Floats, Floats]:
    from dse.model.timeline.loop import LANE_STATE

    tasks = np.diff(batch.bounds).max()
    lane_count = batch.rows[:, LANE].max() + 1
    seconds = np.empty((len(values), len(batch.bounds) - 1))
    clocks = np.zeros((traced, 3, tasks))
    room = np.zeros(tasks, int), np.zeros(lane_count, LANE_STATE), np.zeros(lane_count, int)
    _compiled()(batch.rows, batch.bounds, np.ascontiguousarray(values), seconds, clocks, *room)
    return seconds, clocks


@cache
def _compiled() -> Callable[..., None]:
    from dse.compiled import jit, specialise
    from dse.model.timeline.loop import LANE_STATE, run_batch

    # Of the types that `_run` passes.
    rows, ints, floats = np.zeros((1, 1), np.int32), np.zeros(1, int), np.zeros((1, 1))
    like = rows, ints, floats, floats, floats[None], ints, np.zeros(1, LANE_STATE), ints
    compiled: Callable[..., None] = specialise(jit(run_batch), like).entry_point
    return compiled
