"""The strategies that take no notice of times."""

import random

from dse.core.trial import Proposal, Trial
from dse.search.base import Task
from dse.search.seen import Seen, rng_for
from dse.space.base import all_schedules, draw
from dse.space.size import listed

_REDRAWS = 20


class ExhaustiveSearch:
    """Every schedule, in the space's own order."""

    def __init__(self, task: Task) -> None:
        self._seen = Seen(task)
        self._queue = all_schedules(task.space)

    def ask(self) -> Proposal | None:
        for schedule in self._queue:
            if schedule not in self._seen:
                self._seen.add(schedule)
                return Proposal(schedule)
        return None

    def tell(self, trial: Trial) -> None:
        self._seen.add(trial.schedule)

    def settled(self) -> bool:
        return False


class RandomSearch(ExhaustiveSearch):
    """Uniform over schedules where they can be listed, and uniform at each fork elsewhere."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._task = task
        schedules = listed(task.space)
        self._is_listed = schedules is not None
        if schedules is not None:
            self._queue = iter(random.Random(task.seed).sample(schedules, len(schedules)))

    def ask(self) -> Proposal | None:
        if self._is_listed:
            return super().ask()
        rng = rng_for(self._task, len(self._seen))
        for _ in range(_REDRAWS):
            if (drawn := draw(self._task.space, rng)) not in self._seen:
                break
        schedule = self._seen.claim(drawn, rng)
        return None if schedule is None else Proposal(schedule)
