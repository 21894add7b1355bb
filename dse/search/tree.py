"""The schedules seen so far, as a tree over the forks of their space.

It finds branches that no schedule has taken, and holds the statistics that `mcts.py` selects by.
"""

import math
import random
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dse.core.schedule import Schedule
from dse.space.base import Space, follow_path


@dataclass(slots=True, eq=False)
class ForkNode:
    """The schedules that agree on the forks before `depth`. The statistics cover all of them."""

    path: Sequence[int]  # Of the first of them, as is `widths`.
    widths: Sequence[int]
    depth: int
    children: dict[int, "ForkNode"] = field(default_factory=dict, repr=False)
    closed: bool = False  # Every schedule below has been seen.
    visits: int = 1  # Counted when proposed, which steers outstanding proposals apart.
    failures: int = 0
    timed: int = 0
    low: float = math.inf
    high: float = -math.inf
    fastest: Schedule | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.closed = max(self.widths[self.depth :], default=1) == 1

    def expand(self) -> None:
        """A lone schedule gets its next node only when that is needed, since paths are long."""
        if not self.children and not self.closed:
            self.children[self.path[self.depth]] = replace(self, depth=self.depth + 1, children={})

    def untried_options(self) -> list[int]:
        return [option for option in range(self.widths[self.depth]) if option not in self.children]


class Branch(NamedTuple):
    """A start that no seen schedule has, and the fastest schedule of the node that it leaves."""

    prefix: list[int]
    fastest: Schedule | None = None


Score = Callable[[ForkNode, ForkNode], float]  # Of a parent and one child. The highest is taken.


class ForkTree:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.root: ForkNode | None = None
        self._paths: dict[Schedule, Sequence[int] | None] = {}  # None for one outside the space.

    def __len__(self) -> int:
        return len(self._paths)

    def add(self, schedule: Schedule) -> None:
        """A schedule that the tree does not have yet. It may lie outside the space."""
        if (found := self.space.path(schedule)) is None:
            self._paths[schedule] = None
            return
        self._paths[schedule] = path = array("I", found)
        _, _, widths = follow_path(self.space, path, lambda fork: 0)
        above = self._nodes_along(path, expand=True)
        leaf = ForkNode(path, array("I", widths), len(above))
        if above:
            above[-1].children[path[above[-1].depth]] = leaf
        else:
            self.root = leaf
        for node in reversed(above):
            node.visits += 1
            all_closed = all(child.closed for child in node.children.values())
            node.closed = all_closed and not node.untried_options()

    def back_up(self, schedule: Schedule, seconds: float) -> None:
        """Give a time, which is infinite for a failure, to the nodes that hold a schedule."""
        if (path := self._paths[schedule]) is None:
            return
        for node in self._nodes_along(path, expand=False):
            if seconds == math.inf:
                node.failures += 1
            else:
                node.timed += 1
                node.high = max(node.high, seconds)
                if seconds < node.low:
                    node.low, node.fastest = seconds, schedule

    def select(self, score: Score, rng: random.Random, widening: float = math.inf) -> Branch | None:
        """Descend by `score` to a fork with an untried option, and take one. None if exhausted.

        A fork with n visits gets about `widening` * sqrt(n) children while any of them is open,
        which lets a small budget get below forks that have hundreds of options.
        """
        if self.root is None:
            return Branch([])
        return None if self.root.closed else _descend(self.root, score, rng, widening)

    def beside(self, schedule: Schedule, rng: random.Random) -> Branch | None:
        """A branch that follows a seen schedule as far as any can. None if exhausted."""
        for node in reversed(self._nodes_along(self._paths[schedule] or (), expand=True)):
            if not node.closed:
                return _descend(node, lambda parent, child: 0, rng, math.inf)
        return None if self.root else Branch([])

    def _nodes_along(self, path: Sequence[int], expand: bool) -> list[ForkNode]:
        if self.root is None:
            return []
        nodes = [self.root]
        for option in path:
            if expand:
                nodes[-1].expand()
            if option not in nodes[-1].children:
                break
            nodes.append(nodes[-1].children[option])
        return nodes


def _descend(node: ForkNode, score: Score, rng: random.Random, widening: float) -> Branch:
    while True:
        node.expand()
        children = [child for _, child in sorted(node.children.items()) if not child.closed]
        may_widen = len(node.children) < max(widening * math.sqrt(node.visits), 2)
        if (may_widen or not children) and (untried := node.untried_options()):
            return Branch([*node.path[: node.depth], rng.choice(untried)], node.fastest)
        rng.shuffle(children)
        scores = [score(node, child) for child in children]
        node = children[scores.index(max(scores))]
