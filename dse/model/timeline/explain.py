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
        step = schedule.steps[index]
        label, host = step.op or str(step), "host" if task else _UNDRAWN
        before, start, end = issued[task - 1] if task else 0.0, starts[task], ends[task]
        ready = later(finished[awaited], delay) if awaited >= 0 else None
        earlier = latest.get(lane)
        if lane == HOST:
            name = host
            if awaited >= 0 and rows[awaited, LANE] != CORE:
                graph.add(Span(host, label, before, start, index, waiting=True))
        else:
            call = Span(host, f"launch {label}" if step.op else label, before, issued[task], index)
            latest[HOST] = graph.add(call, latest.get(HOST))
            name = {NETWORK: "messages", CORE: "host"}.get(lane, f"stream {lane - FIRST_STREAM}")
            label = f"message after {label}" if lane == NETWORK else label
            if not row[WORK]:
                if awaited >= 0:
                    idle = max(issued[task], 0 if earlier is None else graph.spans[earlier].end)
                    graph.add(Span(name, label, idle, end, index, waiting=True))
                name = _UNDRAWN
        launch = None if lane == HOST else later(latest[HOST], delay if awaited < 0 else 0)
        latest[lane] = graph.add(Span(name, label, start, end, index), earlier, ready, launch)
        finished.append(latest[lane])
    last = max(latest.values(), key=lambda span: graph.spans[span].end)
    return [span for span in graph.marked(last) if span.lane and span.end > span.start]
