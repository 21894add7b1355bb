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
from dse.model.timeline.tasks import Compiler, Floats, Quantity, Rows, deciders

_OVERHEADS = (
    "launch",
    "start_delay",
    "record",
    "stream_wait",
    "stream_lag",
    "host_wait",
    "host_lag",
)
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
        self._members: dict[str, list[Op]] = defaultdict(list)
        for name, op in self._first.items():
            self._members[self._family[name]].append(op)
        self._extremes = cache(self._find_extremes)
        self._unknowns: dict[Hashable, int] = {}
        self._meet_every_unknown()
        self.size = len(self._unknowns)
        # For each quantity: its offset, whether it is a fraction, and each unknown's weight.
        self._table = np.empty((0, 2 + self.size))

    def values(self, unknowns: Floats, used: Rows | slice = slice(None)) -> Floats:
        """For each row of unknowns, the value of some quantities, or of all compiled so far."""
        self._catch_up()
        table = self._table[used]
        offsets, fractions, weights = table[:, 0], table[:, 1], table[:, 2:].T
        raw = np.exp(np.minimum(offsets + unknowns @ weights, 30))
        values: Floats = raw / (1 + fractions * raw)
        return values

    def platform(self, unknowns: Floats, unit: float, description: str) -> Platform:
        """The platform that one row of unknowns describes, with its times multiplied by `unit`."""

        def value(quantity: Quantity) -> float:
            offset, terms = self._describe(quantity)
            raw = math.exp(offset + sum(unknowns[i] * w for i, w in terms if i < self.size))
            return raw / (1 + raw) if quantity.role in FRACTIONS else raw * unit

        settings: dict[str, float] = {}
        ops: dict[str, dict[str, float]] = defaultdict(dict)
        rivals: dict[tuple[str, str | None], list[Quantity]] = defaultdict(list)
        for role, op, _ in self.compiler.quantities[1:]:
            rivals[role, op.name if op else None].append(Quantity(role, op))
        for (role, owner), like in rivals.items():
            sizes = set(self._generic.values(like))
            if owner is not None and role in FACTORS and len(sizes) > 1:
                largest = max(like, key=self._generic.value)
                ops[owner][FACTORS[role]] = value(largest) / max(sizes)
            else:
                (settings if owner is None else ops[owner])[role] = value(like[0])
        scales: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
        for name, names in deciders(self.structure).items():
            op = self._first[name]
            for decision in sorted(names & set(self._decisions)):
                scales[name][decision] = {
                    spelling(setting): value(Quantity("seconds", op, ((decision, setting),)))
                    / value(Quantity("seconds", op))
                    for setting in self._decisions[decision].values
                }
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

    def _meet_every_unknown(self) -> None:
        for made in self.structure.covering():
            self.compiler.compile(Schedule.of((), *self.structure.split(made)))
        for quantity in self.compiler.quantities:
            self._describe(quantity)
        for name, names in deciders(self.structure).items():
            for decision in sorted(names & set(self._decisions)):
                for setting in self._decisions[decision].values:
                    self._describe(Quantity("seconds", self._first[name], ((decision, setting),)))

    def _catch_up(self) -> None:
        if fresh := self.compiler.quantities[len(self._table) :]:
            rows = np.zeros((len(fresh), 2 + self.size))
            for row, quantity in zip(rows, fresh, strict=True):
                row[0], terms = self._describe(quantity)
                row[1] = quantity.role in FRACTIONS
                for unknown, weight in terms:
                    if unknown < self.size:
                        row[2 + unknown] += weight
            self._table = np.vstack([self._table, rows])

    def _describe(self, quantity: Quantity) -> tuple[float, list[tuple[int, float]]]:
        role, op, _ = quantity
        if role == "nothing" or (op and op.name in self._markers):
            return -math.inf, []
        terms = [
            (self._unknowns.setdefault(key, len(self._unknowns)), weight)
            for key, weight in self._influences(quantity)
        ]
        return self._offset(role, op), terms

    def _offset(self, role: str, op: Op | None) -> float:
        value = self._generic.value(Quantity(role, op))
        if role in FRACTIONS:
            value = min(max(value, 0.3), 0.8)
            return math.log(value / (1 - value))
        return math.log(max(value, 1e-8))

    def _find_extremes(self, role: str, family: str) -> tuple[float, float]:
        sizes = [self._offset(role, member) for member in self._members[family]]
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
