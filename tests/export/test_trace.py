"""Traces follow the Trace Event format: complete events in microseconds, on named threads."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

from dse.core.journal import Traced
from dse.core.spans import Span
from dse.export import export
from tests import structures
from tests.export import records

SPANS = [
    Span("messages", "post_send", 1e-6, 9e-6, 2),
    Span("stream 10", "late", 0, 1e-6, 1),
    Span("messages", "post_recv", 2e-6, 12e-6, 3),
    Span("messages", "again", 9e-6, 10e-6, 3),
    Span("stream 2", 'a "kernel"\n*/\\', 1.0004e-6, 3.3333e-6, 0, critical=True),
    Span("host", "first", -1e-9, 1.0004e-6, 0),
    Span("host", "second", 1.0004e-6, 4e-6, 1, waiting=True),
]


def traced(*traces):
    record = records.drawn(structures.spmv(), 3)
    for trial, spans in traces:
        record.entries.append(Traced(trial, spans))
    return record


def read(text):
    """The process's name and each thread's slices, after checking what the format demands."""
    document = json.loads(text, parse_constant=pytest.fail)
    assert document["displayTimeUnit"] in ("ms", "ns")
    names, slices = {}, defaultdict(list)
    for event in document["traceEvents"]:
        assert type(event["pid"]) is type(event["tid"]) is int
        assert isinstance(event["name"], str) and isinstance(event["args"], dict)
        if event["ph"] == "X":
            assert event["ts"] >= 0 and event["dur"] >= 0
            slices[names["thread_name", event["tid"]]].append(event)
        else:
            assert event["ph"] == "M"
            field = {"process_name": "name", "thread_name": "name"}.get(event["name"], "sort_index")
            names[event["name"], event["tid"]] = event["args"][field]
    # Perfetto drops a slice that overlaps another of its thread without nesting in it.
    for events in slices.values():
        for a, b in pairwise(events):
            assert round(a["ts"] * 1e3) + round(a["dur"] * 1e3) <= round(b["ts"] * 1e3)
    return names["process_name", 0], slices


def test_a_stored_trace_is_used_and_said_to_be_measured():
    title, slices = read(export(traced((0, SPANS[:1]), (0, SPANS), (1, SPANS[:2])), "trace"))
    assert title == "spmv, trial 0: a traced run outside the timer, measured on the cpu backend"
    assert [(lane, [each["name"] for each in events]) for lane, events in slices.items()] == [
        ("host", ["first", "second"]),
        ("stream 2", ['a "kernel"\n*/\\']),
        ("stream 10", ["late"]),
        ("messages", ["post_send", "again"]),
        ("messages (2)", ["post_recv"]),
    ]
    kernel, wait = slices["stream 2"][0], slices["host"][1]
    assert (kernel["ts"], kernel["dur"], kernel["cat"]) == (1.0, 2.333, "work,critical")
    assert (wait["cat"], wait["args"]["step"]) == ("wait", 1)


def test_any_other_trial_comes_from_the_model_and_says_so():
    record = traced((0, SPANS))
    title, slices = read(export(record, "trace", 2))
    assert "trial 2: predicted by the timeline model" in title
    for step in record.trials[2].schedule.steps:
        if step.op and step.stream is not None:
            assert step.op in [each["name"] for each in slices[f"stream {step.stream}"]]
