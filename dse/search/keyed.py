"""What the optimisers over `dse.space.encoding.Encoding` share."""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np

from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.search.base import Task
from dse.search.seen import Seen, rng_for
from dse.space.base import draw
from dse.space.encoding import Encoding, Keys

RANDOM_STARTS = 10
_TRIES = 10  # Each costs a walk. After so many repeats, a new neighbour of the last is taken.


class KeyedSearch(ABC):
    """Starts from random schedules, then proposes the first new one of `_candidates`."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._encoding = Encoding(task.space)
        self._seen = Seen(task)
        self._seconds: dict[Schedule, float] = {}  # Infinite unless the trial was `ok`.
        self._timed = 0
        self._encoded: dict[Schedule, Keys] = {}

    def ask(self) -> Proposal | None:
        rng = rng_for(self._task, len(self._seen))
        if self._timed < RANDOM_STARTS:
            candidates: Iterator[Schedule] = (draw(self._task.space, rng) for _ in range(_TRIES))
        else:
            candidates = self._candidates(np.random.default_rng(rng.getrandbits(64)))
        for wanted in islice(candidates, _TRIES):
            if wanted not in self._seen:
                break
        schedule = self._seen.claim(wanted, rng)
        return None if schedule is None else Proposal(schedule)

    def tell(self, trial: Trial) -> None:
        self._seen.add(trial.schedule)
        self._seconds[trial.schedule] = math.inf
        if trial.status == "ok" and trial.seconds is not None:
            self._seconds[trial.schedule] = trial.seconds
            self._timed += 1

    def settled(self) -> bool:
        return False

    @abstractmethod
    def _candidates(self, rng: np.random.Generator) -> Iterator[Schedule]:
        """At least one schedule, the most wanted first. They need not be new."""

    def _fastest(self, count: int) -> list[Schedule]:
        return heapq.nsmallest(count, self._seconds, key=self._seconds.__getitem__)

    def _keys(self, schedule: Schedule) -> Keys:
        if schedule not in self._encoded:
            self._encoded[schedule] = self._encoding.encode(schedule)
        return self._encoded[schedule]
