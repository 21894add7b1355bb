"""A Monte-Carlo search tree over the forks of a space.

One round is `select` (selection and expansion), `roll_out`, and later `record` (back-propagation).
The tree holds the whole path of every schedule that it has seen, so none comes twice. It has nodes
only where paths part, so n schedules take fewer than 2n nodes however long they are.
"""

import math
import random
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dse.core.schedule import Schedule
from dse.space.base import Fork, Space, follow_path


@dataclass(slots=True, eq=False)
class ForkNode:
    """The schedules that agree on the forks before `depth`. The statistics cover all of them."""

    path: Sequence[int]  # Of any one of them, as is `widths`.
    widths: Sequence[int]
    start: int  # The first fork after the one that leads here from the parent.
    depth: int  # The fork where the children part; for a leaf, the length of the path.
    parent: "ForkNode | None" = field(default=None, repr=False)
    children: dict[int, "ForkNode"] = field(default_factory=dict, repr=False)
    closed: bool = False  # Every schedule below has been seen.
    visits: int = 0  # Counted when proposed, which steers outstanding proposals apart.
    failures: int = 0
    timed: int = 0
    low: float = math.inf
    high: float = -math.inf
    fastest: Schedule | None = field(default=None, repr=False)

    def unexplored_forks(self) -> list[int]:
        """The forks on the way in from the parent where only one of several options was taken."""
        return [fork for fork in range(self.start, self.depth) if self.widths[fork] > 1]

    def untried_options(self) -> list[int]:
        width = self.widths[self.depth] if self.children else 0
        return [option for option in range(width) if option not in self.children]


class Branch(NamedTuple):
    """A start that no seen schedule has, and the node that it leaves (None in an empty tree)."""

    prefix: list[int]
    node: ForkNode | None


Score = Callable[[ForkNode, ForkNode], float]  # Of a parent and one child. The highest is taken.


class Tree:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.root: ForkNode | None = None
        self._leaves: dict[Schedule, ForkNode | None] = {}  # None for one outside the space.

    def __contains__(self, schedule: Schedule) -> bool:
        return schedule in self._leaves

    def __len__(self) -> int:
        return len(self._leaves)

    def select(self, score: Score, rng: random.Random, widening: float = math.inf) -> Branch | None:
        """Descend by `score` to a fork with an untried option, and take one. None if exhausted.

        A fork with n visits gets about `widening` * sqrt(n) children while any of them is open,
        which lets a small budget get below forks that have hundreds of options.
        """
        node = self.root
        if node is None:
            return Branch([], None)
        if node.closed:
            return None
        while True:
            if forks := node.unexplored_forks():
                return self._leave(node, forks[0], rng)
            children = [child for _, child in sorted(node.children.items()) if not child.closed]
            may_widen = len(node.children) < widening * math.sqrt(node.visits)
            if (may_widen or not children) and node.untried_options():
                return self._leave(node, node.depth, rng)
            rng.shuffle(children)
            scores = [score(node, child) for child in children]
            node = children[scores.index(max(scores))]

    def beside(self, schedule: Schedule, rng: random.Random) -> Branch | None:
        """A branch that follows a seen schedule as far as any can. None if exhausted."""
        node = self._leaves[schedule]
        while node is not None and node.closed:
            node = node.parent
        if node is None:
            return self.select(lambda parent, child: 0.0, rng)
        while not node.untried_options():
            if children := [child for child in node.children.values() if not child.closed]:
                node = rng.choice(children)
            else:
                return self._leave(node, node.unexplored_forks()[-1], rng)
        return self._leave(node, node.depth, rng)

    def roll_out(self, branch: Branch, choose: Callable[[Fork], int]) -> Schedule:
        """Finish a branch by asking `choose`, and mark the schedule as seen."""
        schedule, path, widths = follow_path(self.space, branch.prefix, choose)
        self._leaves[schedule] = self._insert(path, widths)
        return schedule

    def add(self, schedule: Schedule) -> None:
        """Mark a schedule as seen. It may be seen already, or lie outside the space."""
        if schedule not in self._leaves:
            self._leaves[schedule] = None
            if (path := self.space.path(schedule)) is not None:
                self.roll_out(Branch(path, None), lambda fork: 0)

    def record(self, schedule: Schedule, seconds: float | None) -> None:
        """Pass a time, or None for a failure, up to the root."""
        self.add(schedule)
        node = self._leaves[schedule]
        while node is not None:
            if seconds is None:
                node.failures += 1
            else:
                node.timed += 1
                node.high = max(node.high, seconds)
                if seconds < node.low:
                    node.low, node.fastest = seconds, schedule
            node = node.parent

    def _leave(self, node: ForkNode, fork: int, rng: random.Random) -> Branch:
        taken = node.children if fork == node.depth else (node.path[fork],)
        options = [option for option in range(node.widths[fork]) if option not in taken]
        return Branch([*node.path[:fork], rng.choice(options)], node)

    def _insert(self, path: list[int], widths: list[int]) -> ForkNode:
        parent, node = None, self.root
        while node is not None:
            for fork in range(node.start, node.depth):
                if path[fork] != node.path[fork]:
                    node = self._split(node, fork)
                    break
            parent, node = node, node.children.get(path[node.depth])
        start = 0 if parent is None else parent.depth + 1
        leaf = ForkNode(array("I", path), array("I", widths), start, len(path), parent)
        self._attach(leaf)
        node = leaf
        while node is not None:
            node.visits += 1
            node.closed = _is_finished(node)
            node = node.parent
        return leaf

    def _split(self, node: ForkNode, fork: int) -> ForkNode:
        upper = replace(node, depth=fork, children={node.path[fork]: node})
        self._attach(upper)
        node.parent, node.start = upper, fork + 1
        node.closed = _is_finished(node)
        return upper

    def _attach(self, node: ForkNode) -> None:
        if node.parent is None:
            self.root = node
        else:
            node.parent.children[node.path[node.parent.depth]] = node


def _is_finished(node: ForkNode) -> bool:
    return (
        all(child.closed for child in node.children.values())
        and not node.untried_options()
        and not node.unexplored_forks()
    )
