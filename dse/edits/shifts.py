"""Changes to the order of launches, each with the words that say exactly that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

from dse.features.wording import listing
from dse.space.dag import Dag

_MOST_UNITS = 24
_MOST_NAMED = 3
_UP, _DOWN = 1, -1  # The step with which to read an order, so that an op moves towards its start.


class Unit(NamedTuple):
    """One op, or like ops that a loop launches."""

    noun: str
    ops: tuple[str, ...]  # In launch order.

    def said(self, word: str) -> str:
        return self.noun if len(self.ops) == 1 else f"{word} {self.noun}"


class Shift(NamedTuple):
    unit: Unit
    text: str
    order: list[str]
    unnamed: int = 0  # Ops that come along, and that the reader must find.


class Shifter:
    def __init__(self, dag: Dag, order: Sequence[str], goal: Sequence[str]) -> None:
        self._order = list(order)
        self._ops = {op.name: op for op in dag.ops}
        successors = {
            op.name: [dag.ops[index].name for index in after]
            for op, after in zip(dag.ops, dag.successors, strict=True)
        }
        self._tied = {_UP: dag.predecessors, _DOWN: successors}
        self.units = self._units(goal)

    def shifts(self) -> Iterator[Shift]:
        """A unit moves to another one, with the ops that must come along."""
        for (unit, other), way in product(permutations(self.units, 2), (_UP, _DOWN)):
            if shifted := self._shifted(self._order, unit, other, way):
                order, moved = shifted
                unnamed = len(set(moved) - set(unit.ops)) * (len(moved) > _MOST_NAMED)
                yield Shift(unit, self._text(unit, other, way, moved), order, unnamed)

    def in_each_iteration(self) -> Iterator[Shift]:
        """The same for an unrolled loop, whose body a person edits only once."""
        turns: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name in self._order:
            op = self._ops[name]
            plain = name.removesuffix(f"@{op.iteration}")
            for noun in dict.fromkeys((plain, op.group or plain)):
                turns[noun][op.iteration].append(name)
        count = len({op.iteration for op in self._ops.values()})
        bodies = [
            [Unit(noun, tuple(ops[turn])) for turn in sorted(ops)]
            for noun, ops in turns.items()
            if len(ops) == count > 1
        ]
        for (units, others), way in product(permutations(bodies[:_MOST_UNITS], 2), (_UP, _DOWN)):
            order, alone = self._order, True
            for unit, other in zip(units, others, strict=True):
                if not (shifted := self._shifted(order, unit, other, way)):
                    break
                order, alone = shifted[0], alone and set(shifted[1]) == set(unit.ops)
            else:
                text = self._text(unit, other, way, unit.ops if alone else None)
                every = Unit(unit.noun, tuple(op for each in units for op in each.ops))
                yield Shift(every, f"in each iteration, {text}", order)

    def hugs(self) -> Iterator[Shift]:
        """Each op of a loop goes as early, or as late, as it can."""
        places = {
            _UP: "up to just after the last op that it depends on",
            _DOWN: "down to just before the first op that depends on it",
        }
        for unit, way in product((u for u in self.units if len(u.ops) > 1), places):
            order = self._order[::way]
            for op in unit.ops[::-way]:
                if tied := self._tied[way][op]:
                    order.remove(op)
                    order.insert(max(map(order.index, tied)) + 1, op)
            yield Shift(unit, f"move each {unit.noun} {places[way]}", order[::way])

    def _units(self, goal: Sequence[str]) -> list[Unit]:
        families = defaultdict(list)
        for name in self._order:
            op = self._ops[name]
            families[op.group or f"{op.kind} op of {op.source}"].append(name)
        units = []
        for noun, names in families.items():
            first = self._ops[names[0]]
            loop = len(names) > 1 and bool(first.group or (first.source and len(names) > 2))
            units += [Unit(noun, tuple(names))] if loop else []
            if not loop or len(self._order) <= _MOST_UNITS:
                units += [Unit(name, (name,)) for name in names]
        if len(units) <= 2 * _MOST_UNITS:
            return units
        now, then = ({op: place for place, op in enumerate(each)} for each in (self._order, goal))

        def displaced(unit: Unit) -> int:
            return sum(1 + abs(then.get(op, 0) - now[op]) for op in unit.ops)

        return sorted(units, key=displaced, reverse=True)[: _MOST_UNITS // 2]

    def _shifted(
        self, order: list[str], unit: Unit, other: Unit, way: int
    ) -> tuple[list[str], list[str]] | None:
        """The order with the unit, and all that is tied to it, past the other; and what moved."""
        order, anchor, wanted = order[::way], other.ops[::way][0], set(unit.ops)
        if not wanted.isdisjoint(other.ops):
            return None
        place = order.index(anchor)
        moved: list[str] = []
        rest: list[str] = []
        for op in reversed(order[place:]):
            if op in wanted:
                wanted.update(self._tied[way][op])
            (moved if op in wanted else rest).append(op)
        if not moved or anchor in wanted:
            return None
        return [*order[:place], *moved[::-1], *rest[::-1]][::way], moved[::-way]

    def _text(self, unit: Unit, other: Unit, way: int, moved: Sequence[str] | None) -> str:
        up, one = way == _UP, len(unit.ops) == 1
        to = "up to just before" if up else "down to just after"
        to += f" {other.said('the first' if up else 'the last')}{self._line(unit, other, way)}"
        if moved and set(moved) <= set(unit.ops):
            which = "every later" if up else "every earlier"
            return f"move {unit.said('every' if len(moved) == len(unit.ops) else which)} {to}"
        if moved and len(moved) <= _MOST_NAMED:
            return f"move {listing(moved)} {to}"
        along = "it depends on" if one else "they depend on"
        along = along if up else f"depends on {'it' if one else 'them'}"
        return f"move {unit.said('every')}, with what {along}, {to}"

    def _line(self, unit: Unit, other: Unit, way: int) -> str:
        here, there = (self._ops[op].source for op in (unit.ops[0], other.ops[::way][0]))
        file, _, line = there.rpartition(":")
        if not file or here == there:
            return ""
        return f" (line {line})" if here.startswith(f"{file}:") else f" ({there})"
