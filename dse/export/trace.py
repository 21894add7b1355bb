"""A schedule's timeline in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from dse.core.drift import corrected_traces
from dse.core.spans import Span, lanes_of, stacked
from dse.export.pick import Picked
from dse.findings.timelines import Model

_PROCESS = 1


def trace_json(picked: Picked) -> str:
    header = picked.record.header
    spans, source = _timeline(picked)
    title = f"{header.structure.name}, trial {picked.index}: {source}"
    events = [_metadata("process_name", 0, name=title)]
    for thread, (name, row) in enumerate(_rows(spans), 1):
        events.append(_metadata("thread_name", thread, name=name))
        events.append(_metadata("thread_sort_index", thread, sort_index=thread))
        events += [_slice(span, thread) for span in row]
    about = {
        "program": header.structure.name,
        "trial": picked.index,
        "time": picked.timing,
        "timeline": source,
        "iterations": picked.iterations,
    }
    document = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}
    return json.dumps(document, indent=1) + "\n"


def _timeline(picked: Picked) -> tuple[list[Span], str]:
    record = picked.record
    if traced := corrected_traces(record).get(picked.index):
        source = f"a traced run outside the timer, {record.header.provenance}"
        return list(traced.spans), source
    source = f"predicted by the timeline model of times {record.header.provenance}"
    return Model(record).spans(picked.schedule), source


def _extent(span: Span) -> tuple[int, int]:
    """Start and end in whole nanoseconds, so that rounding cannot make neighbours overlap."""
    start = round(max(span.start, 0) * 1e9)
    return start, max(start, round(span.end * 1e9))


def _rows(spans: Sequence[Span]) -> Iterator[tuple[str, list[Span]]]:
    """The format forbids overlap within a thread, so a lane of messages may need several."""
    for lane in lanes_of(spans):
        own = sorted((span for span in spans if span.lane == lane), key=_extent)
        rows = stacked(map(_extent, own))
        for row in range(max(rows) + 1):
            members = [span for span, place in zip(own, rows, strict=True) if place == row]
            yield f"{lane} ({row + 1})" if row else lane, members


def _metadata(kind: str, thread: int, **arguments: object) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": _PROCESS, "tid": thread, "args": arguments}


def _slice(span: Span, thread: int) -> dict[str, Any]:
    start, end = _extent(span)
    return {
        "ph": "X",
        "name": str(span.label),
        "cat": ("wait" if span.waiting else "work") + (",critical" if span.critical else ""),
        "pid": _PROCESS,
        "tid": thread,
        "ts": start / 1e3,
        "dur": (end - start) / 1e3,
        "args": {"step": span.step, "waiting": span.waiting, "critical path": span.critical},
    }
