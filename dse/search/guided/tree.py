"""Monte-Carlo tree search on the model. Every schedule that the model weighs is a node of it.

A node is a whole schedule, and a child is one random move away. A tree over the space's forks would
spend any budget within the first few of some hundreds of levels. Each round selects a node by upper
confidence bounds, expands it by a move and plays the keys out to a schedule. The model scores a
wave of new nodes at a time, and the best score below each node is backed up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dse.core.schedule import Schedule
from dse.model.timeline.tasks import Floats
from dse.space.encoding import Keys

_EXPLORATION = 0.15  # Scores count by their rank, from 0 to 1.
_MOST_WAVES, _SMALLEST_WAVE = 4, 7

Start = tuple[Keys, Schedule]
Score = Callable[[list[Schedule]], Floats]


@dataclass(eq=False, slots=True)
class Node:
    keys: Keys
    schedule: Schedule
    children: list["Node"] = field(default_factory=list)
    score: float = 0.0
    rank: float = 0.0
    best_rank: float = 0.0  # Here or below.
    expansions: int = 0  # Moves tried from here.
    visits: int = 0  # Here or below.


def grow(
    starts: Sequence[Start], expand: Callable[[Keys], Start], score: Score, rounds: int
) -> list[Node]:
    """The nodes after so many rounds, highest score first. The starts are the root's children."""
    known = {schedule: Node(keys, schedule) for keys, schedule in starts}
    roots = list(known.values())
    nodes: list[Node] = []
    waves = min(max(rounds // _SMALLEST_WAVE, 1), _MOST_WAVES)
    for size in (0, *[rounds // waves] * waves):
        for _ in range(size):
            parent = _select(roots)
            child = Node(*expand(parent.keys))
            if known.setdefault(child.schedule, child) is child:
                parent.children.append(child)
        if fresh := list(known.values())[len(nodes) :]:
            for node, value in zip(fresh, score([n.schedule for n in fresh]).tolist(), strict=True):
                node.score = value
            nodes += fresh
            _back_up(nodes)
    return sorted(nodes, key=lambda node: -node.score)


def _back_up(nodes: list[Node]) -> None:
    for place, node in enumerate(sorted(nodes, key=lambda node: node.score), 1):
        node.rank = place / len(nodes)
    for node in reversed(nodes):  # Children come after their parents.
        node.best_rank = max([node.rank, *(child.best_rank for child in node.children)])


def _select(children: list[Node]) -> Node:
    """Descend by upper confidence bounds, until expanding a node beats entering any child."""
    node, visits = None, sum(child.visits for child in children)
    while True:
        doubt = _EXPLORATION * math.sqrt(math.log(visits + 2))
        bounds = [child.best_rank + doubt / math.sqrt(child.visits + 1) for child in children]
        best = max(bounds, default=0)
        if node and node.rank + doubt / math.sqrt(node.expansions + 1) >= best:
            node.expansions += 1
            return node
        node = children[bounds.index(best)]
        children, visits = node.children, node.visits
        node.visits += 1
