"""What a person changes in one go: the actions of the search.

A move names ops and not places, so it can be made again after other moves, or under other choices.
Ops that a sketch lacks are passed over. No move can make a sketch unsafe.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from dse.core.schedule import Schedule, Value
from dse.edits.sketch import Builder, Sketch

_Setting = TypeVar("_Setting")


@dataclass(frozen=True)
class _Move(ABC, Generic[_Setting]):
    aspect: ClassVar[str]
    settings: tuple[tuple[str, _Setting], ...]  # For each op or decision that it is about.

    @abstractmethod
    def apply(self, sketch: Sketch, builder: Builder) -> Sketch: ...

    def less(self, later: "Move") -> Self:
        """Without what a later move sets anew, so that no move undoes or repeats another."""
        if later.aspect != self.aspect:
            return self
        taken = dict(later.settings)
        kept = tuple(pair for pair in self.settings if pair[0] not in taken)
        return self if len(kept) == len(self.settings) else replace(self, settings=kept)


Move = _Move[Any]


class Decide(_Move[Value]):
    aspect = "decision"

    def apply(self, sketch: Sketch, builder: Builder) -> Sketch:
        return builder.deciding(sketch, dict(self.settings))


class Restream(_Move[int]):
    aspect = "stream"

    def apply(self, sketch: Sketch, builder: Builder) -> Sketch:
        dag, streams = builder.dag(sketch.choices), dict(sketch.launches)
        for op, stream in self.settings:
            if streams.get(op) is not None and dag.ops[op].pin is None:
                streams[op] = stream
        return sketch._replace(launches=tuple(streams.items()))


class RecordEarly(_Move[bool]):
    """Record an op's event right after it, or else just before the wait for it."""

    aspect = "event"

    def apply(self, sketch: Sketch, builder: Builder) -> Sketch:
        early = {op for op, wanted in self.settings if wanted}
        unchanged = sketch.early.difference(dict(self.settings))
        return sketch._replace(early=unchanged | early, syncs_of=None)


class Resync(_Move[Schedule | None]):
    """Take the syncs of a schedule with the same launches, or with None only those needed."""

    aspect = "syncs"

    @classmethod
    def like(cls, schedule: Schedule | None) -> "Resync":
        return cls((("", schedule),))

    def apply(self, sketch: Sketch, builder: Builder) -> Sketch:
        return sketch._replace(syncs_of=self.settings[0][1])


class Place(NamedTuple):
    """Just before the first of some ops, or just after the last.

    With no ops, it is as early or as late as the op can go with no other op moving.
    """

    after: bool
    ops: tuple[str, ...] = ()
    distance: float = 0.5  # From 0 to 1. It orders the ops that go between the same two.


class Shift(_Move[Place]):
    """Launch ops elsewhere. What they depend on, or what depends on them, is taken along."""

    aspect = "place"

    def apply(self, sketch: Sketch, builder: Builder) -> Sketch:
        order, streams = sketch.order, dict(sketch.launches)
        now = {op: float(place) for place, op in enumerate(order)}
        dag = builder.dag(sketch.choices)
        needs, needed_by = dag.predecessors, dag.successors
        places = dict(now)
        for op, (after, anchors, distance) in self.settings:
            if op not in now:
                continue
            if anchors:
                present = [now[anchor] for anchor in anchors if anchor in now]
                if not present:
                    continue
                places[op] = max(present) + distance if after else min(present) - distance
            elif after:
                places[op] = min((places[other] for other in needed_by[op]), default=len(order))
            else:
                places[op] = max((places[other] for other in needs[op]), default=-1)
            _take_along(op, places, needs, -1)
            _take_along(op, places, needed_by, 1)
        # Ops in one place keep their order, which respects every edge.
        order.sort(key=places.__getitem__)
        return sketch._replace(launches=tuple((op, streams[op]) for op in order))


def _take_along(
    moved: str, places: dict[str, float], tied: Mapping[str, Sequence[str]], side: int
) -> None:
    """Bring to an op's place all that is tied to it, and is no longer on the proper side of it."""
    place, left = places[moved], [moved]
    while left:
        for op in tied[left.pop()]:
            if side * (places[op] - place) < 0:
                places[op] = place
                left.append(op)
