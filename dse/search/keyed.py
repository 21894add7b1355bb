"""What the optimisers over `dse.space.encoding.Encoding` share."""

import random
from abc import abstractmethod
from collections.abc import Iterator
from functools import cache

import numpy as np

from dse.core.schedule import Schedule
from dse.core.trial import Proposal
from dse.search.base import Strategy, Task
from dse.space.base import draw
from dse.space.encoding import Encoding

_RANDOM_STARTS = 10
_TRIES = 10  # Each costs a walk. After so many repeats, a new neighbour of the last is taken.


class KeyedSearch(Strategy):
    """Starts from random schedules, then proposes the first new one of `candidates`."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.encoding = Encoding(task.space)
        self.keys = cache(self.encoding.encode)

    def propose(self, rng: random.Random) -> Proposal:
        if self.timed < _RANDOM_STARTS:
            candidates: Iterator[Schedule] = (draw(self.task.space, rng) for _ in range(_TRIES))
        else:
            candidates = self.candidates(np.random.default_rng(rng.getrandbits(64)))
        return Proposal(self.seen.first_new(candidates, _TRIES))

    @abstractmethod
    def candidates(self, rng: np.random.Generator) -> Iterator[Schedule]:
        """At least one schedule, the most wanted first. They need not be new."""
