"""What keeps a strategy from proposing a schedule twice."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

from dse.core.schedule import Schedule
from dse.search.tree import ForkTree
from dse.space.base import Space, draw


class Seen:
    """The schedules proposed or told."""

    def __init__(self, space: Space) -> None:
        self._schedules: dict[Schedule, None] = {}
        self._tree = ForkTree(space)

    def __contains__(self, schedule: object) -> bool:
        return schedule in self._schedules

    def __iter__(self) -> Iterator[Schedule]:
        return iter(self._schedules)

    def __len__(self) -> int:
        return len(self._schedules)

    def add(self, schedule: Schedule) -> None:
        self._schedules[schedule] = None

    @property
    def tree(self) -> ForkTree:
        """It is filled only when needed, since each schedule costs a walk."""
        for schedule in islice(self._schedules, len(self._tree), None):
            self._tree.add(schedule)
        return self._tree

    def first_new(self, candidates: Iterable[Schedule], tries: int) -> Schedule:
        """The first of so many candidates that is not seen, or else the last of them."""
        for candidate in islice(candidates, tries):
            if candidate not in self:
                break
        return candidate

    def new_beside(self, schedule: Schedule, rng: random.Random) -> Schedule | None:
        """A new schedule that is like a seen one. None if there is none left."""
        branch = self.tree.beside(schedule, rng)
        return None if branch is None else draw(self._tree.space, rng, branch.prefix)
