"""Each op's time with nothing beside it.

The schedule is run one step at a time, so every op meets the data and the caches that the ops
before it left, and an op that works in place is never applied twice.
"""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from dse.core.schedule import Schedule
from dse.core.structure import Op
from dse.measure.checking.serial import Serial
from dse.measure.ranks import Ranks
from dse.program.kernels import Call

_MIN_RUNS, _MAX_RUNS, _SECONDS = 2, 20, 0.1


def time_ops(ranks: Ranks, schedule: Schedule, hold: Call) -> list[dict[str, Any]]:
    """Collective. The least of a few runs of each op and transfer, on its slowest rank.

    A transfer is timed from its last post, and listed under its last wait.
    """
    serial, backend = Serial(ranks, tuple(schedule.decisions.items())), ranks.backend
    ops = {op.name: op for op in serial.orders.ops}
    calls = dict(zip(ops, serial.calls, strict=True))
    stretches = list(_stretches([ops[name] for name in schedule.order if name in ops]))
    (start, started), (stop, stopped) = backend.stamp(0), backend.stamp(0)

    def on_the_stream(busy: Sequence[Call]) -> float:
        loop = backend.executor.loop([start, *busy, stop])
        backend.start_clock()
        hold()  # Queued behind other work, the op follows its stamp without waiting for the launch.
        loop.run()
        backend.drain()
        return stopped() - started()

    def alone(stretch: list[Op]) -> float:
        ranks.heartbeat.beat(f"running {stretch[0].name} alone")
        busy = [call for op in stretch if (call := calls[op.name])]
        ranks.comm.Barrier()
        if not busy:
            return 0.0
        if stretch[0].on_stream:
            return on_the_stream(busy)
        seconds = backend.executor.loop(busy).run()
        backend.drain()
        return seconds

    runs: list[list[float]] = []
    began, spent = perf_counter(), 0.0
    while len(runs) < (_MAX_RUNS if spent < _SECONDS else _MIN_RUNS):
        ranks.memory.restore()
        runs.append([*map(alone, stretches), on_the_stream([])])
        spent = max(ranks.comm.allgather(perf_counter() - began))
    *least, stamps = np.min(runs, axis=0)
    listed = [stretch[-1] for stretch in stretches]
    # The stamps' own cost comes off, but never so much that an op would seem to take no time.
    mine = [
        max(seconds - stamps, seconds / 2) if op.on_stream else seconds
        for op, seconds in zip(listed, least, strict=True)
    ]
    return [
        {"name": op.name, "seconds": float(seconds), "flops": op.flops, "bytes": op.bytes}
        for op, seconds in zip(listed, np.max(ranks.comm.allgather(mine), axis=0), strict=True)
        if op.kind != "post"
    ]


def _stretches(ops: list[Op]) -> Iterator[list[Op]]:
    """Each op by itself, except that a transfer's waits follow its last post at once."""
    last_posts = {op.message: op for op in ops if op.kind == "post"}
    waits = [op for op in ops if op.kind == "wait"]
    for op in ops:
        if last_posts.get(op.message) is op:
            yield [op, *(each for each in waits if each.message == op.message)]
        elif op.kind != "wait":
            yield [op]
