"""Timelines of schedules, and what sets the time of each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from dse.core.drift import corrected_traces
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.spans import Span
from dse.core.structure import Op, Structure

if TYPE_CHECKING:
    from dse.model.timeline.platform import Platform
    from dse.model.timeline.ranks import Ranks

Activity = Literal["stream work", "host work", "MPI", "launches and syncs", "delays"]


class Link(NamedTuple):
    """A stretch of the critical path. Launches, syncs and delays have no name."""

    activity: Activity
    name: str
    seconds: float


@dataclass(frozen=True)
class Timeline:
    trial: int
    spans: tuple[Span, ...]
    traced: bool  # From a live run outside the timer; otherwise predicted by the model.
    schedule: Schedule
    ops: Mapping[str, Op]
    cost: float | None = None  # The share that tracing added, where it is known.

    @property
    def seconds(self) -> float:
        return max(span.end for span in self.spans)

    @property
    def iterations(self) -> int:
        """How many it covers. A trial's time is that of one."""
        return 1 + max(op.iteration for op in self.ops.values())

    @property
    def critical(self) -> list[Span]:
        return sorted((s for s in self.spans if s.critical), key=lambda s: (s.end, s.start))

    @property
    def path(self) -> list[Link]:
        """Adds up to `seconds`. A wait overlaps what it waits for, so it counts only after that."""
        links, clock = [], 0.0
        for span in self.critical:
            links.append(Link("delays", "", span.start - clock))
            links.append(Link(*self.classify(span), span.end - max(clock, span.start)))
            clock = span.end
        links.append(Link("delays", "", self.seconds - clock))
        return [link for link in links if link.seconds > 0]

    @property
    def activities(self) -> dict[Activity, float]:
        """The critical path's time in each activity, longest first."""
        totals: dict[Activity, float] = defaultdict(float)
        for link in self.path:
            totals[link.activity] += link.seconds
        return dict(sorted(totals.items(), key=lambda total: -total[1]))

    @property
    def launching(self) -> float:
        """The host's time in launches, event records and stream waits."""
        calls = (span for span in self.spans if self.classify(span)[0] == "launches and syncs")
        return sum(span.end - span.start for span in calls)

    def classify(self, span: Span) -> tuple[Activity, str]:
        """What a span does, and the name of its op or message."""
        name = self.schedule.steps[span.step].op
        if span.lane == "messages":
            return "MPI", f"the message after {name}"
        if name is None or self.ops[name].kind == "sync":
            return "delays" if span.waiting else "launches and syncs", ""
        if span.lane != "host":
            return "stream work", name
        if self.ops[name].on_stream:
            return "launches and syncs", ""
        return "host work" if self.ops[name].kind == "host" else "MPI", name


class Model:
    """The timeline model of a record. Fitting takes seconds, so it waits until it is needed."""

    def __init__(self, record: Record) -> None:
        self.record = record

    @cached_property
    def platform(self) -> "Platform":
        from dse.model.timeline.calibrate import fit_platform
        from dse.model.timeline.platform_file import stored_platform

        header = self.record.header
        if header.backend == "sim" and "platform" in header.environment:
            return stored_platform(header)
        return fit_platform(self.record)

    @cached_property
    def _ranks(self) -> "Ranks":
        from dse.model.timeline.ranks import Ranks

        header = self.record.header
        if header.backend == "sim":
            return Ranks(header.structure, self.platform, header.wiring, header.ranks or 1)
        return Ranks(header.structure, self.platform)  # It was fitted with one rank for all.

    def seconds(self, schedule: Schedule) -> float:
        return self._ranks.seconds(schedule)

    def busiest_rank(self, schedule: Schedule) -> Structure:
        """The program with the costs of the rank that sets this schedule's time."""
        return self._ranks.structure_on(self._ranks.run(schedule).rank)

    def spans(self, schedule: Schedule) -> list[Span]:
        from dse.model.timeline.explain import timeline_on

        return timeline_on(self._ranks, schedule)


def timelines(record: Record, model: Model, trials: Sequence[int]) -> tuple[Timeline, ...]:
    """From traces if all of these trials have one, and else from the model."""
    traces = corrected_traces(record)
    traced = set(trials) <= set(traces)
    found = []
    for index in trials:
        schedule = record.trials[index].schedule
        spans = traces[index].spans if traced else model.spans(schedule)
        cost = traces[index].cost if traced else None
        if any(span.end > 0 for span in spans):
            ops = {op.name: op for op in record.header.structure.active_ops(schedule.choices)}
            found.append(Timeline(index, tuple(spans), traced, schedule, ops, cost))
    return tuple(found)
