"""What keeps a strategy from proposing a schedule twice."""

import random

from dse.core.schedule import Schedule
from dse.search.base import Task
from dse.search.tree import Tree
from dse.space.encoding import Encoding


def rng_for(task: Task, seen: int) -> random.Random:
    """The generator for one proposal. A resumed run must not draw its first numbers again."""
    return random.Random(f"{task.seed}/{seen}")


class Seen:
    """The schedules proposed or told. A tree of them is built only once a proposal collides."""

    def __init__(self, task: Task) -> None:
        self._schedules: set[Schedule] = set()
        self._not_in_tree: list[Schedule] = []
        self._tree = Tree(task.space)
        self._encoding = Encoding(task.space)

    def __contains__(self, schedule: Schedule) -> bool:
        return schedule in self._schedules

    def __len__(self) -> int:
        return len(self._schedules)

    def add(self, schedule: Schedule) -> None:
        if schedule not in self._schedules:
            self._schedules.add(schedule)
            self._not_in_tree.append(schedule)

    def claim(self, wanted: Schedule, rng: random.Random) -> Schedule | None:
        """Take `wanted` if it is new, else a new schedule like it. None if there is none left."""
        if wanted in self._schedules:
            for schedule in self._not_in_tree:
                self._tree.add(schedule)
            self._not_in_tree.clear()
            branch = self._tree.beside(wanted, rng)
            if branch is None:
                return None
            wanted = self._encoding.decode(self._encoding.encode(wanted), branch.prefix)
        self.add(wanted)
        return wanted
