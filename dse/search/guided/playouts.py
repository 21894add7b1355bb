"""Monte-Carlo tree search on the model, for spaces too large to list.

A node is a whole schedule, and a move edits its habits. A tree over the forks themselves would
spend any budget within the first few of some hundreds of levels. Playouts are scored by the model
in waves, and the best score is backed up.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dse.core.schedule import Schedule
from dse.model.timeline.tasks import Floats
from dse.search.guided.habits import Editor, Habits
from dse.search.seen import Seen

_EXPLORATION = 0.15  # Scores are ranks, from 0 to 1.
_WAVES = 4


@dataclass(eq=False)
class Playout:
    habits: Habits
    schedule: Schedule
    children: list["Playout"] = field(default_factory=list)
    score: float = 0.0
    rank: float = 0.0
    best_rank: float = 0.0  # Here or below.
    edits: int = 0  # Tried from here.
    visits: int = 0  # Here or below.


def explore(
    editor: Editor,
    starts: Sequence[tuple[Habits, Schedule]],
    score: Callable[[list[Schedule]], Floats],
    count: int,
    seen: Seen,
    rng: random.Random,
) -> list[Playout]:
    """About `count` playouts that grow from `starts`. Returns the unseen, highest score first."""
    roots = [Playout(*start) for start in starts]
    known = {root.schedule for root in roots}
    fresh, everyone = roots, []
    for wave in range(_WAVES + 1):
        for node, value in zip(
            fresh, score([n.schedule for n in fresh]) if fresh else (), strict=True
        ):
            node.score = float(value)
        everyone += fresh
        _back_up(everyone)
        fresh = []
        for _ in range(count // _WAVES if wave < _WAVES else 0):
            parent = _select(roots)
            habits = editor.edit(parent.habits, rng)
            while rng.random() < 0.3:
                habits = editor.edit(habits, rng)
            if (schedule := editor.play(habits)) not in known:
                known.add(schedule)
                fresh.append(Playout(habits, schedule))
                parent.children.append(fresh[-1])
    return sorted((n for n in everyone if n.schedule not in seen), key=lambda node: -node.score)


def _back_up(nodes: list[Playout]) -> None:
    for place, node in enumerate(sorted(nodes, key=lambda node: node.score), 1):
        node.rank = place / len(nodes)
    for node in reversed(nodes):  # Children come after their parents.
        node.best_rank = max([node.rank, *(child.best_rank for child in node.children)])


def _select(roots: list[Playout]) -> Playout:
    """Descend by upper confidence bounds, until editing a node beats entering any child."""

    def bound(rank: float, visits: int) -> float:
        return rank + _EXPLORATION * math.sqrt(math.log(total + 2) / (visits + 1))

    total = sum(root.visits for root in roots)
    node = max(roots, key=lambda root: bound(root.best_rank, root.visits))
    while True:
        total = node.visits
        node.visits += 1
        child = max(node.children, key=lambda c: bound(c.best_rank, c.visits), default=None)
        if child is None or bound(node.rank, node.edits) >= bound(child.best_rank, child.visits):
            node.edits += 1
            return node
        node = child
