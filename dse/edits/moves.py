"""What a person could change in a schedule in one go, each with the words that say exactly that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import Literal, NamedTuple

from dse.edits.shifts import Shifter, Unit
from dse.edits.sketch import Builder, Sketch
from dse.features.wording import listing

MOST_CHARACTERS = 160  # Of an edit, with its file and line.


class Move(NamedTuple):
    kind: Literal["decide", "order", "stream", "sync"]
    text: str
    where: str  # file:line, if known.
    sketch: Sketch

    @property
    def fits(self) -> bool:
        return len(f"{self.where}: {self.text}") <= MOST_CHARACTERS

    def then(self, other: "Move") -> "Move":
        file, _, line = other.where.rpartition(":")
        place = f"line {line}" if self.where.startswith(f"{file}:") else other.where
        at = f"at {place}, " if other.where not in ("", self.where) else ""
        return other._replace(text=f"{self.text}; {at}{other.text}", where=self.where)


def moves(builder: Builder, sketch: Sketch, target: Sketch) -> list[Move]:
    """The moves from a sketch, each to another one. Decisions move only to the target's values."""
    found: dict[Sketch, Move] = {}
    for move in _Mover(builder, sketch, target).moves():
        if move.sketch != sketch and move.fits and builder.may_build(move.sketch):
            found.setdefault(move.sketch, move)
    return list(found.values())


def tidy_syncs(builder: Builder, sketch: Sketch) -> list[Move]:
    """The first move for a schedule whose syncs follow no habit."""
    mover = _Mover(builder, sketch, sketch)
    return [move._replace(text=f"redo the syncs: {move.text}") for move in mover.habits()]


class _Mover:
    def __init__(self, builder: Builder, sketch: Sketch, target: Sketch) -> None:
        self._builder, self._sketch, self._target = builder, sketch, target
        self._dag = builder.dag(sketch.choices)
        self._ops = {op.name: op for op in self._dag.ops}
        self._streams = dict(sketch.launches)
        self._order = list(self._streams)

    def moves(self) -> Iterator[Move]:
        """The plainest wording of a change comes first."""
        shifter = Shifter(self._dag, self._order, [op for op, _ in self._target.launches])
        yield from self._decisions()
        yield from self.habits()
        for unit in shifter.units:
            yield from self._records(unit)
            for words, streams in self._restreamed(unit):
                yield self._move("stream", f"put {unit.said('every')} {words}", unit.ops, streams)
            yield from self._dealt(unit)
        yield from self._like_the_target()
        shifts = sorted(shifter.shifts(), key=lambda shift: (shift.unnamed, len(shift.text)))
        for unit, text, order, _ in (*shifts, *shifter.in_each_iteration(), *shifter.hugs()):
            yield self._move("order", text, unit.ops, order=order)
        for unit, text, order, _ in shifts:
            for words, streams in self._restreamed(unit):
                text_with = f"{text}, and put {unit.said('every')} {words}"
                yield self._move("order", text_with, unit.ops, streams, order)

    def habits(self) -> Iterator[Move]:
        kernels = self._builder.kernels
        where = next((op.source for op in self._dag.ops if op.on_stream), "")
        for early, place in (
            (kernels, "right after its op"),
            (frozenset(), "just before its wait"),
        ):
            text = f"record every event {place}"
            yield Move("sync", text, where, self._sketch._replace(early=early))

    def _decisions(self) -> Iterator[Move]:
        ours, theirs = (dict(s.choices + s.parameters) for s in (self._sketch, self._target))
        structure = self._builder.structure
        differing = dict(theirs.items() - ours.items())
        wanted = [decision for decision in structure.decisions if decision.name in differing]
        sizes = (1, 2, 3) if len(wanted) <= 8 else (1, 2)
        for some in chain(*(combinations(wanted, size) for size in sizes), [wanted] * bool(wanted)):
            changes = {decision.name: theirs[decision.name] for decision in some}
            if sketch := self._builder.deciding(self._sketch, changes):
                name, users = some[0].name, self._builder.dag(sketch.choices).ops
                asked = (
                    op for op in users if name in (*op.parameters, *dict(op.when), op.priority)
                )
                where = next((op.source for op in asked), "")
                yield Move("decide", self._builder.wording.settings(changes), where, sketch)

    def _records(self, unit: Unit) -> Iterator[Move]:
        if self._builder.kernels.issuperset(unit.ops):
            early, where = self._sketch.early, self._ops[unit.ops[0]].source
            for changed, place in (
                (early.union(unit.ops), "right after it"),
                (early.difference(unit.ops), "just before the wait for it"),
            ):
                text = f"record the event for {unit.said('each')} {place}"
                yield Move("sync", text, where, self._sketch._replace(early=changed))

    def _free(self, names: Sequence[str]) -> bool:
        return all(self._ops[name].on_stream and self._ops[name].pin is None for name in names)

    def _restreamed(self, unit: Unit) -> Iterator[tuple[str, dict[str, int]]]:
        if not self._free(unit.ops):
            return
        others: dict[int, str] = {}
        own = set(unit.ops)
        for op, stream in self._streams.items():
            if stream is not None and op not in own:
                others.setdefault(stream, op)
        if len(others) < self._builder.streams:
            yield f"on {'one' if unit.ops[1:] else 'a'} new stream", dict.fromkeys(unit.ops, -1)
        for stream, op in others.items():
            if any(self._streams[name] != stream for name in unit.ops):
                yield f"on the stream of {op}", dict.fromkeys(unit.ops, stream)

    def _dealt(self, unit: Unit) -> Iterator[Move]:
        count = min(self._builder.streams, len(unit.ops))
        if count > 1 and self._free(unit.ops):
            text = f"deal the {unit.noun} ops out over the first {count} streams, in turn"
            streams = {op: turn % count for turn, op in enumerate(unit.ops)}
            yield self._move("stream", text, unit.ops, streams)
            for op in self._order:
                earlier = [p for p in self._dag.predecessors[op] if p in streams]
                if earlier and op not in streams and self._free([op]):
                    streams[op] = streams[max(earlier, key=self._order.index)]
            text += ", each with the kernels and copies that follow from it"
            yield self._move("stream", text, unit.ops, streams)

    def _like_the_target(self) -> Iterator[Move]:
        """Several ops that gain only by changing streams together."""
        lanes = defaultdict(list)
        for op, stream in self._target.launches:
            if stream is not None and op in self._ops:
                lanes[stream].append(op)
        for names in lanes.values():
            unit = Unit(listing(names), tuple(names))
            for words, streams in self._restreamed(unit):
                yield self._move("stream", f"put {unit.noun} {words}", names, streams)

    def _move(
        self,
        kind: Literal["order", "stream"],
        text: str,
        ops: Sequence[str],
        streams: dict[str, int] | None = None,
        order: Sequence[str] = (),
    ) -> Move:
        lanes = self._streams | streams if streams else self._streams
        sketch = self._sketch.launching((op, lanes[op]) for op in order or self._order)
        return Move(kind, text, self._ops[ops[0]].source, sketch)
