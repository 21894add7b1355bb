"""Moves at random, of the kinds that people make: to one line, one loop or one block of a step.

The odds here are round figures, which only give each kind of edit a fair turn.
"""

import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache

from dse.core.schedule import Assignment, Value
from dse.core.structure import Decision, Op
from dse.edits.change import body_name
from dse.edits.moves import Decide, Move, Place, RecordEarly, Restream, Resync, Shift
from dse.edits.sketch import Builder, Sketch

Unit = tuple[str, ...]  # Like ops of all alternatives, in the order written.


class Draws:
    def __init__(self, builder: Builder, streams: int) -> None:
        self._builder, self._streams = builder, streams
        structure = builder.structure
        self._ops = {op.name: op for op in structure.ops}
        self._kernels = tuple(dict.fromkeys(op.name for op in structure.ops if op.on_stream))
        self._decisions = [each for each in structure.decisions if len(each.values) > 1]
        # A program may have dozens of syncs, which count as one decision.
        kinds = defaultdict(list)
        for decision in self._decisions:
            kinds["" if decision.of_syncs else decision.name].append(decision)
        self._kinds = list(kinds.values())
        self._parameters = [(d.name, d.values) for d in self._decisions if d.kind == "parameter"]
        self._units = _units(structure.ops)
        self._loops = lru_cache(256)(self._loops_under)
        several = len(self._ops) > 1
        # There are far more orders than there are ways to do anything else.
        self._odds = {
            self._decide: len(self._kinds) ** 0.5,
            self._shift: 4.0 if several else 0.0,
            self._restream: 1.5 if len(self._kernels) > 1 and streams > 1 else 0.0,
            self._resync: 1.0 if several else 1e-9,
        }

    def move(self, sketch: Sketch, rng: random.Random, about: Sequence[str] = ()) -> Move:
        """It may change nothing. If it is of any op, it is of one that it is `about`, if given."""
        if not sketch.launches:  # An alternative may have no op.
            return self._decide(sketch, "", rng) if self._decisions else Resync.like(None)
        [draw] = rng.choices(list(self._odds), list(self._odds.values()))
        # Each loop is as likely as an op that stands alone, however long it is.
        op = rng.choice(about or rng.choice(self._loops(sketch.choices)))
        return draw(sketch, op, rng)

    def _loops_under(self, choices: Assignment) -> list[list[str]]:
        loops = defaultdict(list)
        for op in self._builder.dag(choices).ops.values():
            loops[op.group or op.name].append(op.name)
        return list(loops.values())

    def _unit(self, sketch: Sketch, op: str, rng: random.Random) -> Unit:
        """Some ops that go with this one: ops like it, or a few that are launched next."""
        if rng.random() < 0.1:
            order = sketch.order
            first = order.index(op)
            return tuple(order[first : first + rng.randint(2, 6)])
        return rng.choice(self._units[op])

    def _decide(self, sketch: Sketch, op: str, rng: random.Random) -> Move:
        if len(self._parameters) > 2 and rng.random() < 0.1:  # A fresh start.
            return Decide(tuple((name, rng.choice(values)) for name, values in self._parameters))
        decision = rng.choice(rng.choice(self._kinds))
        now = dict(sketch.choices + sketch.parameters).get(decision.name, decision.default)
        value = _another_value(decision, now, rng)
        # One sync of many, or one cut, often gains nothing while the others stay.
        alike = [each for each in self._decisions if each.values == decision.values]
        together = alike if rng.random() < 0.15 else [decision]
        return Decide(tuple((each.name, value) for each in together))

    def _shift(self, sketch: Sketch, op: str, rng: random.Random) -> Move:
        unit, after = self._unit(sketch, op, rng), rng.random() < 0.5
        if rng.random() < 0.2:
            ops = unit[::-1] if after else unit  # Each makes room for the next.
            return Shift(tuple((name, Place(after)) for name in ops))
        order = sketch.order
        if rng.random() < 0.5:
            other = rng.choice(rng.choice(self._loops(sketch.choices)))
        else:
            nearby = order.index(op) + round(rng.gauss(0, 4))
            other = order[min(max(nearby, 0), len(order) - 1)]
        anchors = rng.choice(self._units[other])
        if len(unit) > 1 and len(anchors) > 1 and rng.random() < 0.3:  # Merge two loops into one.
            lag = rng.choice((0, anchors.index(other) - unit.index(op)))
            pairs = zip(unit[max(-lag, 0) :], anchors[max(lag, 0) :], strict=False)
            return Shift(tuple((name, Place(after, (anchor,))) for name, anchor in pairs))
        # The body of an unrolled loop is edited once, for all iterations.
        lag = self._ops[other].iteration - self._ops[op].iteration
        of_iteration = defaultdict(list)
        for anchor in anchors:
            of_iteration[self._ops[anchor].iteration - lag].append(anchor)
        places = {turn: Place(after, tuple(names)) for turn, names in of_iteration.items()}
        turns = ((name, self._ops[name].iteration) for name in unit)
        return Shift(tuple((name, places[turn]) for name, turn in turns if turn in places))

    def _restream(self, sketch: Sketch, op: str, rng: random.Random) -> Move:
        unit = [name for name in self._unit(sketch, op, rng) if self._ops[name].on_stream]
        if not unit:
            unit = [rng.choice(self._kernels)]
        count = rng.randint(2, self._streams) if len(unit) > 1 and rng.random() < 0.3 else 1
        used = rng.sample(range(self._streams), count)
        streams = {name: used[turn % count] for turn, name in enumerate(unit)}
        if rng.random() < 0.3:  # With the kernels that only follow from them, or only lead to them.
            order, tied = sketch.order, self._builder.dag(sketch.choices).predecessors
            if rng.random() < 0.5:
                order, tied = order[::-1], self._builder.dag(sketch.choices).successors
            for name in order:
                kernels = [other for other in tied[name] if self._ops[other].on_stream]
                if self._ops[name].on_stream and kernels and streams.keys() >= set(kernels):
                    streams.setdefault(name, streams[kernels[0]])
        return Restream(tuple(streams.items()))

    def _resync(self, sketch: Sketch, op: str, rng: random.Random) -> Move:
        if placings := self._builder.placings(sketch):
            return Resync.like(rng.choice(placings))
        unit = rng.choice(self._units[op]) if self._ops[op].on_stream else self._kernels
        early = op not in sketch.early if self._ops[op].on_stream else rng.random() < 0.7
        return RecordEarly(tuple((name, early) for name in unit))


def _another_value(decision: Decision, now: Value, rng: random.Random) -> Value:
    values = decision.values
    place = values.index(now) if now in values else 0
    nearby = decision.ordered and rng.random() < 0.3
    step = rng.choice((-1, 1)) if nearby else rng.randrange(1, len(values))
    return values[(place + step) % len(values)]


def _units(ops: Sequence[Op]) -> dict[str, list[Unit]]:
    """For each op: itself, its copies in other iterations, its group, and the ops of its line."""
    members: dict[Hashable, dict[str, None]] = defaultdict(dict)
    keys: dict[str, list[Hashable]] = defaultdict(list)
    for op in ops:
        group, line = op.group or op.name, op.source or op.name
        for key in (op.name, ("body", body_name(op)), ("group", group), ("line", line)):
            members[key][op.name] = None
            keys[op.name].append(key)
    units = {key: tuple(names) for key, names in members.items()}
    return {op: [units[key] for key in dict.fromkeys(own)] for op, own in keys.items()}
