"""A space that holds only the schedules of a recording."""

from collections.abc import Iterable
from typing import Any

from dse.core.record import Header
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.space.base import END, Fork, Space, Walk, launches
from dse.space.generated import GeneratedSpace


class RecordedSpace:
    """Forks as in a generated space, but one last fork picks among the recorded sync placings."""

    def __init__(self, structure: Structure, schedules: Iterable[Schedule]) -> None:
        self.structure = structure
        # Sorted, so that the order of a recording's rows tells the search nothing.
        self.schedules = tuple(sorted(set(schedules), key=repr))
        self.streams = max((schedule.stream_count for schedule in self.schedules), default=0) or 1
        self._root: dict[Any, Any] = {}
        self._paths: dict[Schedule, list[int]] = {}
        for schedule in self.schedules:
            node, path = self._root, []
            for answer in self._answers(schedule):
                if answer not in node:
                    node[answer] = (len(node), {})
                option, node = node[answer]
                path.append(option)
            self._paths[schedule] = path
        self._forks: dict[int, tuple[Fork, list[Any]]] = {}  # Made once, by a node's id.

    def walk(self) -> Walk:
        node = self._root
        while True:
            if id(node) not in self._forks:
                kind, subject, _ = next(iter(node))
                fork = Fork(kind, subject, [option for _, _, option in node])
                self._forks[id(node)] = fork, [child for _, child in node.values()]
            fork, children = self._forks[id(node)]
            option = yield fork
            if fork.kind == "record":
                schedule: Schedule = fork.options[option]
                return schedule
            node = children[option]

    def path(self, schedule: Schedule) -> list[int] | None:
        path = self._paths.get(schedule)
        return None if path is None else list(path)

    def _answers(self, schedule: Schedule) -> list[tuple[str, str, Any]]:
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
