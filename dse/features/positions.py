"""Where each moment falls in each schedule."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, starmap

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Schedule, Step
from dse.core.structure import Structure
from dse.features.keys import Moment, groups_of

Ints = NDArray[np.int32]
Clock = dict[int | None, int]
NEVER = np.iinfo(np.int32).max
NO_STREAM = -1
KINDS = {"run": 0, "record": 1, "host_wait": 2, "stream_wait": 3}


class Positions:
    """Tables with a row for each schedule. An op that no schedule runs has an empty column."""

    def __init__(
        self, structure: Structure, schedules: Sequence[Schedule], moments: Iterable[Moment]
    ) -> None:
        self._structure, self._groups = structure, groups_of(structure)
        self._columns: dict[str | None, int] = {None: 0}
        self._kind, op, stream = self._encode(schedules)
        self._turns = np.cumsum(self._kind == KINDS["run"], axis=1, dtype=np.int32)
        shape = (len(schedules), len(self._columns))
        rows, steps = np.nonzero(self._kind == KINDS["run"])
        self._launch = np.full(shape, NEVER, np.int32)
        self._launch[rows, op[rows, steps]] = steps
        self._op_stream = np.full(shape, NO_STREAM, np.int32)
        self._op_stream[rows, op[rows, steps]] = stream[rows, steps]
        self._tables = {"run": self._launch}
        syncs = [moment for moment in moments if moment.kind != "run"]
        pairs = dict.fromkeys((m.name, m.waiter) for m in syncs if m.kind == "stream_wait")
        self._pairs = {pair: column for column, pair in enumerate(pairs)}
        if syncs:
            tables = zip(*map(self._place_syncs, schedules), strict=True)
            for kind, table in zip(("record", "host_wait", "stream_wait"), tables, strict=True):
                self._tables[kind] = np.array(table, np.int32)

    def of(self, moment: Moment) -> Ints:
        """The index of the moment's step, or NEVER."""
        table = self._tables[moment.kind]
        if moment.kind == "stream_wait":
            return table[:, self._pairs[moment.name, moment.waiter]]
        if not moment.rank:
            return table[:, self._columns.get(moment.name, 0)]
        places = table[:, self._members(moment.name)]
        first: Ints = places.min(axis=1)
        last = np.where(places == NEVER, -1, places).max(axis=1)
        return first if moment.rank == "first" else np.where(first == NEVER, NEVER, last)

    def turn(self, launch: Moment) -> Ints:
        """How many ops have been launched by then, or -1 if it never happens."""
        steps = self.of(launch)
        turns = self._turns[np.arange(len(steps)), np.where(steps == NEVER, 0, steps)]
        return np.where(steps == NEVER, -1, turns)

    def waits_late(self) -> NDArray[np.bool_]:
        """Whether every host wait comes just before a host op that needs it, or at the end."""
        early = (self._kind == KINDS["host_wait"]) & (self._turns < self._turns[:, -1:])
        for kernel, call in self._structure.sync_pairs:
            waits = self.of(Moment("host_wait", kernel))
            rows = np.flatnonzero((waits < early.shape[1]) & (self.stream(call) == NO_STREAM))
            if len(rows):
                just = self._turns[rows, waits[rows]] + 1 == self.turn(Moment("run", call))[rows]
                early[rows[just], waits[rows[just]]] = False
        return np.asarray(~early.any(axis=1))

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
        """Each step's kind, op column and stream, with -1 for none."""
        steps = list(chain.from_iterable(schedule.steps for schedule in schedules))
        codes: dict[Step, int] = {step: code for code, step in enumerate(dict.fromkeys(steps))}
        fields = [
            (
                KINDS[kind],
                self._columns.setdefault(op, len(self._columns)),
                NO_STREAM if stream is None else stream,
            )
            for kind, op, stream, _ in codes
        ]
        lengths = np.array([len(schedule.steps) for schedule in schedules], np.int32)
        filled = np.arange(lengths.max(initial=0)) < lengths[:, None]
        coded = np.full(filled.shape, len(fields), np.int32)
        coded[filled] = np.fromiter(map(codes.__getitem__, steps), np.int32, len(steps))
        return np.array([*fields, (-1, -1, -1)], np.int32).T[:, coded]

    def _place_syncs(self, schedule: Schedule) -> tuple[list[int], list[int], list[int]]:
        """By column, the step that records each op and that waits for it; and each pair's wait."""
        recorded, waited = [NEVER] * len(self._columns), [NEVER] * len(self._columns)
        queues: dict[int | None, list[int]] = defaultdict(list)
        launched: dict[str, tuple[int, int, int]] = {}  # The stream, the place in it, and the step.
        # A clock says how many of each stream's ops are known to be complete. The host is None.
        clocks: dict[int | None, Clock] = defaultdict(dict)
        events: dict[int | None, Clock] = defaultdict(dict)
        waits: dict[int | None, list[tuple[int, Clock]]] = defaultdict(list)
        end = len(schedule.steps)
        for step, (kind, op, stream, event) in enumerate(schedule.steps):
            if op is not None:
                if stream is not None:
                    launched[op] = stream, len(queues[stream]), step
                    column = self._columns[op]
                    queues[stream].append(column)
                    # The end drains every stream, even where a recording leaves that out.
                    recorded[column], waited[column] = end, end + 1
                continue
            old = clocks[stream]
            news = {stream: len(queues[stream])} if kind == "record" else events[event]
            news = {lane: count for lane, count in news.items() if count > old.get(lane, 0)}
            clocks[stream] = old | news
            if kind == "stream_wait":
                waits[stream].append((step, clocks[stream]))
                continue
            if kind == "record":
                events[event] = clocks[stream]
            table = recorded if kind == "record" else waited
            for lane, count in news.items():
                for column in queues[lane][old.get(lane, 0) : count]:
                    table[column] = step

        def held(source: str, waiter: str) -> int:
            if source not in launched or waiter not in launched:
                return NEVER
            (lane, place, _), (stream, _, launch) = launched[source], launched[waiter]
            own = waits[stream] if lane != stream else []
            first = bisect_right(own, place, key=lambda wait: wait[1].get(lane, 0))
            return own[first][0] if first < len(own) and own[first][0] < launch else NEVER

        return recorded, waited, list(starmap(held, self._pairs))
