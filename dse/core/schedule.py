"""A schedule: the steps of one iteration, with the choices and parameters it runs under."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal, NamedTuple

MAX_STREAMS = 128

Value = bool | int | float | str | tuple[int | float, ...]
Assignment = tuple[tuple[str, Value], ...]
StepKind = Literal["run", "record", "stream_wait", "host_wait"]


class Step(NamedTuple):
    """One call that the host makes. Ops that run on the host have no stream."""

    kind: StepKind
    op: str | None = None
    stream: int | None = None
    event: int | None = None

    @classmethod
    def run(cls, op: str, stream: int | None = None) -> "Step":
        """Launch a kernel or copy on a stream, or run a host op or MPI call."""
        return cls("run", op, stream)

    @classmethod
    def record(cls, event: int, stream: int) -> "Step":
        """Mark everything that the stream has been given so far."""
        return cls("record", None, stream, event)

    @classmethod
    def stream_wait(cls, event: int, stream: int) -> "Step":
        """Hold the stream's later work until the event."""
        return cls("stream_wait", None, stream, event)

    @classmethod
    def host_wait(cls, event: int) -> "Step":
        """Block the host until the event."""
        return cls("host_wait", None, None, event)

    def __str__(self) -> str:
        if self.kind == "run":
            return str(self.op) if self.stream is None else f"{self.op} on stream {self.stream}"
        if self.kind == "record":
            return f"record event {self.event} on stream {self.stream}"
        waiter = "the host" if self.kind == "host_wait" else f"stream {self.stream}"
        return f"{waiter} waits for event {self.event}"


class Schedule(NamedTuple):
    """Hashable. Made by `Schedule.of`, copies that differ only in numbering are equal."""

    steps: tuple[Step, ...]
    choices: Assignment = ()
    parameters: Assignment = ()

    @classmethod
    def of(
        cls,
        steps: Iterable[Step],
        choices: Mapping[str, Value] | Assignment = (),
        parameters: Mapping[str, Value] | Assignment = (),
    ) -> "Schedule":
        """Number streams and events by first use. An event that is recorded again is a new one."""
        streams: dict[int, int] = {}
        events: dict[int, int] = {}
        event_count = 0
        numbered = []
        for step in steps:
            kind, op, stream, event = step
            if stream is not None:
                stream = streams.setdefault(stream, len(streams))
            if event is not None:
                if kind == "record" or event not in events:
                    events[event] = event_count
                    event_count += 1
                event = events[event]
            numbered.append(_shared(kind, op, stream, event))
        return cls(tuple(numbered), _by_name(choices), _by_name(parameters))

    @property
    def order(self) -> tuple[str, ...]:
        """The ops, in launch order."""
        return tuple([step.op for step in self.steps if step.op is not None])

    @property
    def stream_count(self) -> int:
        return len({step.stream for step in self.steps} - {None})

    @property
    def decisions(self) -> dict[str, Value]:
        """Choices and parameters together; they share one set of names."""
        return dict(self.choices + self.parameters)


def without_syncs(schedule: Schedule) -> Schedule:
    """Equal for schedules that differ only in the placing of their syncs."""
    runs = (step for step in schedule.steps if step.op is not None)
    return Schedule.of(runs, schedule.choices, schedule.parameters)


def streams_by_op(schedule: Schedule) -> dict[str, int]:
    return {op: stream for _, op, stream, _ in schedule.steps if op and stream is not None}


# Thousands of long schedules are held at once, and they have few distinct steps.
_shared = cache(Step)


def _by_name(values: Mapping[str, Value] | Assignment) -> Assignment:
    return tuple(sorted(dict(values).items()))
