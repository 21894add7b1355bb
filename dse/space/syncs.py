"""Place the syncs of a fixed order and stream assignment.

Consumers are served in launch order. Each gets just the waits that it lacks, and they come after
the previous consumer that needed any, so a new wait can never make an earlier one droppable.
Records are free to come early: many may be outstanding, as in a pipelined halo exchange.
"""

from bisect import bisect_left, insort
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import NamedTuple

from dse.core.schedule import Step
from dse.space.base import END, Fork

Clock = tuple[int, ...]  # For each stream, how many of its ops are known to be complete.
Slot = tuple[int, int]  # Before the launch with this index, at this place among the syncs there.
REUSE: Slot = (-1, -1)  # Wait for an event that was recorded for an earlier consumer.


class _Sync(NamedTuple):
    gap: int
    step: Step
    clock: Clock


class _Wait(NamedTuple):
    consumer: int  # The index of its launch.
    sync: _Sync
    known: Clock  # To its stream, by this wait and those placed earlier.


def _droppable(source: int, clocks: Mapping[int, Clock], needed: Mapping[int, int]) -> bool:
    others = [clock for stream, clock in clocks.items() if stream != source]
    # The source's own stream comes first, because it nearly always settles the question.
    streams = (source, *needed)
    return all(any(clock[stream] >= needed[stream] for clock in others) for stream in streams)


class SyncPlacer:
    """The sync forks of one walk.

    A record follows the launch of all its consumer's predecessors, which keeps a space small.
    With `early_records` it need only follow those on its own stream.
    """

    def __init__(
        self, launches: Sequence[tuple[str, int | None]], early_records: bool = False
    ) -> None:
        streams = len({stream for _, stream in launches} - {None})
        self._launches = launches
        self._early_records = early_records
        self._gaps: list[list[Step]] = [[] for _ in range(len(launches) + 1)]
        self._positions: list[list[int]] = [[] for _ in range(streams)]
        self._index = {op: index for index, (op, _) in enumerate(launches)}
        for index, (_, stream) in enumerate(launches):
            if stream is not None:
                self._positions[stream].append(index)
        self._nothing = (0,) * streams
        self._known: dict[int | None, Clock] = dict.fromkeys((None, *range(streams)), self._nothing)
        self._records: list[list[_Sync]] = [[] for _ in range(streams)]
        self._waits: list[list[_Wait]] = [[] for _ in range(streams)]
        self._first_wait_gap = 0

    def walk(self, predecessors: Mapping[str, Sequence[str]]) -> Generator[Fork, int, list[Step]]:
        steps = []
        for consumer in (*self._index, END):
            yield from self._serve(consumer, predecessors[consumer])
        for syncs, (op, stream) in zip(self._gaps, self._launches, strict=False):
            steps += syncs
            steps.append(Step("run", op, stream))
        return steps + self._gaps[-1]

    def _serve(self, consumer: str, predecessors: Iterable[str]) -> Generator[Fork, int, None]:
        """Make `consumer` wait for its predecessors. One that is not launched is the end."""
        position = self._index.get(consumer, len(self._launches))
        waiter = self._launches[position][1] if consumer in self._index else None
        indices = [self._index[op] for op in predecessors]
        needed = self._lacking(waiter, indices)
        if not needed:
            return
        ready = max(indices) + 1
        first = {
            source: self._positions[source][count - 1] + 1 if self._early_records else ready
            for source, count in needed.items()
        }
        clocks = {s: self._earliest_clock(s, count, first[s]) for s, count in needed.items()}
        for source in sorted(needed):
            if len(clocks) > 1 and _droppable(source, clocks, needed):
                del clocks[source]
        for source in sorted(clocks):
            options = self._record_options(source, needed, clocks, first[source], position)
            slot = options[(yield Fork("record", consumer, options, source))]
            record = self._record_at(slot, source, needed[source])
            clocks[source] = record.clock
            after_record = (record.gap, self._gaps[record.gap].index(record.step) + 1)
            options = self._slots(
                max(after_record, (max(ready, self._first_wait_gap), 0)), position
            )
            slot = options[(yield Fork("wait", consumer, options, source))]
            self._wait_at(slot, record, waiter, position)
        self._first_wait_gap = position + 1

    def _lacking(self, waiter: int | None, indices: Iterable[int]) -> dict[int, int]:
        needed: dict[int, int] = {}
        for index in indices:
            source = self._launches[index][1]
            if source is not None and source != waiter:
                count = bisect_left(self._positions[source], index) + 1
                if count > max(self._known[None][source], self._known[waiter][source]):
                    needed[source] = max(count, needed.get(source, 0))
        return needed

    def _slots(self, first: Slot, last_gap: int) -> list[Slot]:
        gaps = self._gaps
        slots = [(g, i) for g in range(first[0], last_gap + 1) for i in range(len(gaps[g]) + 1)]
        return slots[first[1] :]

    def _reusable(self, source: int, count: int) -> _Sync | None:
        records = self._records[source]
        first = bisect_left(records, count, key=lambda record: record.clock[source])
        return records[first] if first < len(records) else None

    def _last_new_gap(self, source: int, count: int, otherwise: int) -> int:
        # A second event is worth having only if it covers less of the stream than the first.
        existing = self._reusable(source, count)
        return self._positions[source][existing.clock[source] - 1] if existing else otherwise

    def _earliest_clock(self, source: int, count: int, ready: int) -> Clock:
        can_record = self._last_new_gap(source, count, ready) >= ready
        return self._clock_at((ready, 0) if can_record else REUSE, source, count)

    def _clock_at(self, slot: Slot, source: int, count: int) -> Clock:
        if slot == REUSE and (existing := self._reusable(source, count)):
            return existing.clock
        gap, place = slot
        waits, earlier = self._waits[source], self._gaps[gap][:place]
        # Only the waits of the stream's next consumer can lie on either side of the slot.
        past = bisect_left(waits, (gap,))
        clock = list(waits[past - 1].known if past else self._nothing)
        for _, wait, _ in waits[past : past + len(clock)]:
            if wait.gap < gap or wait.step in earlier:
                clock = list(map(max, clock, wait.clock))
        clock[source] = bisect_left(self._positions[source], gap)
        return tuple(clock)

    def _record_options(
        self, source: int, needed: dict[int, int], clocks: dict[int, Clock], ready: int, last: int
    ) -> list[Slot]:
        count = needed[source]
        options = self._slots((ready, 0), self._last_new_gap(source, count, last))
        if self._reusable(source, count):
            options.append(REUSE)
        if len(clocks) == 1:
            return options

        def makes_a_wait_droppable(slot: Slot) -> bool:
            moved = {**clocks, source: self._clock_at(slot, source, count)}
            return any(_droppable(stream, moved, needed) for stream in moved)

        # A later event covers more, so the places that cover too much are all at the end.
        return options[: bisect_left(options, True, key=makes_a_wait_droppable)]

    def _record_at(self, slot: Slot, source: int, count: int) -> _Sync:
        if slot == REUSE and (existing := self._reusable(source, count)):
            return existing
        step = Step.record(sum(map(len, self._records)), source)
        record = _Sync(slot[0], step, self._clock_at(slot, source, count))
        self._gaps[slot[0]].insert(slot[1], step)
        insort(self._records[source], record, key=lambda record: record.clock[source])
        return record

    def _wait_at(self, slot: Slot, record: _Sync, waiter: int | None, consumer: int) -> None:
        step = Step(
            "host_wait" if waiter is None else "stream_wait", None, waiter, record.step.event
        )
        self._gaps[slot[0]].insert(slot[1], step)
        self._known[waiter] = known = tuple(map(max, self._known[waiter], record.clock))
        if waiter is not None:
            self._waits[waiter].append(_Wait(consumer, _Sync(slot[0], step, record.clock), known))
