"""What every strategy does. Strategies are seeded and know nothing of MPI."""

import heapq
import math
import random
from abc import ABC, abstractmethod
from dataclasses import dataclass

from dse.core.record import Goal, WarmStart
from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.search.seen import Seen
from dse.space.base import Space


@dataclass(frozen=True)
class Task:
    """The one argument of every strategy's constructor."""

    space: Space
    goal: Goal
    budget: int  # Trials over the run's whole life, including those told on a resume.
    seed: int
    warm_start: WarmStart | None = None


class Strategy(ABC):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.seen = Seen(task.space)
        self.times: dict[Schedule, float] = {}  # Infinite unless the trial was `ok`.
        self.timed = 0  # How many were.

    def ask(self) -> Proposal | None:
        """A schedule that was never proposed or told before; None only when there is none left.

        Several proposals may be outstanding at once, and may be told in any order.
        """
        # A resumed run must not draw its first numbers again.
        rng = random.Random(f"{self.task.seed}/{len(self.seen)}")
        proposal = self.propose(rng)
        if proposal and proposal.schedule in self.seen:
            neighbour = self.seen.new_beside(proposal.schedule, rng)
            proposal = None if neighbour is None else Proposal(neighbour)
        if proposal:
            self.seen.add(proposal.schedule)
        return proposal

    @abstractmethod
    def propose(self, rng: random.Random) -> Proposal | None:
        """What the strategy wants. If that is a repeat, a new schedule like it is asked for."""

    def tell(self, trial: Trial) -> None:
        """Learn a result of any status. It must be cheap, because resuming tells the journal.

        The schedule need not have been asked for, and may lie outside the space.
        """
        self.seen.add(trial.schedule)
        self.times[trial.schedule] = math.inf
        if trial.status == "ok" and trial.seconds:
            self.times[trial.schedule] = trial.seconds
            self.timed += 1

    def settled(self) -> bool:
        """Whether more trials are unlikely to change the answer. Ends a default budget early."""
        return False

    def fastest(self, count: int) -> list[Schedule]:
        return heapq.nsmallest(count, self.times, key=self.times.__getitem__)
