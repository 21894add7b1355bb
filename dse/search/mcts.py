"""Monte-Carlo tree search that learns from measured times alone."""

import math
import random
from abc import abstractmethod

from dse.core.schedule import Schedule
from dse.core.trial import Proposal, Trial
from dse.search.base import Strategy
from dse.search.tree import Branch, ForkNode
from dse.space.base import draw
from dse.space.encoding import Encoding


class _TreeSearch(Strategy):
    exploration: float
    widening: float

    def propose(self, rng: random.Random) -> Proposal | None:
        branch = self.seen.tree.select(self._score, rng, self.widening)
        return None if branch is None else Proposal(self._roll_out(branch, rng))

    def tell(self, trial: Trial) -> None:
        super().tell(trial)
        self.seen.tree.back_up(trial.schedule, self.times[trial.schedule])

    def _score(self, parent: ForkNode, child: ForkNode) -> float:
        # With no time of its own, or none to compare it with, a child is given the doubt.
        value = self._value(parent, child) if child.timed and parent.high > parent.low else 1.0
        working = 1 - child.failures / max(child.visits, child.failures)
        doubt = math.sqrt(math.log(parent.visits) / child.visits)
        return value * working + self.exploration * doubt

    @abstractmethod
    def _value(self, parent: ForkNode, child: ForkNode) -> float:
        """From 0 to 1."""

    def _roll_out(self, branch: Branch, rng: random.Random) -> Schedule:
        return draw(self.task.space, rng, branch.prefix)


class CoverageSearch(_TreeSearch):
    """Prefers children whose times span more of their parent's range (arXiv 2203.02530)."""

    exploration = math.sqrt(2)
    widening = math.inf

    def _value(self, parent: ForkNode, child: ForkNode) -> float:
        span = child.high - child.low
        if child.timed == 1:
            span = max(child.low - parent.low, parent.high - child.high)
        return span / (parent.high - parent.low)


class FastestSearch(_TreeSearch):
    """Prefers the child with the lowest time, and rolls out near the fastest schedule below."""

    exploration = 0.1
    widening = 1.0
    _RANDOM_ROLLOUTS = 10  # A spread of starts, before rollouts begin to imitate.

    def _value(self, parent: ForkNode, child: ForkNode) -> float:
        return (parent.high - child.low) / (parent.high - parent.low)

    def _roll_out(self, branch: Branch, rng: random.Random) -> Schedule:
        if branch.fastest is None or len(self.seen) < self._RANDOM_ROLLOUTS:
            return super()._roll_out(branch, rng)
        encoding = Encoding(self.task.space)
        keys = encoding.encode(branch.fastest)
        for _ in range(rng.choice((1, 2, 4))):
            keys[rng.randrange(len(keys))] = rng.random()
        return encoding.decode(keys, branch.prefix)
