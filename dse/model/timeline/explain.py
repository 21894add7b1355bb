"""Explain a schedule by its timeline, and by the chain of tasks that sets its time."""

from collections.abc import Iterator
from functools import lru_cache

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.core.trial import Span
from dse.model.timeline.calibrate import fit_platform
from dse.model.timeline.engine import Trace, trace
from dse.model.timeline.platform import Platform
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
    Compiler,
    Floats,
    Rows,
)


def timeline(record: Record, schedule: Schedule) -> list[Span]:
    """The schedule on a platform fitted to the record. These times are predicted."""
    return timeline_on(platform_of(record), record.header.structure, schedule)


def platform_of(record: Record) -> Platform:
    """The platform that `timeline` uses. Its description says how well it fits."""
    return _fitted(_Same(record), len(record.trials))


def timeline_on(platform: Platform, structure: Structure, schedule: Schedule) -> list[Span]:
    compiler = Compiler(structure)
    rows = compiler.compile(schedule)
    values = platform.values(compiler.quantities)
    times = trace(rows, values)
    critical = set(_critical_path(rows, values, times))
    spans = []

    def add(lane: str, label: str, start: float, end: float, waiting: bool, vital: bool) -> None:
        if end > start:
            spans.append(Span(lane, label, float(start), float(end), int(index), waiting, vital))

    for task in range(1, len(rows)):
        lane, awaited, index = rows[task, [LANE, AWAITED, STEP]]
        step = schedule.steps[index]
        label = step.op or str(step)
        before, start, end = times.issued[task - 1], times.start[task], times.end[task]
        by_host = (task, HOST) in critical
        if lane == HOST:
            if awaited >= 0 and rows[awaited, LANE] != CORE:
                add("host", label, before, start, True, False)
            add("host", label, start, end, False, by_host)
            continue
        call = f"launch {label}" if step.op else label
        add("host", call, before, times.issued[task], False, by_host)
        names = {NETWORK: "messages", CORE: "host"}
        name = names.get(lane, f"stream {lane - FIRST_STREAM}")
        if rows[task, WORK]:
            label = f"message after {label}" if lane == NETWORK else label
            add(name, label, start, end, False, (task, lane) in critical)
        elif awaited >= 0:
            earlier = _previous(rows, task)
            idle = max(times.issued[task], 0 if earlier is None else times.end[earlier])
            add(name, label, idle, end, True, False)
    return spans


def _previous(rows: Rows, task: int) -> int | None:
    return next((t for t in range(task - 1, -1, -1) if rows[t, LANE] == rows[task, LANE]), None)


def _critical_path(rows: Rows, values: Floats, times: Trace) -> Iterator[tuple[int, int]]:
    """Pairs of a task and the lane where it held things up, from the end backwards."""
    last = int(times.end.argmax())
    task, lane = len(rows) - 1, HOST
    if times.end[last] > times.issued[task]:
        task, lane = last, int(rows[last, LANE])
    while task >= 0:
        yield task, lane
        awaited, delay = int(rows[task, AWAITED]), values[rows[task, DELAY]]
        if lane == HOST:
            causes = [(times.issued[task - 1], task - 1, HOST)]
        else:
            causes = [(times.issued[task] + (delay if awaited < 0 else 0), task, HOST)]
            if (earlier := _previous(rows, task)) is not None:
                causes.append((times.end[earlier], earlier, lane))
        if awaited >= 0 and lane == rows[task, LANE]:
            causes.append((times.end[awaited] + delay, awaited, int(rows[awaited, LANE])))
        _, task, lane = max(causes)


class _Same:
    """Lets a record be a key of the cache: a report explains several schedules of one record."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def __hash__(self) -> int:
        return id(self.record)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.record is self.record


@lru_cache(1)
def _fitted(same: _Same, trial_count: int) -> Platform:
    return fit_platform(same.record)
