"""Explain a schedule by its simulated timeline."""

from dse.core.schedule import Schedule
from dse.core.spans import Span, SpanGraph
from dse.model.timeline.engine import trace
from dse.model.timeline.ranks import Ranks
from dse.model.timeline.tasks import (
    AWAITED,
    CORE,
    DELAY,
    FIRST_STREAM,
    HOST,
    LANE,
    NETWORK,
    STEP,
    WORK,
)

_UNDRAWN = ""  # The lane of delays and syncs, which pass the critical path on.


def timeline_on(ranks: Ranks, schedule: Schedule) -> list[Span]:
    """Of the busiest rank."""
    if not schedule.steps:
        return []
    _, _, rows, values = ranks.run(schedule)
    issued, starts, ends = (each[0].tolist() for each in trace(rows, values[None])[1:])
    graph = SpanGraph()
    latest: dict[int, int] = {}  # The last span of each lane.
    finished: list[int] = []  # The span in which each task ends.

    def later(cause: int, seconds: float) -> int:
        end = graph.spans[cause].end
        return graph.add(Span(_UNDRAWN, "", end, end + seconds, 0), cause)

    for task, row in enumerate(rows.tolist()):
        lane, awaited, index, delay = row[LANE], row[AWAITED], row[STEP], float(values[row[DELAY]])
        step, start, end = schedule.steps[index], starts[task], ends[task]
        label, earlier = step.op or str(step), latest.get(lane)
        # The first task is the iteration's overhead.
        host, called = ("host", issued[task - 1]) if task else (_UNDRAWN, 0.0)
        ready = later(finished[awaited], delay) if awaited >= 0 else None
        if lane == HOST:
            if awaited >= 0 and rows[awaited, LANE] != CORE:
                graph.add(Span(host, label, called, start, index, waiting=True))
            latest[HOST] = graph.add(Span(host, label, start, end, index), earlier, ready)
        else:
            call = Span(host, f"launch {label}" if step.op else label, called, issued[task], index)
            latest[HOST] = graph.add(call, latest.get(HOST))
            name = {NETWORK: "messages", CORE: "host"}.get(lane, f"stream {lane - FIRST_STREAM}")
            label = f"message after {label}" if lane == NETWORK else label
            if awaited >= 0:  # A stream's wait for an event.
                idle = max(issued[task], 0 if earlier is None else graph.spans[earlier].end)
                graph.add(Span(name, label, idle, end, index, waiting=True))
            launch = later(latest[HOST], delay if awaited < 0 else 0)
            work = Span(name if row[WORK] else _UNDRAWN, label, start, end, index)
            latest[lane] = graph.add(work, earlier, ready, launch)
        finished.append(latest[lane])
    last = max(latest.values(), key=lambda span: graph.spans[span].end)
    return [span for span in graph.marked(last) if span.lane and span.end > span.start]
