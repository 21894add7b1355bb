"""Where each moment falls in each schedule. All schedules are stepped through together."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Schedule, Step
from dse.core.structure import Structure
from dse.features.keys import Moment, groups_of

Ints = NDArray[np.int32]
NEVER = np.iinfo(np.int32).max
NO_STREAM = -1
KINDS = {"run": 0, "record": 1, "host_wait": 2, "stream_wait": 3}


class Positions:
    """Tables with a row for each schedule. An op that no schedule runs has an empty column."""

    def __init__(
        self, structure: Structure, schedules: Sequence[Schedule], moments: Iterable[Moment]
    ) -> None:
        self._groups = groups_of(structure)
        self._columns: dict[str | None, int] = {None: 0}
        self._kind, op, self._stream, self._event = self._encode(schedules)
        self._lengths = (self._kind >= 0).sum(axis=1, keepdims=True)
        self._turns = np.cumsum(self._kind == KINDS["run"], axis=1, dtype=np.int32)
        shape = (len(schedules), len(self._columns))
        rows, steps = np.nonzero(self._kind == KINDS["run"])
        self._launch = np.full(shape, NEVER, np.int32)
        self._launch[rows, op[rows, steps]] = steps
        self._op_stream = np.full(shape, NO_STREAM, np.int32)
        self._op_stream[rows, op[rows, steps]] = self._stream[rows, steps]
        self._tables = {"run": self._launch}
        syncs = [moment for moment in moments if moment.kind != "run"]
        pairs = dict.fromkeys((m.name, m.waiter) for m in syncs if m.kind == "stream_wait")
        self._pairs = {pair: column for column, pair in enumerate(pairs)}
        if syncs:
            self._place_syncs()

    def of(self, moment: Moment) -> Ints:
        """The index of the moment's step, or NEVER."""
        table = self._tables[moment.kind]
        if moment.kind == "stream_wait":
            return table[:, self._pairs[moment.name, moment.waiter]]
        if not moment.rank:
            return table[:, self._columns.get(moment.name, 0)]
        places = np.sort(table[:, self._members(moment.name)], axis=1)
        last = np.maximum((places != NEVER).sum(axis=1) - 1, 0)
        index = {"first": 0, "middle": last // 2, "last": last}[moment.rank]
        ranked: Ints = places[np.arange(len(places)), index]
        return ranked

    def turn(self, launch: Moment) -> Ints:
        """How many ops have been launched by then, or -1 if it never happens."""
        steps = self.of(launch)
        turns = self._turns[np.arange(len(steps)), np.where(steps == NEVER, 0, steps)]
        return np.where(steps == NEVER, -1, turns)

    def stream(self, op: str) -> Ints:
        return self._op_stream[:, self._columns.get(op, 0)]

    def streams(self, group: str) -> Ints:
        """A column for each member of the group, or for every op if the group is ""."""
        return self._op_stream[:, self._members(group)] if group else self._op_stream

    def count(self, kind: str) -> Ints:
        counts: Ints = (self._kind == KINDS[kind]).sum(axis=1)
        return counts

    def _members(self, group: str) -> list[int]:
        return [self._columns.get(op, 0) for op in self._groups.get(group, ())] or [0]

    def _encode(self, schedules: Sequence[Schedule]) -> Ints:
        """Each step's kind, op column, stream and event, with -1 for none."""
        steps = list(chain.from_iterable(schedule.steps for schedule in schedules))
        codes: dict[Step, int] = {step: code for code, step in enumerate(dict.fromkeys(steps))}
        fields = [
            (
                KINDS[kind],
                self._columns.setdefault(op, len(self._columns)),
                NO_STREAM if stream is None else stream,
                -1 if event is None else event,
            )
            for kind, op, stream, event in codes
        ]
        lengths = np.array([len(schedule.steps) for schedule in schedules], np.int32)
        filled = np.arange(lengths.max(initial=0)) < lengths[:, None]
        coded = np.full(filled.shape, len(fields), np.int32)
        coded[filled] = np.fromiter(map(codes.__getitem__, steps), np.int32, len(steps))
        return np.array([*fields, (-1, -1, -1, -1)], np.int32).T[:, coded]

    def _place_syncs(self) -> None:
        count, length = self._kind.shape
        width = self._stream.max(initial=0) + 2  # The spare lane serves NO_STREAM.
        # A clock holds, for each stream, the step up to which its work is known to be complete.
        lanes = np.zeros((count, width, width), np.int32)
        events = np.zeros((count, self._event.max(initial=0) + 1, width), np.int32)
        recorded, waited = np.full((2, *self._launch.shape), NEVER, np.int32)
        held = np.full((count, len(self._pairs)), NEVER, np.int32)
        sources = [self._columns.get(source, 0) for source, _ in self._pairs]
        waiters = [self._columns.get(waiter, 0) for _, waiter in self._pairs]

        def covered(rows: NDArray[np.intp], clocks: Ints) -> NDArray[np.bool_]:
            return np.take_along_axis(clocks, self._op_stream[rows], 1) > self._launch[rows]

        def mark(table: Ints, rows: NDArray[np.intp], now: NDArray[np.bool_], step: int) -> None:
            table[rows] = np.minimum(table[rows], np.where(now, step, NEVER))

        for step in range(length):
            kind, stream, event = self._kind[:, step], self._stream[:, step], self._event[:, step]
            if len(rows := np.flatnonzero(kind == KINDS["record"])):
                lanes[rows, stream[rows], stream[rows]] = step
                events[rows, event[rows]] = lanes[rows, stream[rows]]
                here = self._op_stream[rows] == stream[rows, None]
                mark(recorded, rows, here & (self._launch[rows] < step), step)
            if len(rows := np.flatnonzero(kind == KINDS["host_wait"])):
                mark(waited, rows, covered(rows, events[rows, event[rows]]), step)
            if len(rows := np.flatnonzero(kind == KINDS["stream_wait"])):
                clocks = events[rows, event[rows]]
                lanes[rows, stream[rows]] = np.maximum(lanes[rows, stream[rows]], clocks)
                here = self._op_stream[rows] == stream[rows, None]
                source = (covered(rows, clocks) & ~here)[:, sources]
                mark(held, rows, source & (here & (self._launch[rows] > step))[:, waiters], step)

        # The end of an iteration drains every stream, even where a recording leaves that out.
        on_stream = self._op_stream != NO_STREAM
        for kind_name, table, delay in (("record", recorded, 0), ("host_wait", waited, 1)):
            ends = np.minimum(table, self._lengths + delay).astype(np.int32)
            self._tables[kind_name] = np.where(on_stream, ends, table)
        self._tables["stream_wait"] = held
