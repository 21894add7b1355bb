"""A schedule's timeline in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Sequence
from typing import Any

from dse.core.drift import corrected_traces
from dse.core.spans import Span, lanes_of, stacked
from dse.export.pick import Picked
from dse.findings.timelines import Model


def trace_json(picked: Picked) -> str:
    record, header = picked.record, picked.record.header
    if traced := corrected_traces(record).get(picked.index):
        spans, source = list(traced.spans), f"a traced run outside the timer, {header.provenance}"
    else:
        spans = Model(record).spans(picked.schedule)
        source = f"predicted by the timeline model of times {header.provenance}"
    title = f"{header.structure.name}, trial {picked.index}: {source}"
    events = [_event("M", "process_name", 0, args={"name": title})]
    for thread, (name, members) in enumerate(_threads(spans).items(), 1):
        events.append(_event("M", "thread_name", thread, args={"name": name}))
        events.append(_event("M", "thread_sort_index", thread, args={"sort_index": thread}))
        events += [_slice(span, thread) for span in members]
    about = {
        "program": header.structure.name,
        "trial": picked.index,
        "time": picked.timing,
        "timeline": source,
        "iterations": picked.iterations,
    }
    document = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}
    return json.dumps(document, indent=1) + "\n"


def _threads(spans: Sequence[Span]) -> dict[str, list[Span]]:
    """The format forbids overlap within a thread, so a lane of messages may need several."""
    threads: dict[str, list[Span]] = {}
    for lane in lanes_of(spans):
        own = sorted((span for span in spans if span.lane == lane), key=_extent)
        for span, row in zip(own, stacked(map(_extent, own)), strict=True):
            threads.setdefault(f"{lane} ({row + 1})" if row else lane, []).append(span)
    return threads


def _extent(span: Span) -> tuple[int, int]:
    """Start and end in whole nanoseconds, so that rounding cannot make neighbours overlap."""
    start = round(max(span.start, 0) * 1e9)
    return start, max(start, round(span.end * 1e9))


def _slice(span: Span, thread: int) -> dict[str, Any]:
    start, end = _extent(span)
    category = ("wait" if span.waiting else "work") + (",critical" if span.critical else "")
    details = {"step": span.step, "waiting": span.waiting, "critical path": span.critical}
    times = {"ts": start / 1e3, "dur": (end - start) / 1e3}
    return _event("X", str(span.label), thread, cat=category, args=details, **times)


def _event(phase: str, name: str, thread: int, **fields: object) -> dict[str, Any]:
    return {"ph": phase, "name": name, "pid": 1, "tid": thread, **fields}
