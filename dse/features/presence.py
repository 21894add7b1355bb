"""Which ops, moments and decisions every schedule of a program has."""

from collections import defaultdict
from collections.abc import Sequence

from dse.core.schedule import Assignment
from dse.core.structure import Structure
from dse.features.keys import Moment, groups_of


class Presence:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._values = {decision.name: decision.values for decision in structure.decisions}
        whens: dict[tuple[str, bool], list[Assignment]] = defaultdict(list)
        for op in structure.ops:
            whens[op.name, False].append(op.when)
            if op.on_stream:
                whens[op.name, True].append(op.when)
        self._ops = {key for key, cases in whens.items() if self._always(cases)}
        self._groups = {
            (group, on_stream)
            for group, members in groups_of(structure).items()
            for on_stream in (False, True)
            if self._always([when for member in members for when in whens[member, on_stream]])
        }

    def certain(self, moment: Moment) -> bool:
        known = self._groups if moment.rank else self._ops
        return moment.kind != "stream_wait" and (moment.name, moment.kind != "run") in known

    def always_made(self, decision: str) -> bool:
        ops = self._structure.ops
        uses = [op.when for op in ops if decision in op.parameters or decision in dict(op.when)]
        # A value that has no ops, such as a sync's deletion, is a value all the same.
        return self._always([tuple(pair for pair in when if pair[0] != decision) for when in uses])

    def _always(self, cases: Sequence[Assignment]) -> bool:
        """Whether some case holds under every set of choices."""
        if not cases or not all(cases):
            return bool(cases)
        name = cases[0][0][0]
        return name in self._values and all(
            self._always(
                [
                    tuple(pair for pair in case if pair[0] != name)
                    for case in cases
                    if dict(case).get(name, value) == value
                ]
            )
            for value in self._values[name]
        )
