"""What differs between any two schedules of a program, and the moves that make that difference."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count

from dse.core.schedule import Schedule
from dse.core.structure import Op
from dse.edits.moves import Decide, Move, Place, RecordEarly, Restream, Shift
from dse.edits.sketch import Builder, Sketch

Subject = tuple[str, str]  # The aspect of a kind of move, and an op or a decision.
_EVENTS = RecordEarly.aspect, ""


class Change:
    """The fewest ops that must move or change streams, once the decisions are made."""

    def __init__(self, builder: Builder, before: Schedule, after: Schedule) -> None:
        self.builder, self.before, self.after = builder, before, after
        defaults = {each.name: each.default for each in builder.structure.decisions}
        old = defaults | before.decisions
        self.decisions = {name: v for name, v in after.decisions.items() if v != old.get(name)}
        self.old, self.new = builder.deciding(Sketch.of(before), self.decisions), Sketch.of(after)
        self.moved = _out_of_order(self.old.order, self.new.order)
        old_streams = dict(self.old.launches)
        self.stream_numbers = matched_streams(old_streams, self.new.launches)
        # By op, in the numbers of the old streams.
        self.restreamed = {
            op: self.stream_numbers[stream]
            for op, stream in self.new.launches
            if stream is not None and self.stream_numbers[stream] != old_streams.get(op)
        }
        early = _recorded_early(after)
        changed = early ^ _recorded_early(before)
        self.events = {op: op in early for op in self.new.order if op in changed}

    @cached_property
    def subjects(self) -> frozenset[Subject]:
        """Each thing that changes, but for the syncs, which mostly follow from the rest."""
        return frozenset[Subject]().union(*self.parts) - {_EVENTS}

    @cached_property
    def parts(self) -> list[frozenset[Subject]]:
        """What a person would change in one go: a decision, all syncs, a loop, or the events."""
        parts = defaultdict(list)
        syncs = self.builder.structure.sync_decisions
        for name in self.decisions:
            parts[Decide.aspect, "" if name in syncs else name].append((Decide.aspect, name))
        for aspect, ops in ((Shift.aspect, self.moved), (Restream.aspect, self.restreamed)):
            for op in ops:
                parts[aspect, self.op(op).group or op].append((aspect, op))
        if self.events:
            parts[_EVENTS].append(_EVENTS)
        return [frozenset(part) for part in parts.values()]

    @cached_property
    def tidied(self) -> Schedule:
        """The old schedule with only the syncs that it needs."""
        return self.builder.schedule(Sketch.of(self.before)._replace(syncs_of=None)) or self.before

    @cached_property
    def needless_waits(self) -> int:
        """How many of the old schedule's waits order nothing that the others do not."""
        return max(_waits(self.before) - _waits(self.tidied), 0)

    def moves(self, parts: Iterable[frozenset[Subject]]) -> Iterator[Move]:
        """Those that make some of the parts. Ops that must come along do so."""
        wanted = frozenset[Subject]().union(*parts)
        # Choices go in the order written, since one within another is lost if it is made first.
        choices = [each.name for each in self.builder.structure.decisions if each.kind == "choice"]
        for name in (*choices, *dict(self.after.parameters)):
            if (Decide.aspect, name) in wanted:
                yield Decide(((name, self.decisions[name]),))
        if places := [(op, place) for op, place in self._places() if (Shift.aspect, op) in wanted]:
            yield Shift(tuple(places))
        if ops := [op for op in self.restreamed if (Restream.aspect, op) in wanted]:
            yield Restream(tuple((op, self.restreamed[op]) for op in ops))
        if _EVENTS in wanted:
            yield RecordEarly(tuple((op, op in self.new.early) for op in self.new.order))

    def op(self, name: str) -> Op:
        return self.builder.dag(self.after.choices).ops[name]

    def _places(self) -> Iterator[tuple[str, Place]]:
        """Each op that moves goes behind the last one before it that stays."""
        moved, order = set(self.moved), self.new.order
        fixed = None
        for index, op in enumerate(order):
            share = (index + 1) / (len(order) + 1)
            if op not in moved:
                fixed = op
            elif fixed is None:
                yield op, Place(after=False, ops=(self.old.order[0],), distance=1 - share)
            else:
                yield op, Place(after=True, ops=(fixed,), distance=share)


def is_direct(whole: Change, first: Change, rest: Change) -> bool:
    """Whether two changes in a row make a whole one, with nothing undone or done twice."""
    if len(first.subjects) + len(rest.subjects) > len(whole.subjects):
        return False
    if first.subjects and rest.subjects:
        return first.subjects.isdisjoint(rest.subjects)
    return first.events.keys().isdisjoint(rest.events)  # One of them is of syncs alone.


def matched_streams(
    old: Mapping[str, int | None],
    new: Sequence[tuple[str | None, int | None]],
    moved: Collection[str] = (),
) -> dict[int, int]:
    """For each new stream, the old one that it shares most ops with, or else an unused number."""
    shared: Counter[tuple[int, int]] = Counter()
    for op, stream in new:
        if op and stream is not None and (before := old.get(op)) is not None:
            shared[stream, before] += 0 if op in moved else 1
    numbers: dict[int, int] = {}
    for (stream, before), _ in shared.most_common():
        if stream not in numbers and before not in numbers.values():
            numbers[stream] = before
    for _, stream in new:
        if stream is not None and stream not in numbers:
            numbers[stream] = next(free for free in count() if free not in numbers.values())
    return numbers


def body_name(op: Op) -> str:
    """Its name in the body of an unrolled loop."""
    return op.name.removesuffix(f"@{op.iteration}")


def _out_of_order(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """All but a longest run of ops that are in the same order in both."""
    places = {op: place for place, op in enumerate(old)}
    ends: list[int] = []  # For each length, the lowest place at which a rising run can end.
    lengths = {}
    for op in new:
        if op in places:
            lengths[op] = length = bisect_left(ends, places[op])
            ends[length : length + 1] = [places[op]]
    moved, wanted = [], len(ends) - 1
    for op in reversed(new):
        if lengths.get(op) == wanted:
            wanted -= 1
        else:
            moved.append(op)
    return moved[::-1]


def _recorded_early(schedule: Schedule) -> set[str]:
    """The ops whose event is recorded before their stream's next op, and waited for after it."""
    last: dict[int | None, str] = {}
    recorded: dict[int | None, tuple[int | None, str | None]] = {}
    early = set()
    for kind, op, stream, event in schedule.steps:
        if op is not None:
            last[stream] = op
        elif kind == "record":
            recorded[event] = stream, last.get(stream)
        elif event in recorded:
            source, marked = recorded.pop(event)
            if marked is not None and last[source] != marked:
                early.add(marked)
    return early


def _waits(schedule: Schedule) -> int:
    return sum(step.kind in ("host_wait", "stream_wait") for step in schedule.steps)
