"""A space is a tree of forks, and each way through it is one schedule.

Choices and parameters come first, then the launches, then the places of the syncs. No way is a
dead end, and no two give the same schedule.
"""

import random
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from dse.core.schedule import Schedule
from dse.core.structure import Structure

VERSION = 1
END = ""  # Stands for the end of the iteration, which waits for every stream.

_T = TypeVar("_T")


class Fork(NamedTuple):
    """A question on the way to a schedule. It may have a single option.

    kind     subject                 options
    decide   a choice or parameter   its values
    launch                           (op, stream or None); streams are numbered by first launch
    record   the op that needs it    places for the event, earliest first
    wait     the op that needs it    places for the wait, earliest first
    """

    kind: Literal["decide", "launch", "record", "wait"]
    subject: str
    options: Sequence[Any]
    stream: int | None = None  # For a sync, the stream that is waited for.


# Yields forks, is sent the index of an option for each, and returns the schedule.
Walk = Generator[Fork, int, Schedule]


class Space(Protocol):
    structure: Structure
    streams: int

    def walk(self) -> Walk:
        """Start at the root."""

    def path(self, schedule: Schedule) -> list[int] | None:
        """The option taken at each fork on the way to a schedule; None if it is not here."""


def follow(space: Space, choose: Callable[[Fork], int]) -> Schedule:
    """The schedule reached by letting `choose` answer every fork."""
    return answered(space.walk(), choose)


def answered(walk: Generator[Fork, int, _T], choose: Callable[[Fork], int]) -> _T:
    """What a walk, or a part of one, returns."""
    try:
        fork = next(walk)
        while True:
            fork = walk.send(choose(fork))
    except StopIteration as end:
        result: _T = end.value
        return result


def draw(space: Space, rng: random.Random) -> Schedule:
    """A random schedule: uniform at each fork, which is not uniform over schedules."""
    return follow(space, lambda fork: rng.randrange(len(fork.options)))


def follow_path(
    space: Space, prefix: Sequence[int], beyond: Callable[[Fork], int]
) -> tuple[Schedule, list[int], list[int]]:
    """Take `prefix`, then ask `beyond`. Returns the schedule, its path and each fork's width."""
    path: list[int] = []
    widths: list[int] = []

    def choose(fork: Fork) -> int:
        path.append(prefix[len(path)] if len(path) < len(prefix) else beyond(fork))
        widths.append(len(fork.options))
        return path[-1]

    return follow(space, choose), path, widths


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


def launches(schedule: Schedule) -> list[tuple[str, int | None]]:
    """The schedule's answers to the launch forks."""
    numbers: dict[int, int] = {}
    return [
        (op, None if stream is None else numbers.setdefault(stream, len(numbers)))
        for _, op, stream, _ in schedule.steps
        if op is not None
    ]
