"""Place the syncs of a fixed order and stream assignment.

Consumers are served in launch order. Each gets just the waits that it lacks, and they come after
the previous consumer that needed any, so a new wait can never make an earlier one droppable.
Records are free to come early: many may be outstanding, as in a pipelined halo exchange.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from dse.core.schedule import Step
from dse.space.base import END, Choose, Fork, Launch

Ops = int  # A set of ops, in which bit i stands for the launch with index i.
Slot = tuple[int, int]  # Before the launch with this index, at this place among the syncs there.
REUSE: Slot = (-1, -1)  # Wait for an event that was recorded for an earlier consumer.


class _Record(NamedTuple):
    last: int  # The index of the last launch before it on its stream.
    gap: int
    step: Step
    covers: Ops  # Those that are complete once the event is.


class _Wait(NamedTuple):
    consumer: int  # The index of its launch.
    gap: int
    step: Step
    covers: Ops
    known: Ops  # To its stream, by this wait and those placed earlier.


def with_syncs(
    launches: Sequence[Launch],
    needs: Mapping[str, Sequence[str]],
    choose: Choose,
    early_records: bool = False,
) -> list[Step]:
    """The launches, with the syncs that make each op, and `END`, wait for the ops that it needs.

    A record follows the launch of all that its consumer needs, which keeps a space small.
    With `early_records` it need only follow those on its own stream.
    """
    placer = _SyncPlacer(launches, choose, early_records)
    index = {op: position for position, (op, _) in enumerate(launches)}
    steps = []
    for position, (op, stream) in enumerate([*launches, (END, None)]):
        placer.serve(op, position, stream, [index[name] for name in needs[op]])
    for syncs, (op, stream) in zip(placer.gaps, launches, strict=False):
        steps += [*syncs, Step.run(op, stream)]
    return steps + placer.gaps[-1]


class _SyncPlacer:
    """A *source* is a stream that a consumer waits for, and the *waiter* is the consumer's own."""

    def __init__(self, launches: Sequence[Launch], choose: Choose, early_records: bool) -> None:
        self.gaps: list[list[Step]] = [[] for _ in range(len(launches) + 1)]
        self._streams = [stream for _, stream in launches]
        self._choose, self._early_records = choose, early_records
        self._on_stream: dict[int | None, Ops] = defaultdict(int)
        for index, stream in enumerate(self._streams):
            self._on_stream[stream] |= 1 << index
        self._known: dict[int | None, Ops] = defaultdict(int)  # To be complete. The host is None.
        self._records: dict[int, list[_Record]] = defaultdict(list)  # By stream, and then `last`.
        self._waits: dict[int | None, list[_Wait]] = defaultdict(list)
        self._first_wait_gap = 0

    def serve(self, consumer: str, position: int, waiter: int | None, needs: list[int]) -> None:
        """Make a consumer wait for the launches that it needs."""
        known = self._known[None] | self._known[waiter] | self._on_stream[waiter]
        last: dict[int, int] = {}  # For each source, the last launch that is lacking.
        for index in sorted(needs):
            if (source := self._streams[index]) is not None and not known >> index & 1:
                last[source] = index
        if not last:
            return
        lacking, ready = sum(1 << index for index in last.values()), max(needs) + 1
        first = {source: last[source] + 1 if self._early_records else ready for source in last}
        covers: dict[int, Ops] = {}
        for source in sorted(last):
            earliest = self._record_slots(source, last[source], first[source], first[source])[0]
            covers[source] = self._covers(earliest, source, last[source])
        # A source needs no wait if even the earliest events of the others cover it.
        for source in list(covers):
            if _droppable(source, covers, lacking):
                del covers[source]
        for source in list(covers):
            options = self._record_slots(source, last[source], first[source], position)
            options = self._keeping_all_needed(options, source, last[source], covers, lacking)
            slot = options[self._choose(Fork("record", consumer, options, source))]
            record = self._record_at(slot, source, last[source])
            covers[source] = record.covers
            after_record = record.gap, self.gaps[record.gap].index(record.step) + 1
            earliest = max(after_record, (ready, 0), (self._first_wait_gap, 0))
            options = self._slots(earliest, position)
            slot = options[self._choose(Fork("wait", consumer, options, source))]
            self._wait_at(slot, record, waiter, position)
        self._first_wait_gap = position + 1

    def _slots(self, first: Slot, last_gap: int) -> list[Slot]:
        gaps = self.gaps
        slots = [(g, i) for g in range(first[0], last_gap + 1) for i in range(len(gaps[g]) + 1)]
        return slots[first[1] :]

    def _reusable(self, source: int, last: int) -> _Record | None:
        """The first event so far that follows the launch `last` on its stream."""
        records = self._records[source]
        first = bisect_left(records, (last,))
        return records[first] if first < len(records) else None

    def _record_slots(self, source: int, last: int, first_gap: int, last_gap: int) -> list[Slot]:
        if existing := self._reusable(source, last):
            # A second event is worth having only if it covers less of the stream than the first.
            return [*self._slots((first_gap, 0), existing.last), REUSE]
        return self._slots((first_gap, 0), last_gap)

    def _keeping_all_needed(
        self, slots: list[Slot], source: int, last: int, covers: dict[int, Ops], lacking: Ops
    ) -> list[Slot]:
        """Without the slots where the event would make the wait for another source needless."""

        def covers_too_much(slot: Slot) -> bool:
            moved = covers | {source: self._covers(slot, source, last)}
            return any(_droppable(each, moved, lacking) for each in moved)

        # A later event covers more, so those slots are all at the end.
        return slots[: bisect_left(slots, True, key=covers_too_much)] if len(covers) > 1 else slots

    def _covers(self, slot: Slot, source: int, last: int) -> Ops:
        if slot == REUSE and (existing := self._reusable(source, last)):
            return existing.covers
        gap, place = slot
        waits = self._waits[source]
        past = bisect_left(waits, (gap,))
        covers = self._launched_before(gap, source) | (waits[past - 1].known if past else 0)
        # Only the waits of the stream's next consumer can lie on either side of the slot.
        for wait in waits[past : past + len(self._on_stream)]:
            if wait.gap < gap or wait.step in self.gaps[gap][:place]:
                covers |= wait.covers
        return covers

    def _launched_before(self, gap: int, stream: int) -> Ops:
        return self._on_stream[stream] & ((1 << gap) - 1)

    def _record_at(self, slot: Slot, source: int, last: int) -> _Record:
        if slot == REUSE and (existing := self._reusable(source, last)):
            return existing
        gap, place = slot
        step = Step.record(sum(map(len, self._records.values())), source)
        newest = self._launched_before(gap, source).bit_length() - 1
        record = _Record(newest, gap, step, self._covers(slot, source, last))
        self.gaps[gap].insert(place, step)
        insort(self._records[source], record, key=lambda each: each.last)
        return record

    def _wait_at(self, slot: Slot, record: _Record, waiter: int | None, consumer: int) -> None:
        gap, place = slot
        event = record.step.event
        step = Step("host_wait" if waiter is None else "stream_wait", None, waiter, event)
        self.gaps[gap].insert(place, step)
        self._known[waiter] |= record.covers
        self._waits[waiter].append(_Wait(consumer, gap, step, record.covers, self._known[waiter]))


def _droppable(source: int, covers: Mapping[int, Ops], lacking: Ops) -> bool:
    """Whether the events of the other sources cover all that is lacking."""
    others = reduce(or_, (ops for stream, ops in covers.items() if stream != source), 0)
    return others & lacking == lacking
