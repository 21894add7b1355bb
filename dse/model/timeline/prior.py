"""The unknowns of a timeline fit, and what is believed of them beforehand.

Each quantity's logarithm (for a fraction, its log odds) is that of the generic platform plus a
weighted sum of unknowns, each standard normal beforehand. Like ops share their unknowns. Only
ratios are fitted: the unit of time is left free, so no machine is too fast or too slow.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache

import numpy as np

from dse.core.schedule import Schedule
from dse.core.structure import Op, Structure
from dse.model.timeline.messages import markers
from dse.model.timeline.platform import FACTORS, FRACTIONS, Platform, spelling
from dse.model.timeline.tasks import SYNC_ROLES, Compiler, Floats, Quantity, Rows, deciders

_OVERHEADS = ("launch", *SYNC_ROLES)  # They are fast or slow together.
_DETAILED_FAMILIES = 16  # With more, only the op times themselves differ by family.
_MOST_FAMILIES = 100  # With more, the lightest share one unknown for each kind of op.
_KNOTS = 4  # An ordered parameter's effect is a broken line through this many points.


class Prior:
    def __init__(self, structure: Structure) -> None:
        self.compiler = Compiler(structure)
        self.structure = structure
        self._generic = Platform()
        self._decisions = {decision.name: decision for decision in structure.decisions}
        self._first = {op.name: op for op in reversed(structure.ops)}
        self._markers = markers(structure.graph()) if structure.observed else set()
        self._family = self._families()
        self._detailed = len(set(self._family.values())) <= _DETAILED_FAMILIES
        self._extremes = cache(self._find_extremes)
        # For each op and decision that may change its time, that time under each value.
        self._scaled = {
            (name, decision): {
                spelling(value): Quantity("seconds", self._first[name], ((decision, value),))
                for value in self._decisions[decision].values
            }
            for name, names in deciders(structure).items()
            for decision in sorted(names & set(self._decisions))
        }
        self._unknowns = self._number_unknowns()
        self.size = len(self._unknowns)
        self._table = np.empty((0, 2 + self.size))  # A `_row` for each compiled quantity.

    def values(self, unknowns: Floats, used: Rows | slice = slice(None)) -> Floats:
        """For each row of unknowns, the value of some quantities, or of all compiled so far."""
        if fresh := self.compiler.quantities[len(self._table) :]:
            self._table = np.vstack([self._table, *map(self._row, fresh)])
        return _evaluate(self._table[used], unknowns)

    def platform(self, unknowns: Floats, unit: float, description: str) -> Platform:
        """The platform that one row of unknowns describes, with its times multiplied by `unit`."""

        def value(quantity: Quantity) -> float:
            [found] = _evaluate(self._row(quantity)[None], unknowns)
            return float(found if quantity.role in FRACTIONS else found * unit)

        settings: dict[str, float] = {}
        ops: dict[str, dict[str, float]] = defaultdict(dict)
        rivals: dict[tuple[str, str], list[Quantity]] = defaultdict(list)
        for role, op, _ in self.compiler.quantities[1:]:
            if op is None:
                settings[role] = value(Quantity(role))
            else:
                rivals[role, op.name].append(Quantity(role, op))
        for (role, name), like in rivals.items():
            if role in FACTORS and len(set(map(self._generic.value, like))) > 1:
                largest = max(like, key=self._generic.value)
                ops[name][FACTORS[role]] = value(largest) / self._generic.value(largest)
            else:
                ops[name][role] = value(like[0])
        scales: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
        for (name, decision), quantities in self._scaled.items():
            plain = value(Quantity("seconds", self._first[name]))
            scales[name][decision] = {key: value(each) / plain for key, each in quantities.items()}
        return Platform(description, settings, dict(ops), dict(scales), self.structure.name)

    def _families(self) -> dict[str, str]:
        family = {name: f"{op.kind} {op.group or name}" for name, op in self._first.items()}
        family |= {name: "sync" for name, op in self._first.items() if op.kind == "sync"}
        weight: dict[str, float] = defaultdict(float)
        for name, op in self._first.items():
            weight[family[name]] += self._generic.value(Quantity("seconds", op))
        kept = set(sorted(weight, key=lambda key: -weight[key])[:_MOST_FAMILIES])
        return {
            name: key if key in kept else self._first[name].kind for name, key in family.items()
        }

    def _number_unknowns(self) -> dict[Hashable, int]:
        for made in self.structure.covering():
            self.compiler.compile(Schedule.of((), *self.structure.split(made)))
        scaled = (each for quantities in self._scaled.values() for each in quantities.values())
        timed = filter(self._takes_time, [*self.compiler.quantities, *scaled])
        keys = dict.fromkeys(key for quantity in timed for key, _ in self._influences(quantity))
        return {key: number for number, key in enumerate(keys)}

    def _takes_time(self, quantity: Quantity) -> bool:
        role, op, _ = quantity
        return role != "nothing" and not (op and op.name in self._markers)

    def _row(self, quantity: Quantity) -> Floats:
        """Its offset, whether it is a fraction, and then each unknown's weight."""
        weights, offset = np.zeros(self.size), -math.inf
        if self._takes_time(quantity):
            offset = self._offset(quantity.role, quantity.op)
            for key, weight in self._influences(quantity):
                if key in self._unknowns:
                    weights[self._unknowns[key]] += weight
        return np.append([offset, quantity.role in FRACTIONS], weights)

    def _offset(self, role: str, op: Op | None) -> float:
        value = self._generic.value(Quantity(role, op))
        if role in FRACTIONS:
            value = min(max(value, 0.3), 0.8)
            return math.log(value / (1 - value))
        return math.log(max(value, 1e-8))

    def _find_extremes(self, role: str, family: str) -> tuple[float, float]:
        members = (op for name, op in self._first.items() if self._family[name] == family)
        sizes = [self._offset(role, member) for member in members]
        return min(sizes), max(sizes)

    def _influences(self, quantity: Quantity) -> Iterator[tuple[Hashable, float]]:
        role, op, decisions = quantity
        if role in _OVERHEADS:
            yield "overheads", 0.7
        if op is None:
            yield role, 1.5 if role == "fairness" else 0.7
            return
        op = self._first[op.name]
        family = self._family[op.name]
        if role == "launch":
            yield role, 0.5
            if self._detailed:
                yield (role, family), 0.4
        elif role in ("seconds", "transfer"):
            if op.bytes is not None and (role == "transfer" or op.kind not in ("post", "wait")):
                yield "work", 1.5  # Against the overheads: a CPU is a hundred times slower at it.
            yield (role, op.kind), 0.7
            yield (role, family), 1.0
            least, most = self._extremes(role, family)
            if most - least > 0.1:
                yield (role, family, "size"), 0.5 * (self._offset(role, op) - most)
        elif role in FRACTIONS:
            yield (role, family if self._detailed else op.kind), 1.5
        else:
            yield role, 1.0
            yield (role, family if self._detailed else op.transfer), 0.8
        for name, setting in decisions:
            for knot, weight in self._effect(name, setting):
                yield (family, name, knot), 0.6 * weight

    def _effect(self, name: str, setting: object) -> list[tuple[int, float]]:
        decision = self._decisions.get(name)
        if decision is None or setting not in decision.values:
            return []
        position = decision.values.index(setting)
        if not decision.ordered or len(decision.values) <= _KNOTS:
            return [(position, 1.0)]
        knot, beyond = divmod(position * (_KNOTS - 1) / (len(decision.values) - 1), 1)
        return [(int(knot), 1 - beyond), (min(int(knot) + 1, _KNOTS - 1), beyond)]


def _evaluate(table: Floats, unknowns: Floats) -> Floats:
    offsets, fractions, weights = table[:, 0], table[:, 1], table[:, 2:].T
    raw = np.exp(np.minimum(offsets + unknowns @ weights, 30))
    values: Floats = raw / (1 + fractions * raw)
    return values
