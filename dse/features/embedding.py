"""Choose the features that tell some schedules apart."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, pairwise, product
from typing import NamedTuple

import numpy as np

from dse.core.schedule import Schedule
from dse.core.structure import Decision, Structure
from dse.features.evaluation import evaluate
from dse.features.keys import PARTS, RANKS, Key, Moment, before, can_tie, groups_of
from dse.features.presence import Presence
from dse.rules.arrays import Bools
from dse.rules.columns import distinct_columns

# A program with more ops than this is described by its groups, and not by their members.
MAX_OPS_NAMED = 24
# Reached only by well over a hundred ops with no groups. The least readable features go first.
MAX_FEATURES = 20_000
_MAX_THRESHOLDS = 16


class Embedding(NamedTuple):
    """`matrix` has a row for each schedule and a column for each key, most readable first."""

    keys: tuple[Key, ...]
    matrix: Bools


def embed(
    structure: Structure, schedules: Sequence[Schedule], every_sync: bool = True
) -> Embedding:
    """The features that vary among the schedules. Of equal or opposite ones, the first is kept.

    Without `every_sync`, an op's event and host wait count only if the host itself needs the op.
    Those are the syncs that the published method names.
    """
    keys = list(islice(_Candidates(structure, schedules).keys(every_sync), MAX_FEATURES))
    matrix = evaluate(keys, structure, schedules)
    kept = distinct_columns(matrix)
    return Embedding(tuple(keys[column] for column in kept), matrix[:, kept])


class _Candidates:
    """Every feature worth asking of a program."""

    def __init__(self, structure: Structure, schedules: Sequence[Schedule]) -> None:
        self._structure = structure
        self._schedules = schedules
        self._presence = Presence(structure)
        self._large = len(structure.op_names) > MAX_OPS_NAMED
        self._groups = {name: ops for name, ops in groups_of(structure).items() if len(ops) > 1}
        unnamed = set(chain(*self._groups.values())) if self._large else set()
        self._ops = [name for name in structure.op_names if name not in unnamed]
        on_streams = {op.name for op in structure.ops if op.on_stream}
        self._kernels = [name for name in self._ops if name in on_streams]
        self._kernel_groups = [name for name, ops in self._groups.items() if on_streams & set(ops)]

    def keys(self, every_sync: bool) -> Iterator[Key]:
        """Most readable first."""
        for decision in self._structure.decisions:
            yield from self._decision_keys(decision)
        launches = self._moments("run", self._ops, list(self._groups))
        yield from self._orders(combinations(launches, 2))
        yield from self._stream_keys()
        if every_sync:
            yield from (("alone", op) for op in self._kernels)
            yield ("late_waits",)
        if self._large:
            yield from self._sync_counts()
        awaited = self._kernels if every_sync else self._needed_by_the_host()
        waits = self._moments("host_wait", awaited, self._kernel_groups)
        records = self._moments("record", awaited, self._kernel_groups)
        kernels = set(self._kernels)
        edges = self._structure.sync_pairs
        holds = [Moment("stream_wait", a, waiter=b) for a, b in edges if {a, b} <= kernels]
        if every_sync:
            yield from (("waits", hold.name, hold.waiter) for hold in holds)
        places = [*waits, *records, *holds]
        yield from self._orders((launch, place) for place, launch in product(places, launches))
        yield from self._orders(combinations(places, 2))
        if every_sync:
            yield from self._neighbours()

    def _neighbours(self) -> Iterator[Key]:
        """Ops that some schedule launches one after the other; of a group, its last and first."""
        group = {op: name for name, ops in self._groups.items() for op in ops}
        named = set(self._ops)

        def moment(op: str, rank: str) -> Moment:
            return Moment("run", op) if op in named else Moment("run", group[op], rank)

        orders = {schedule.order for schedule in self._schedules}
        place = {op: index for index, op in enumerate(self._structure.op_names)}
        seen = sorted(set(chain(*map(pairwise, orders))), key=lambda p: (place[p[0]], place[p[1]]))
        pairs = dict.fromkeys((moment(a, "last"), moment(b, "first")) for a, b in seen)
        return (("next", *a, *b) for a, b in pairs if a.name != b.name)

    def _needed_by_the_host(self) -> list[str]:
        edges = self._structure.edges
        on_host = {op.name for op in self._structure.ops if not op.on_stream}
        passed_on = {e.before for e in edges} - {e.before for e in edges if e.after in on_host}
        return [name for name in self._kernels if name not in passed_on]

    @staticmethod
    def _moments(kind: str, ops: Sequence[str], groups: Sequence[str]) -> list[Moment]:
        ranked = [Moment(kind, group, rank) for rank in RANKS for group in groups]
        return [*(Moment(kind, op) for op in ops), *ranked]

    def _orders(self, pairs: Iterator[tuple[Moment, Moment]]) -> Iterator[Key]:
        for first, second in pairs:
            if first.kind == second.kind and first.name == second.name and first.rank:
                continue
            yield before(first, second)
            certain = self._presence.certain(first) and self._presence.certain(second)
            if can_tie(first, second) or not certain:
                yield before(second, first)

    def _stream_keys(self) -> Iterator[Key]:
        for first, second in combinations(self._kernels, 2):
            yield ("same_stream", first, second)
        for part, group, op in product(PARTS, self._kernel_groups, self._kernels):
            if op not in self._groups[group]:
                yield ("shares", group, part, op)
        if self._large or self._kernel_groups:
            most = max((schedule.stream_count for schedule in self._schedules), default=0)
            for group, count in product(("", *self._kernel_groups), _thinned(range(2, most + 1))):
                yield ("spread", group, count)

    def _sync_counts(self) -> Iterator[Key]:
        kinds = [[step.kind for step in schedule.steps] for schedule in self._schedules]
        for kind in ("host_wait", "stream_wait"):
            for count in _thinned(sorted({steps.count(kind) for steps in kinds})[1:]):
                yield ("syncs", kind, count)

    def _decision_keys(self, decision: Decision) -> Iterator[Key]:
        name, values = decision.name, decision.values
        numbers = [value for value in values if not isinstance(value, str | bool | tuple)]
        if not decision.ordered:
            yield from (("is", name, value) for value in values)
        elif len(numbers) < len(values):
            yield from (("among", name, *values[start:]) for start in range(len(values)))
        else:
            seen = {schedule.decisions.get(name) for schedule in self._schedules}
            used = _thinned([number for number in numbers if number in seen])
            yield from (("at_least", name, number) for number in used)
            yield from (("at_most", name, number) for number in used)
            # Hardware comes in powers of two, so such sizes often behave unlike their neighbours.
            powers = [n for n in numbers if isinstance(n, int) and n > 0 and n.bit_count() == 1]
            if len(numbers) > 4 and len(powers) > 1:
                yield ("among", name, *powers)


def _thinned(values: Sequence[float]) -> list[float]:
    picks = np.linspace(0, len(values) - 1, min(len(values), _MAX_THRESHOLDS))
    return [values[round(pick)] for pick in picks]
