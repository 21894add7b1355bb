"""Which ops, moments and decisions every schedule of a program has."""

from collections import defaultdict
from collections.abc import Sequence

from dse.core.schedule import Assignment, Value
from dse.core.structure import Structure, compatible
from dse.features.keys import Moment


class Presence:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._values = {decision.name: decision.values for decision in structure.decisions}
        whens: dict[tuple[str, bool, str], list[Assignment]] = defaultdict(list)
        for op in structure.ops:
            for kind in ("run", "record", "host_wait") if op.on_stream else ("run",):
                whens[op.name, False, kind].append(op.when)
                if op.group:
                    whens[op.group, True, kind].append(op.when)
        self._certain = {moment for moment, cases in whens.items() if self._always(cases)}

    def certain(self, moment: Moment) -> bool:
        return (moment.name, bool(moment.rank), moment.kind) in self._certain

    def always_made(self, decision: str) -> bool:
        ops = self._structure.ops
        uses = [op.when for op in ops if decision in op.parameters or decision in dict(op.when)]
        # A value that has no ops, such as a sync's deletion, is a value all the same.
        return self._always([tuple(pair for pair in when if pair[0] != decision) for when in uses])

    def _always(self, cases: Sequence[Assignment]) -> bool:
        """Whether some case holds under every set of choices."""
        if not cases:
            return False
        if () in cases:  # It has no condition left.
            return True
        name = cases[0][0][0]

        def given(value: Value) -> list[Assignment]:
            possible = (case for case in cases if compatible(case, {name: value}))
            return [tuple(pair for pair in case if pair[0] != name) for case in possible]

        return name in self._values and all(map(self._always, map(given, self._values[name])))
