"""The Monte-Carlo tree of edits, which lasts for the whole run.

The root is the user's schedule, and each branch is a move. A round selects a node by upper
confidence bounds and rolls out a few more moves from it. The schedule that they end in gets a cost,
from the model at first and from its timing later, and the lowest cost below each node is backed up.

No path sets anything twice. A move that would is made in place of the earlier one: the rollout
branches off there, and makes the path's later moves again.
"""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dse.core.schedule import Schedule
from dse.core.structure import DELETED
from dse.edits.change import Change
from dse.edits.draws import Draws
from dse.edits.moves import Decide, Move, Resync
from dse.edits.sketch import Builder, Sketch

# In log time. A choice brings other ops, which need moves of their own before it can be judged.
_EXPLORATION, _CHOICE_EXPLORATION = 0.003, 0.08
# The chance that a rollout goes on, and that once a choice has brought new ops, which seldom gain
# where they are written. Restrictions and recordings may also allow two moves only together.
_ANOTHER_MOVE, _ANOTHER_FOR_NEW_OPS = 0.3, 0.7
_LEAVE_OUT = 0.1  # The chance that it leaves out a move of its path, which may have ceased to pay.
_PRICE = 0.001  # Of a move, in log time, so that one which gains nothing is not kept.
_TRIES = 8  # To draw a move that changes something.


class Rollout(NamedTuple):
    moves: tuple[Move, ...]  # From the root.
    sketch: Sketch


@dataclass(eq=False, slots=True)
class EditNode:
    parent: "EditNode | None" = None
    move: Move | None = None
    children: dict[Move, "EditNode"] = field(default_factory=dict)
    exploration: float = _EXPLORATION
    end: Rollout | None = None  # With a cost, if a rollout has ended here.
    cost: float = math.inf  # A log time, with the price of the moves.
    lowest: float = math.inf  # The cost here or below.
    rollouts: int = 0  # From here.
    visits: int = 0  # Rollouts from here or below.


class EditTree:
    def __init__(self, builder: Builder, start: Schedule, streams: int) -> None:
        self.builder, self.start = builder, start
        self._origin = Rollout((), Sketch.of(start))
        self.root = EditNode(end=self._origin)
        self.nodes = {start: self.root}  # Those that have a schedule.
        self._draws = Draws(builder, streams)
        structure = builder.structure
        choices = {each.name for each in structure.decisions if each.kind == "choice"}
        self._choices = choices.difference(structure.sync_decisions)
        # What anyone would try first: only the syncs that are needed.
        deleted = Decide(tuple((name, DELETED) for name in structure.sync_decisions))
        self._add(self.replay([deleted, Resync.like(None)]))

    def grow(
        self, rounds: int, rng: random.Random, start: Schedule | None = None
    ) -> list[Schedule]:
        """New schedules, whose costs the caller backs up. All start at `start`, if it is given."""
        given = self.nodes[start].end if start else None
        ends = [self.roll_out(given or self.select(), rng) for _ in range(rounds)]
        return [schedule for end in ends if (schedule := self._add(end))]

    def sample(self, count: int, seed: int) -> list[Schedule]:
        """Schedules a few random moves from the root. They do not join the tree."""
        rng, ends = random.Random(seed), [self._origin]
        for _ in range(count):
            ends.append(self.roll_out(rng.choice(ends), rng))
        return [schedule for end in ends if (schedule := self.builder.schedule(end.sketch))]

    def select(self) -> Rollout:
        """Descend by confidence bounds, until a rollout from a node beats entering any child."""
        node = self.root
        while True:
            node.visits += 1
            doubt = math.sqrt(math.log(node.visits + 1))
            chosen, lowest = None, node.cost - _EXPLORATION * doubt / math.sqrt(node.rollouts + 1)
            for child in node.children.values():
                bound = child.lowest - child.exploration * doubt / math.sqrt(child.visits + 1)
                if bound < lowest:
                    chosen, lowest = child, bound
            if chosen is None:
                node.rollouts += 1
                return node.end or self._origin
            node = chosen

    def roll_out(self, rollout: Rollout, rng: random.Random) -> Rollout:
        if rollout.moves and rng.random() < _LEAVE_OUT:
            left_out = rng.choice(rollout.moves)
            rollout = self.replay(move for move in rollout.moves if move is not left_out)
            if rng.random() > _ANOTHER_MOVE:
                return rollout
        about: Sequence[str] = ()
        while True:
            before, rollout = rollout.sketch, self._one_more(rollout, rng, about)
            if rollout.sketch.choices != before.choices:
                old = set(before.order)
                about = [op for op in rollout.sketch.order if op not in old]
            if rng.random() > (_ANOTHER_FOR_NEW_OPS if about else _ANOTHER_MOVE):
                return rollout

    def replay(self, moves: Iterable[Move]) -> Rollout:
        """From the root, less the moves that change nothing. Decisions are made first."""
        made, sketch = [], self._origin.sketch
        for move in sorted(moves, key=lambda move: not isinstance(move, Decide)):
            if move.settings and (moved := move.apply(sketch, self.builder)) != sketch:
                made.append(move)
                sketch = moved
        return Rollout(tuple(made), sketch)

    def graft(self, schedule: Schedule) -> None:
        """Add a schedule that may have come from anywhere, by the shortest path to it."""
        if schedule in self.nodes:
            return
        change = Change(self.builder, self.start, schedule)
        numbers = change.stream_numbers
        launches = [(op, s if s is None else numbers[s]) for op, s in change.new.launches]
        moves = tuple(change.moves(change.parts))
        self._attach(Rollout(moves, change.new._replace(launches=tuple(launches))), schedule)

    def back_up(self, schedule: Schedule, log_time: float) -> None:
        """Give a schedule's node its cost, which may be higher than it was."""
        node = self.nodes[schedule]
        assert node.end is not None
        paid = sum(not isinstance(move, Decide) for move in node.end.moves)
        node.cost = log_time + _PRICE * paid
        self._refresh(node)

    def remove(self, schedule: Schedule) -> None:
        """Forget a schedule, and the branches that led to it alone."""
        node = self.nodes.pop(schedule)
        node.end, node.cost = None, math.inf
        while node.parent and node.move and not node.children and not node.end:
            del node.parent.children[node.move]
            node = node.parent
        self._refresh(node)

    def _one_more(self, rollout: Rollout, rng: random.Random, about: Sequence[str]) -> Rollout:
        for _ in range(_TRIES):
            move = self._draws.move(rollout.sketch, rng, about)
            moved = move.apply(rollout.sketch, self.builder)
            if moved != rollout.sketch:
                earlier = tuple(each.less(move) for each in rollout.moves)
                if earlier == rollout.moves and not isinstance(move, Decide):
                    return Rollout((*earlier, move), moved)
                return self.replay([*earlier, move])
        return rollout

    def _add(self, end: Rollout) -> Schedule | None:
        """None if the rollout ends in no schedule, or in one that the tree has."""
        schedule = self.builder.schedule(end.sketch)
        if schedule is None or schedule in self.nodes:
            return None
        self._attach(end, schedule)
        return schedule

    def _attach(self, end: Rollout, schedule: Schedule) -> None:
        node = self.root
        for move in end.moves:
            if move not in node.children:
                chooses = isinstance(move, Decide) and self._choices & dict(move.settings).keys()
                exploration = _CHOICE_EXPLORATION if chooses else _EXPLORATION
                node.children[move] = EditNode(node, move, exploration=exploration)
            node = node.children[move]
        if node.end is None:
            node.end, self.nodes[schedule] = end, node
        else:  # Two grafts may differ in their syncs alone.
            self._attach(end._replace(moves=(*end.moves, Resync.like(schedule))), schedule)

    def _refresh(self, node: EditNode | None) -> None:
        while node is not None:
            lowest = min([node.cost, *(child.lowest for child in node.children.values())])
            if lowest == node.lowest:
                return
            node.lowest, node = lowest, node.parent
