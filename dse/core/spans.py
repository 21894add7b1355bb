"""A timeline's spans, traced or simulated, and the chain of them that sets its time."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    """A stretch of one lane of a timeline, in seconds from the iteration's start."""

    lane: str  # "host", "stream 0", ... or "messages"
    label: str
    start: float
    end: float
    step: int  # Index into the schedule's steps.
    waiting: bool = False
    critical: bool = False


class SpanGraph:
    """Spans by number, each with those that it had to wait for."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._causes: list[list[int]] = []

    def add(self, span: Span, *after: int | None) -> int:
        self.spans.append(span)
        self._causes.append([cause for cause in after if cause is not None])
        return len(self.spans) - 1

    def marked(self, last: int | None) -> list[Span]:
        """The spans, with the critical path that ends in `last`."""
        spans = list(self.spans)
        while last is not None:
            spans[last] = spans[last]._replace(critical=True)
            last = max(self._causes[last], key=lambda cause: spans[cause].end, default=None)
        return spans


def lanes_of(spans: Iterable[Span]) -> list[str]:
    """As they are drawn: the host, the streams by number, and the messages."""
    names = {span.lane for span in spans}
    return sorted(names, key=lambda name: (name != "host", name == "messages", len(name), name))


def stacked(extents: Iterable[tuple[float, float]]) -> list[int]:
    """For each start and end, by start, the first row where it overlaps no earlier one."""
    ends: list[float] = []
    rows = []
    for start, end in extents:
        row = next((row for row, last in enumerate(ends) if last <= start), len(ends))
        ends[row : row + 1] = [end]
        rows.append(row)
    return rows
