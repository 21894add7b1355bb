"""Each op's time with nothing beside it.

The schedule is run one step at a time, so every op meets the data and the caches that the ops
before it left, and an op that works in place is never applied twice.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from dse.execute.binding import Bound
from dse.measure.bench import LiveBench
from dse.program.kernels import Call
from dse.space.instructions import step_by_step

_MIN_RUNS, _MAX_RUNS, _SECONDS = 2, 20, 0.1


def time_ops(bench: LiveBench, bound: Bound, hold: Callable[[], None]) -> list[dict[str, Any]]:
    """Collective. The least of a few runs of each op and transfer, on its slowest rank.

    A transfer is timed from its last post, and listed under its last wait.
    """
    schedule = bound.schedule
    ops = {op.name: op for op in bench.binder.plan.structure.active_ops(schedule.choices)}
    statements = bench.binder.plan.active(schedule.choices)
    # With the streams drained after every op, the syncs are not needed and one stream will do.
    lowered = step_by_step(bench.binder.plan.structure, schedule)
    calls = {
        step.op: bench.binder.bind_op(
            each._replace(stream=0), statements[each.name], schedule.decisions
        )
        for step, each in zip(schedule.steps, lowered, strict=True)
        if step.op and each.kind != "synchronize"
    }
    # Each stretch of calls is timed under a name. A transfer's waits follow its last post at once.
    stretches: list[tuple[str | None, list[str]]] = []
    members = defaultdict(list)
    for name in calls:
        members[ops[name].message, ops[name].kind].append(name)
    for name in calls:
        message, kind = ops[name].message, ops[name].kind
        if kind == "post" and name == members[message, kind][-1]:
            stretches.append((members[message, "wait"][-1], [name, *members[message, "wait"]]))
        elif kind != "wait":
            stretches.append((None if kind == "post" else name, [name]))
    timed = [name for name, _ in stretches if name]
    watch = _Stopwatch(bench, hold)
    runs: list[Sequence[float]] = []
    began, spent = perf_counter(), 0.0
    while len(runs) < (_MAX_RUNS if spent < _SECONDS else _MIN_RUNS):
        bench.binder.memory.restore()
        seconds = []
        for label, names in stretches:
            bench.heartbeat.beat(f"running {names[0]} alone")
            busy = [call for name in names if (call := calls[name])]
            if label is not None:
                bench.comm.Barrier()
                seconds.append(watch.time(busy, ops[label].on_stream))
            elif busy:
                busy[0]()
        runs.append([*seconds, watch.stamps()])
        spent = max(bench.comm.allgather(perf_counter() - began))
    *least, stamps = np.min(runs, axis=0)
    # The stamps' own cost comes off, but never so much that an op would seem to take no time.
    mine = [
        max(seconds - stamps, seconds / 2) if ops[name].on_stream else seconds
        for name, seconds in zip(timed, least, strict=True)
    ]
    slowest = np.max(bench.comm.allgather(mine), axis=0)
    return [
        {"name": name, "seconds": float(time), "flops": ops[name].flops, "bytes": ops[name].bytes}
        for name, time in zip(timed, slowest, strict=True)
    ]


class _Stopwatch:
    def __init__(self, bench: LiveBench, hold: Callable[[], None]) -> None:
        self._backend = bench.binder.backend
        self._hold = hold
        self._on_stream = self._backend.stamp(0), self._backend.stamp(0)

    def time(self, calls: Sequence[Call], on_stream: bool) -> float:
        if not calls:
            return 0.0
        if not on_stream:
            seconds = self._backend.executor.loop(calls).run()
            self._backend.drain()
            return seconds
        return self.stamps(*calls)

    def stamps(self, *calls: Call) -> float:
        """The time between two stamps on the stream, with these calls between them."""
        (start, started), (stop, stopped) = self._on_stream
        loop = self._backend.executor.loop([start, *calls, stop])
        self._backend.start_clock()
        # Queued behind other work, the op follows its stamp without waiting for the launch.
        self._hold()
        loop.run()
        self._backend.drain()
        return stopped() - started()
