"""What a person could change in a schedule in one go, each with the words that say exactly that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations
from typing import Literal, NamedTuple

from dse.advice.sketch import Builder, Sketch
from dse.features.wording import listing, shown

MOST_CHARACTERS = 160  # Of an edit, with its file and line.
_MOST_UNITS = 24
_MOST_NAMED = 3


class Move(NamedTuple):
    kind: Literal["decide", "order", "stream", "sync"]
    text: str
    where: str  # file:line, if known.
    sketch: Sketch

    @property
    def fits(self) -> bool:
        return len(f"{self.where}: {self.text}") <= MOST_CHARACTERS


class _Unit(NamedTuple):
    """One op, or like ops that a loop launches."""

    noun: str
    ops: tuple[str, ...]  # In launch order.

    def said(self, word: str) -> str:
        return self.noun if len(self.ops) == 1 else f"{word} {self.noun}"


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
        self._place = {op: place for place, op in enumerate(self._order)}
        self._successors = {
            op.name: [self._dag.ops[index].name for index in after]
            for op, after in zip(self._dag.ops, self._dag.successors, strict=True)
        }

    def moves(self) -> Iterator[Move]:
        """The plainest wording of a change comes first."""
        units = self._units()
        yield from self._decisions()
        yield from self.habits()
        for unit in units:
            yield from self._records(unit)
            for words, streams in self._restreamed(unit):
                yield self._move("stream", f"put {unit.said('every')} {words}", unit.ops, streams)
            yield from self._dealt(unit)
        yield from self._like_the_target()
        # Fewer words, so a move that takes no other op along is preferred.
        shifts = sorted(chain(*(self._shifts(u, units) for u in units)), key=lambda s: len(s[1]))
        for unit, text, order in shifts:
            yield self._move("order", text, unit.ops, order=order)
        for unit, text, order in shifts:
            for words, streams in self._restreamed(unit):
                text_with = f"{text}, and put {unit.said('every')} {words}"
                yield self._move("order", text_with, unit.ops, streams, order)
        yield from chain(*(self._hugs(unit) for unit in units if len(unit.ops) > 1))

    def habits(self) -> Iterator[Move]:
        kernels = self._builder.kernels
        where = next((op.source for op in self._dag.ops if op.on_stream), "")
        for early, place in (
            (kernels, "right after its op"),
            (frozenset(), "just before its wait"),
        ):
            text = f"record every event {place}"
            yield Move("sync", text, where, self._sketch._replace(early=early))

    def _units(self) -> list[_Unit]:
        families = defaultdict(list)
        for name in self._order:
            op = self._ops[name]
            families[op.group or f"{op.kind} op of {op.source}"].append(name)
        units = []
        for noun, names in families.items():
            first = self._ops[names[0]]
            loop = len(names) > 1 and bool(first.group or (first.source and len(names) > 2))
            units += [_Unit(noun, tuple(names))] if loop else []
            if not loop or len(self._order) <= _MOST_UNITS:
                units += [_Unit(name, (name,)) for name in names]
        if len(units) <= 2 * _MOST_UNITS:
            return units
        goal = {op: place for place, (op, _) in enumerate(self._target.launches)}

        def displaced(unit: _Unit) -> int:
            return sum(1 + abs(goal.get(op, 0) - self._place[op]) for op in unit.ops)

        return sorted(units, key=displaced, reverse=True)[: _MOST_UNITS // 2]

    def _decisions(self) -> Iterator[Move]:
        ours, theirs = (dict(s.choices + s.parameters) for s in (self._sketch, self._target))
        structure = self._builder.structure
        differing = dict(theirs.items() - ours.items())
        wanted = [decision for decision in structure.decisions if decision.name in differing]
        sizes = (1, 2, 3) if len(wanted) <= 8 else (1, 2)
        for some in chain(*(combinations(wanted, size) for size in sizes), [wanted] * bool(wanted)):
            changes = {decision.name: theirs[decision.name] for decision in some}
            if sketch := self._builder.deciding(self._sketch, changes):
                kernels = [f"the {shown(changes[d.name])} kernel for {d.op}" for d in some if d.op]
                values = [f"{d.name} to {shown(changes[d.name])}" for d in some if not d.op]
                parts = [f"{v} {listing(w)}" for v, w in (("use", kernels), ("set", values)) if w]
                name, users = some[0].name, self._builder.dag(sketch.choices).ops
                lines = (op.source for op in users if name in (*op.parameters, *dict(op.when)))
                yield Move("decide", ", and ".join(parts), next(lines, ""), sketch)

    def _records(self, unit: _Unit) -> Iterator[Move]:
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

    def _restreamed(self, unit: _Unit) -> Iterator[tuple[str, dict[str, int]]]:
        if not self._free(unit.ops):
            return
        others: dict[int, str] = {}
        for op, stream in self._streams.items():
            if stream is not None and op not in unit.ops:
                others.setdefault(stream, op)
        if len(others) < self._builder.streams:
            yield "on a new stream", dict.fromkeys(unit.ops, -1)
        for stream, op in others.items():
            if any(self._streams[name] != stream for name in unit.ops):
                yield f"on the stream of {op}", dict.fromkeys(unit.ops, stream)

    def _dealt(self, unit: _Unit) -> Iterator[Move]:
        count = min(self._builder.streams, len(unit.ops))
        if count > 1 and self._free(unit.ops):
            text = f"deal the {unit.noun} ops out over the first {count} streams, in turn"
            streams = {op: turn % count for turn, op in enumerate(unit.ops)}
            yield self._move("stream", text, unit.ops, streams)
            for op in self._order:
                earlier = [p for p in self._dag.predecessors[op] if p in streams]
                if earlier and op not in streams and self._free([op]):
                    streams[op] = streams[max(earlier, key=self._place.__getitem__)]
            text += ", each with the kernels and copies that follow from it"
            yield self._move("stream", text, unit.ops, streams)

    def _like_the_target(self) -> Iterator[Move]:
        """Several ops that gain only by changing streams together."""
        lanes = defaultdict(list)
        for op, stream in self._target.launches:
            if stream is not None and op in self._ops:
                lanes[stream].append(op)
        for names in lanes.values():
            unit = _Unit(listing(names), tuple(names))
            for words, streams in self._restreamed(unit):
                yield self._move("stream", f"put {unit.noun} {words}", names, streams)

    def _shifts(
        self, unit: _Unit, units: Sequence[_Unit]
    ) -> Iterator[tuple[_Unit, str, list[str]]]:
        """Moves up or down to another unit, with the ops that must come along."""
        for other in units:
            if set(other.ops).isdisjoint(unit.ops):
                first, last = other.ops[0], other.ops[-1]
                needs, after = self._dag.predecessors, self._successors
                if up := _ahead(self._order, unit.ops, first, needs.__getitem__):
                    to = f"up to just before {other.said('the first')}{self._line(first, unit)}"
                    yield unit, self._shift_text(unit, up[1], to, "what they depend on"), up[0]
                if down := _ahead(self._order[::-1], unit.ops, last, after.__getitem__):
                    to = f"down to just after {other.said('the last')}{self._line(last, unit)}"
                    text = self._shift_text(unit, down[1][::-1], to, "what depends on them")
                    yield unit, text, down[0][::-1]

    def _shift_text(self, unit: _Unit, moved: Sequence[str], to: str, along: str) -> str:
        if set(moved) <= set(unit.ops):
            which = "every later" if to.startswith("up") else "every earlier"
            return f"move {unit.said('every' if len(moved) == len(unit.ops) else which)} {to}"
        if len(moved) <= _MOST_NAMED:
            return f"move {listing(moved)} {to}"
        if len(unit.ops) == 1:
            along = along.replace("they depend", "it depends").replace("them", "it")
        return f"move {unit.said('every')}, with {along}, {to}"

    def _hugs(self, unit: _Unit) -> Iterator[Move]:
        for way, neighbours, words in (
            (1, self._dag.predecessors, "up to just after the last op that it depends on"),
            (-1, self._successors, "down to just before the first op that depends on it"),
        ):
            order = self._order[::way]
            for op in unit.ops[::-way]:
                if neighbours[op]:
                    order.remove(op)
                    order.insert(max(map(order.index, neighbours[op])) + 1, op)
            yield self._move(
                "order", f"move each {unit.noun} {words}", unit.ops, order=order[::way]
            )

    def _line(self, anchor: str, unit: _Unit) -> str:
        file, _, line = self._ops[anchor].source.rpartition(":")
        if not file:
            return ""
        here = self._ops[unit.ops[0]].source.startswith(f"{file}:")
        return f" (line {line})" if here else f" ({file}:{line})"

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


def _ahead(
    order: list[str], ops: Sequence[str], anchor: str, needs: Callable[[str], Sequence[str]]
) -> tuple[list[str], list[str]] | None:
    """The order with the ops, and all that they need, ahead of the anchor; and which moved."""
    place, wanted = order.index(anchor), set(ops)
    moved: list[str] = []
    rest: list[str] = []
    for op in reversed(order[place:]):
        if op in wanted:
            wanted.update(needs(op))
        (moved if op in wanted else rest).append(op)
    if not moved or anchor in wanted:
        return None
    return [*order[:place], *moved[::-1], *rest[::-1]], moved[::-1]
