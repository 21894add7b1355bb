"""A schedule as its author thinks of it: decisions, launches, and a habit for the syncs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from dse.core.schedule import Assignment, Schedule, Value
from dse.core.structure import Structure
from dse.features import Wording
from dse.space.base import Fork, answered, launches
from dse.space.dag import Dag
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from dse.space.syncs import SyncPlacer

Launches = tuple[tuple[str, int | None], ...]


class Sketch(NamedTuple):
    """It has only the syncs that it needs, and each wait comes just before the op that needs it.

    The event is recorded there too, unless the op that it is for is `early`: then right after that.
    """

    choices: Assignment
    parameters: Assignment
    launches: Launches
    early: frozenset[str] = frozenset()

    @classmethod
    def of(cls, schedule: Schedule, early: frozenset[str] = frozenset()) -> "Sketch":
        return cls(schedule.choices, schedule.parameters, tuple(launches(schedule)), early)

    def launching(self, pairs: Iterable[tuple[str, int | None]]) -> "Sketch":
        numbers: dict[int, int] = {}
        pairs = ((op, s if s is None else numbers.setdefault(s, len(numbers))) for op, s in pairs)
        return self._replace(launches=tuple(pairs))


class Builder:
    """Turns one program's sketches into schedules: any, or only those `among` some."""

    def __init__(
        self, structure: Structure, streams: int, among: Iterable[Schedule] | None = None
    ) -> None:
        self.structure, self.streams = structure, streams
        self.kernels = frozenset(op.name for op in structure.ops if op.on_stream)
        self.wording = Wording(structure)
        self.dag = cache(lambda choices: Dag(structure, choices))
        self._any = among is None
        self._among: dict[object, list[Schedule]] = defaultdict(list)
        for schedule in among or ():
            self._among[schedule.choices, schedule.parameters, schedule.order].append(schedule)
        self._launches = cache(lambda schedule: tuple(launches(schedule)))

    def may_build(self, sketch: Sketch) -> bool:
        """Quick, unlike `schedule`."""
        return self._any or bool(self._alike(sketch))

    def schedule(self, sketch: Sketch) -> Schedule | None:
        schedule = self._with_syncs(sketch)
        if self._any:
            return schedule
        return next((each for each in self._alike(sketch) if _gaps(each) == _gaps(schedule)), None)

    def sketch(self, schedule: Schedule) -> Sketch | None:
        """None if some sync is in a place that no sketch has."""
        pairs = pairwise(schedule.steps)
        some = frozenset(a.op for a, b in pairs if a.op and b.kind == "record")
        habits = (Sketch.of(schedule, early) for early in (frozenset(), self.kernels, some))
        return next((s for s in habits if _gaps(self._with_syncs(s)) == _gaps(schedule)), None)

    def deciding(self, sketch: Sketch, changes: Mapping[str, Value]) -> Sketch | None:
        """An op that the changes bring in goes right after the one that is written before it."""
        made = self.structure.complete(dict(sketch.choices + sketch.parameters) | dict(changes))
        if not changes.items() <= made.items():
            return None
        decided = Schedule.of((), *self.structure.split(made))
        if decided.choices == sketch.choices and not self._any:
            return sketch._replace(parameters=decided.parameters)
        order, place = [op for op, _ in sketch.launches], 0
        for op in self.dag(decided.choices).ops:
            if op.name not in order:
                order.insert(place, op.name)
            place = order.index(op.name) + 1
        streams = {op: stream for op, stream in sketch.launches if stream is not None}
        try:
            schedule = arrange(GeneratedSpace(self.structure, self.streams), made, order, streams)
        except ValueError:  # The program does not allow these values together.
            return None
        return Sketch.of(schedule, sketch.early) if schedule.decisions == made else None

    def _alike(self, sketch: Sketch) -> list[Schedule]:
        key = sketch.choices, sketch.parameters, tuple([op for op, _ in sketch.launches])
        return [s for s in self._among.get(key, ()) if self._launches(s) == sketch.launches]

    def _with_syncs(self, sketch: Sketch) -> Schedule:
        predecessors = self.dag(sketch.choices).needs(sketch.launches)
        places = {op: (place, stream) for place, (op, stream) in enumerate(sketch.launches)}
        walk = SyncPlacer(sketch.launches, early_records=bool(sketch.early)).walk(predecessors)

        def choose(fork: Fork) -> int:
            if fork.kind == "record" and sketch.early:
                awaited = (p for p in predecessors[fork.subject] if places[p][1] == fork.stream)
                if max(awaited, key=places.__getitem__) in sketch.early:
                    return 0
            return len(fork.options) - 1

        return Schedule.of(answered(walk, choose), sketch.choices, sketch.parameters)


def _gaps(schedule: Schedule) -> list[tuple[int, str, int]]:
    """The syncs by the launch that they precede. A table may leave out those at the end."""
    names: dict[int, int] = {}
    for step in schedule.steps:
        if step.op is not None and step.stream is not None:
            names.setdefault(step.stream, len(names))
    syncs: list[tuple[int, str, int]] = []
    launched, total = 0, len(schedule.order)
    for kind, op, stream, _ in schedule.steps:
        launched += op is not None
        if op is None and launched < total:
            syncs.append((launched, kind, -1 if stream is None else names.get(stream, -1)))
    return sorted(syncs)
