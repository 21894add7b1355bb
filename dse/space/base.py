"""A space is a tree of forks, and each way through it is one schedule.

Choices and parameters come first, then the launches, then the places of the syncs. No way is a
dead end, and no two give the same schedule.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from dse.core.schedule import Schedule
from dse.core.structure import Structure

VERSION = 1
END = ""  # Stands for the end of the iteration, which waits for every stream.

Launch = tuple[str, int | None]  # An op and its stream. Streams are numbered by first launch.


class Fork(NamedTuple):
    """A question on the way to a schedule. It may have a single option.

    kind     subject                 options
    decide   a choice or parameter   its values
    launch                           the launches that may come next
    record   the op that needs it    places for the event, earliest first
    wait     the op that needs it    places for the wait, earliest first
    """

    kind: Literal["decide", "launch", "record", "wait"]
    subject: str
    options: Sequence[Any]
    stream: int | None = None  # For a sync, the stream that is waited for.


Choose = Callable[[Fork], int]  # Answers a fork with the index of an option.


class Space(Protocol):
    structure: Structure
    streams: int

    def follow(self, choose: Choose) -> Schedule:
        """The schedule reached by letting `choose` answer every fork."""

    def path(self, schedule: Schedule) -> list[int] | None:
        """The option taken at each fork on the way to a schedule; None if it is not here."""


def draw(space: Space, rng: random.Random, prefix: Sequence[int] = ()) -> Schedule:
    """At random: uniform at each fork after `prefix`, which is not uniform over schedules."""
    return follow_path(space, prefix, lambda fork: rng.randrange(len(fork.options)))[0]


def follow_path(
    space: Space, prefix: Sequence[int], beyond: Choose
) -> tuple[Schedule, list[int], list[int]]:
    """Take `prefix`, then ask `beyond`. Returns the schedule, its path and each fork's width."""
    path: list[int] = []
    widths: list[int] = []

    def choose(fork: Fork) -> int:
        path.append(prefix[len(path)] if len(path) < len(prefix) else beyond(fork))
        widths.append(len(fork.options))
        return path[-1]

    return space.follow(choose), path, widths


def all_schedules(space: Space) -> Iterator[Schedule]:
    """Every schedule once, lazily."""
    path: list[int] = []
    while True:
        schedule, path, widths = follow_path(space, path, lambda fork: 0)
        yield schedule
        while path and path[-1] + 1 == widths[len(path) - 1]:
            path.pop()
        if not path:
            return
        path[-1] += 1


def launches(schedule: Schedule) -> list[Launch]:
    """The schedule's answers to the launch forks."""
    numbers: dict[int, int] = {}
    return [
        (op, None if stream is None else numbers.setdefault(stream, len(numbers)))
        for _, op, stream, _ in schedule.steps
        if op is not None
    ]
