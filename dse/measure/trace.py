"""A timeline of one iteration, from a run outside the timer with a stamp around every step."""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter

from dse.core.schedule import Schedule
from dse.core.structure import Op
from dse.core.trial import Span
from dse.execute.binding import Bound
from dse.measure.bench import LiveBench
from dse.program.kernels import Call

_MAX_RUNS, _SECONDS = 15, 0.3
_Interval = tuple[float, float]


def trace(bench: LiveBench, schedule: Schedule) -> list[Span]:
    """Collective. The slowest rank's timeline, in the least disturbed of a few runs."""
    bound = bench.bind(schedule)
    ops = {op.name: op for op in bench.binder.plan.structure.active_ops(schedule.choices)}
    tracer = _Tracer(bench, bound)
    runs: list[tuple[float, int, list[Span]]] = []
    while len(runs) < 2 or (len(runs) < _MAX_RUNS and sum(run[0] for run in runs) < _SECONDS):
        host, streams = tracer.run()
        seconds, rank = max(bench.comm.allgather((host[-1][1], bench.comm.Get_rank())))
        runs.append((seconds, rank, _spans(schedule, ops, host, streams)))
    _, rank, spans = min(runs, key=lambda run: run[0])
    chosen: list[Span] = bench.comm.bcast(spans, root=rank)
    return chosen


class _Tracer:
    def __init__(self, bench: LiveBench, bound: Bound) -> None:
        self._bench = bench
        self._bound = bound
        self._calls: list[list[Call]] = [[] for _ in bound.schedule.steps]
        for index, call in zip(bound.steps, bound.calls, strict=True):
            self._calls[index].append(call)
        stamp = bench.binder.backend.stamp
        self._stamps: dict[int, list[tuple[Call, Callable[[], float]]]] = {
            index: [stamp(step.stream), stamp(step.stream)]
            for index, step in enumerate(bound.schedule.steps)
            if step.stream is not None and step.kind != "record"
        }

    def run(self) -> tuple[list[_Interval], dict[int, _Interval]]:
        binder = self._bench.binder
        self._bench.pulse.beat("tracing the schedule", self._bound)
        binder.memory.restore()
        self._bench.comm.Barrier()
        binder.backend.start_clock()
        origin = perf_counter()
        host = []
        for index, calls in enumerate(self._calls):
            stamps = self._stamps.get(index)
            if stamps:
                stamps[0][0]()
            start = perf_counter()
            for call in calls:
                call()
            host.append((start - origin, perf_counter() - origin))
            if stamps:
                stamps[1][0]()
        binder.backend.drain()
        return host, {
            index: (first[1](), last[1]()) for index, (first, last) in self._stamps.items()
        }


def _spans(
    schedule: Schedule, ops: dict[str, Op], host: list[_Interval], streams: dict[int, _Interval]
) -> list[Span]:
    spans: list[Span] = []
    causes: dict[int, list[int | None]] = defaultdict(list)  # What each span had to wait for.
    latest: dict[object, int | None] = defaultdict(lambda: None)  # By stream, event or transfer.

    def add(span: Span, *after: int | None) -> int:
        causes[len(spans)] += after
        spans.append(span)
        return len(spans) - 1

    for index, step in enumerate(schedule.steps):
        op = ops.get(step.op or "")
        label = step.op or str(step)
        awaited = latest["event", step.event] if step.kind != "record" else None
        waits = step.kind == "host_wait" or (op is not None and op.kind == "wait")
        call = Span("host", label, *host[index], index, waits)
        latest["host"] = issued = add(call, latest["host"], awaited if waits else None)
        if index in streams:
            work = Span(f"stream {step.stream}", label, *streams[index], index, op is None)
            latest[step.stream] = add(work, issued, latest[step.stream], awaited)
        elif step.kind == "record":
            latest["event", step.event] = latest[step.stream]
        elif op is not None and op.kind == "post":
            latest[op.message, op.transfer] = issued
        elif op is not None and (post := latest[op.message, op.transfer]) is not None:
            # MPI does not say when a transfer ended, only that it has by the end of its wait.
            add(Span("messages", spans[post].label, spans[post].start, call.end, spans[post].step))
    current = latest["host"]
    while current is not None:
        spans[current] = spans[current]._replace(critical=True)
        earlier = (cause for cause in causes[current] if cause is not None)
        current = max(earlier, key=lambda cause: spans[cause].end, default=None)
    return spans
