"""The strategies that take no notice of times."""

import random

from dse.core.trial import Proposal
from dse.search.base import Strategy, Task
from dse.space.base import all_schedules, draw
from dse.space.size import listed

_REDRAWS = 20


class ExhaustiveSearch(Strategy):
    """Every schedule, in the space's own order."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._queue = all_schedules(task.space)

    def propose(self, rng: random.Random) -> Proposal | None:
        return next((Proposal(each) for each in self._queue if each not in self.seen), None)


class RandomSearch(ExhaustiveSearch):
    """Uniform over schedules where they can be listed, and uniform at each fork elsewhere."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._listed = listed(task.space) or ()
        self._queue = iter(random.Random(task.seed).sample(self._listed, len(self._listed)))

    def propose(self, rng: random.Random) -> Proposal | None:
        if self._listed:
            return super().propose(rng)
        draws = (draw(self.task.space, rng) for _ in range(_REDRAWS))
        return Proposal(self.seen.first_new(draws, _REDRAWS))
