"""A space that holds only the schedules of a recording."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from dse.core.record import Header
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.space.base import END, Choose, Fork, Space, launches
from dse.space.generated import GeneratedSpace

_Answer = tuple[Any, str, Any]  # A fork's kind and subject, and one of its options.
_Node = dict[_Answer, "_Node"]


class RecordedSpace:
    """Forks as in a generated space, but one last fork picks among the recorded sync placings."""

    def __init__(self, structure: Structure, schedules: Iterable[Schedule]) -> None:
        self.structure = structure
        # Sorted, so that the order of a recording's rows tells the search nothing.
        self.schedules = tuple(sorted(set(schedules), key=repr))
        self.streams = max((schedule.stream_count for schedule in self.schedules), default=0) or 1

    def follow(self, choose: Choose) -> Schedule:
        node = self._root
        while node:
            kind, subject, _ = next(iter(node))
            options = [option for _, _, option in node]
            chosen = options[choose(Fork(kind, subject, options))]
            node = node[kind, subject, chosen]
        schedule: Schedule = chosen
        return schedule

    def path(self, schedule: Schedule) -> list[int] | None:
        node, path = self._root, []
        for answer in self._answers(schedule):
            if answer not in node:
                return None
            path.append(list(node).index(answer))
            node = node[answer]
        return path

    @cached_property
    def _root(self) -> _Node:
        root: _Node = {}
        for schedule in self.schedules:
            node = root
            for answer in self._answers(schedule):
                node = node.setdefault(answer, {})
        return root

    def _answers(self, schedule: Schedule) -> list[_Answer]:
        decisions = self.structure.complete(schedule.decisions)
        return [
            *(("decide", name, value) for name, value in decisions.items()),
            *(("launch", "", launch) for launch in launches(schedule)),
            ("record", END, schedule),
        ]


def space_of(header: Header) -> Space:
    """The space that a run searched. For a table, pass its schedules to `RecordedSpace`."""
    if header.candidates is not None:
        return RecordedSpace(header.structure, header.candidates)
    return GeneratedSpace(header.structure, header.streams)
