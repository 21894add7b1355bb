"""A timeline of one iteration, from runs outside the timer with stamps around the steps.

Reading the host's clock costs next to nothing, but a stamp on a GPU's stream costs as much as a
launch. So the host's lane comes from a run with no stamp on any stream. The streams are stamped in
further runs, a few steps in each, whose clocks are mapped onto the first by the host's steps.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dse.core.schedule import Schedule
from dse.core.spans import Span, SpanGraph
from dse.execute.binding import Bound
from dse.measure.bench import LiveBench
from dse.program.kernels import Call
from dse.space.instructions import Instruction

_MAX_RUNS, _SECONDS = 15, 0.1  # The quickest run is kept, as the least disturbed.
# Stamps are spread over passes, so that they slow each by at most this share.
_DISTORTION, _MAX_PASSES = 0.05, 12
_Interval = tuple[float, float]


class Trace(NamedTuple):
    spans: list[Span]
    cost: float  # The share that reading the clock added to the iteration that is drawn.


class _Pass(NamedTuple):
    seconds: float  # On the slowest rank, which is `rank`.
    rank: int
    host: dict[Instruction, _Interval]
    streams: dict[Instruction, _Interval]


def trace(bench: LiveBench, schedule: Schedule) -> Trace:
    """Collective. The slowest rank's timeline, in the least disturbed of a few runs."""
    bound = bench.bind(schedule)
    queued = [each for each in bound.instructions if each.occupies_stream]
    bare, drawn, full = _passes(bench, bound, [None, (), queued])
    stamped = [full]
    # A rank may have nothing on its streams, and must still make the same runs.
    most = max(bench.comm.allgather(len(queued)))
    count = min(math.ceil((full.seconds / drawn.seconds - 1) / _DISTORTION), most, _MAX_PASSES)
    if count > 1:
        stamped = _passes(bench, bound, [queued[first::count] for first in range(count)])
    streams = {}
    for each in stamped:
        theirs, ours = (np.ravel(list(run.host.values())) for run in (each, drawn))
        for instruction, ends in each.streams.items():
            start, end = np.interp(ends, theirs, ours)
            streams[instruction] = float(start), float(end)
    spans = _spans(schedule, drawn.host, streams)
    return Trace(bench.comm.bcast(spans, root=drawn.rank), drawn.seconds / bare.seconds - 1)


def _passes(
    bench: LiveBench, bound: Bound, wanted: Sequence[Collection[Instruction] | None]
) -> list[_Pass]:
    """The quickest run with each set of stamps on the streams. None is for no stamp at all."""
    tracers = [_Tracer(bench, bound, each) for each in wanted]
    rounds: list[list[_Pass]] = []
    while len(rounds) < 2 or (
        len(rounds) < _MAX_RUNS and sum(runs[0].seconds for runs in rounds) < _SECONDS
    ):
        rounds.append([tracer.run() for tracer in tracers])
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)]


class _Tracer:
    def __init__(
        self, bench: LiveBench, bound: Bound, stamped: Collection[Instruction] | None
    ) -> None:
        self._bench = bench
        backend = bench.binder.backend
        clock, timed = backend.executor.stamp, () if stamped is None else bound.instructions
        self._host = {each: (clock(), clock()) for each in timed}
        self._streams = {
            each: (backend.stamp(each.stream), backend.stamp(each.stream)) for each in stamped or ()
        }

        def stamps(each: Instruction) -> tuple[list[Call], list[Call]]:
            pairs = [table[each] for table in (self._streams, self._host) if each in table]
            return [first[0] for first, _ in pairs], [last[0] for _, last in reversed(pairs)]

        self._bound = bound.between(stamps)
        # The stamps keep the last iteration, which meets the caches and ranks as a sample does.
        self._iterations = bench.runs_in_a_row(bound, wanted=3)

    def run(self) -> _Pass:
        bench, backend = self._bench, self._bench.binder.backend
        bench.heartbeat.beat("tracing the schedule", self._bound)
        bench.binder.memory.restore()
        backend.start_clock()
        bench.comm.Barrier()
        mine = self._bound.run(self._iterations) / self._iterations
        backend.drain()
        seconds, rank = max(bench.comm.allgather((mine, bench.comm.Get_rank())))
        origin = min((first[1]() for first, _ in self._host.values()), default=0.0)
        host, streams = (
            {each: (a[1]() - origin, b[1]() - origin) for each, (a, b) in table.items()}
            for table in (self._host, self._streams)
        )
        return _Pass(max(seconds, 1e-9), rank, host, streams)


def _spans(
    schedule: Schedule, host: dict[Instruction, _Interval], streams: dict[Instruction, _Interval]
) -> list[Span]:
    graph = SpanGraph()
    spans, add = graph.spans, graph.add
    latest: dict[object, int | None] = defaultdict(lambda: None)  # By stream, event or transfer.

    for instruction, (called, returned) in host.items():
        kind, index, op, stream, event = instruction
        label = schedule.steps[index].op or str(schedule.steps[index])
        awaited = latest["event", event] if kind in ("stream_wait", "host_wait", "poll") else None
        awaited = latest[stream] if kind == "drain" else awaited
        if kind == "synchronize":
            queued = (latest[each.stream] for each in streams)
            awaited = max(filter(None, queued), key=lambda span: spans[span].end, default=None)
        waits = kind in ("host_wait", "poll", "complete", "blocking", "drain", "synchronize")
        call = Span("host", label, called, returned, index, waits)
        latest["host"] = issued = add(call, latest["host"], awaited if waits else None)
        if instruction in streams:
            # Stamps from different runs may overlap, which work that is in order cannot.
            before = latest[stream]
            start = max(streams[instruction][0], called, 0 if before is None else spans[before].end)
            end = max(streams[instruction][1], start, 0 if awaited is None else spans[awaited].end)
            work = Span(f"stream {stream}", label, start, end, index, op is None)
            latest[stream] = add(work, issued, before, awaited)
        elif kind == "record":
            latest["event", event] = latest[stream]
        elif kind == "blocking":
            add(Span("messages", label, called, returned, index))
        elif kind == "start":
            latest[op] = issued
        elif kind == "complete" and (post := latest[op]) is not None:
            # MPI does not say when a transfer ended, only that it has by the end of its wait.
            add(Span("messages", spans[post].label, spans[post].start, returned, spans[post].step))
    return graph.marked(latest["host"])
