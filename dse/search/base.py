"""What every strategy does. Strategies are seeded and know nothing of MPI."""

from dataclasses import dataclass
from typing import Protocol

from dse.core.record import Goal, WarmStart
from dse.core.trial import Proposal, Trial
from dse.space.base import Space


@dataclass(frozen=True)
class Task:
    """The one argument of every strategy's constructor."""

    space: Space
    goal: Goal
    budget: int  # Trials over the run's whole life, including those told on a resume.
    seed: int
    warm_start: WarmStart | None = None


class Strategy(Protocol):
    def ask(self) -> Proposal | None:
        """A schedule that was never proposed or told before; None only when there is none left.

        Several proposals may be outstanding at once, and may be told in any order.
        """

    def tell(self, trial: Trial) -> None:
        """Learn a result of any status. It must be cheap, because resuming tells the journal.

        The schedule need not have been asked for, and may lie outside the space.
        """

    def settled(self) -> bool:
        """Whether more trials are unlikely to change the answer. Ends a default budget early."""
