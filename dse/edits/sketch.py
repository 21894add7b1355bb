"""A schedule as its author thinks of it: decisions, launches, and a habit for the syncs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import networkx as nx

from dse.core.schedule import Assignment, Schedule, Value
from dse.core.structure import Op, Structure
from dse.space.base import Fork, launches
from dse.space.dag import Dag
from dse.space.syncs import with_syncs

Launches = tuple[tuple[str, int | None], ...]


class Sketch(NamedTuple):
    """It has only the syncs that it needs, and each wait comes just before the op that needs it.

    The event is recorded there too, unless the op that it is for is `early`: then right after that.
    """

    choices: Assignment
    parameters: Assignment  # Those that no op uses under these choices may be here too.
    launches: Launches  # A stream keeps its number through all edits.
    early: frozenset[str]
    syncs_of: Schedule | None = None  # Its syncs stand for as long as its launches do.

    @classmethod
    def of(cls, schedule: Schedule) -> "Sketch":
        pairs = pairwise(schedule.steps)
        early = frozenset(a.op for a, b in pairs if a.op and b.kind == "record")
        return cls(
            schedule.choices, schedule.parameters, tuple(launches(schedule)), early, schedule
        )

    @property
    def order(self) -> list[str]:
        return [op for op, _ in self.launches]


class Builder:
    """Turns one program's sketches into schedules: any, or only those `among` some."""

    def __init__(self, structure: Structure, among: Iterable[Schedule] | None = None) -> None:
        self.structure = structure
        self.dag = lru_cache(256)(lambda choices: Dag(structure, choices))
        self._choices = {each.name for each in structure.decisions if each.kind == "choice"}
        self._chosen = lru_cache(256)(self._choose)
        self._completed = lru_cache(4096)(self._complete)
        self._among: dict[object, list[Schedule]] | None = None
        if among is not None:
            self._among = defaultdict(list)
            for each in among:
                self._among[each.choices, each.parameters, tuple(launches(each))].append(each)

    def schedule(self, sketch: Sketch) -> Schedule | None:
        """None if the program does not allow its values together, or it is not among those."""
        if (decided := self._completed(sketch.choices, sketch.parameters)) is None:
            return None
        launched, given = _renumbered(sketch.launches), sketch.syncs_of
        if given and given.choices == decided.choices and tuple(launches(given)) == launched:
            schedule = decided._replace(steps=given.steps)
            if self._among is None or schedule in self.placings(sketch):
                return schedule
        if self._among is None:
            return self._with_syncs(decided, launched, sketch.early)
        placings = self.placings(sketch)
        if len(placings) < 2:
            return next(iter(placings), None)
        wanted = _sync_places(self._with_syncs(decided, launched, sketch.early))
        return min(placings, key=lambda placing: len(wanted ^ _sync_places(placing)))

    def placings(self, sketch: Sketch) -> Sequence[Schedule]:
        """Those of the schedules to choose among that differ from the sketch in syncs alone."""
        decided = self._completed(sketch.choices, sketch.parameters)
        if decided is None or self._among is None:
            return ()
        key = decided.choices, decided.parameters, _renumbered(sketch.launches)
        return self._among.get(key, ())

    def deciding(self, sketch: Sketch, values: Mapping[str, Value]) -> Sketch:
        """An op that the values bring in goes right after the one that is written before it."""
        made = dict(sketch.choices + sketch.parameters) | dict(values)
        parameters = sorted(pair for pair in made.items() if pair[0] not in self._choices)
        sketch = sketch._replace(parameters=tuple(parameters))
        if self._choices.isdisjoint(values):
            return sketch
        wanted = tuple(pair for pair in made.items() if pair[0] in self._choices)
        choices, launched = self._chosen(wanted, sketch.choices, sketch.launches)
        return sketch._replace(choices=choices, launches=launched)

    def _choose(
        self, wanted: Assignment, old: Assignment, launched: Launches
    ) -> tuple[Assignment, Launches]:
        chosen, _ = self.structure.split(self.structure.complete(dict(wanted)))
        choices = tuple(sorted(chosen.items()))
        streams = self._streams_under(choices, old, launched)
        places = {op: (place, 0) for place, (op, _) in enumerate(launched)}
        last = -1, 0
        for op in streams:  # In the order written.
            last = places.setdefault(op, (last[0], last[1] + 1))
        # The new edges may hold an op back, and then it follows what it needs.
        graph = nx.DiGraph(self.dag(choices).successors)
        order = nx.lexicographical_topological_sort(graph, places.get)
        return choices, tuple((op, streams[op]) for op in order)

    def _streams_under(
        self, choices: Assignment, before: Assignment, launched: Launches
    ) -> dict[str, int | None]:
        """A new op takes the stream of its pin, or else of another op from its line."""
        old = {op: stream for op, stream in launched if stream is not None}
        were = [op for op in self.dag(before).ops.values() if op.name in old]
        of_line = {op.source: old[op.name] for op in were}
        of_pin = {op.pin: old[op.name] for op in were if op.pin is not None}

        def stream(op: Op) -> int:
            if op.pin is None:
                return old.get(op.name, of_line.get(op.source, 0))
            if op.pin not in of_pin:
                of_pin[op.pin] = next(free for free in count() if free not in of_pin.values())
            return of_pin[op.pin]

        ops = self.dag(choices).ops.values()
        return {op.name: stream(op) if op.on_stream else None for op in ops}

    def _complete(self, choices: Assignment, parameters: Assignment) -> Schedule | None:
        """With no steps, and just the decisions that matter."""
        made = self.structure.complete(dict(choices + parameters))
        return Schedule.of((), *self.structure.split(made)) if self.structure.allows(made) else None

    def _with_syncs(self, decided: Schedule, launched: Launches, early: frozenset[str]) -> Schedule:
        needs = self.dag(decided.choices).needs(launched)
        places = {op: (place, stream) for place, (op, stream) in enumerate(launched)}

        def choose(fork: Fork) -> int:
            if fork.kind == "record":
                awaited = (op for op in needs[fork.subject] if places[op][1] == fork.stream)
                if max(awaited, key=places.__getitem__) in early:
                    return 0
            return len(fork.options) - 1

        steps = with_syncs(launched, needs, choose, early_records=True)
        return Schedule.of(steps, decided.choices, decided.parameters)


def _renumbered(launched: Launches) -> Launches:
    numbers: dict[int, int] = {}
    return tuple(
        (op, None if stream is None else numbers.setdefault(stream, len(numbers)))
        for op, stream in launched
    )


def _sync_places(schedule: Schedule) -> set[tuple[int, str, int | None]]:
    """Each sync, with the number of launches before it."""
    places, launched = set(), 0
    for kind, op, stream, _ in schedule.steps:
        if op is None:
            places.add((launched, str(kind), stream))
        else:
            launched += 1
    return places
