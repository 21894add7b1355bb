"""Where each moment falls in each schedule, and which stream each op is on."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Schedule, Value, streams_by_op
from dse.core.structure import Structure
from dse.features.keys import Moment, groups_of

Ints = NDArray[np.int64]
_Clock = dict[int | None, int]  # How many of each stream's ops are known to be complete.
NEVER = 2**31  # The step of a moment that does not happen, and the stream of an op with none.


class Syncs:
    """The steps at which the syncs of one schedule take effect."""

    def __init__(self, schedule: Schedule) -> None:
        self.recorded: dict[str, int] = {}  # By op.
        self.waited: dict[str, int] = {}  # By the host.
        self._launched: dict[str, tuple[int, int, int]] = {}  # Its stream, place there, and step.
        self._waits: dict[int | None, list[tuple[int, _Clock]]] = defaultdict(list)
        queues: dict[int | None, list[str]] = defaultdict(list)
        clocks: dict[int | None, _Clock] = defaultdict(dict)  # By stream. The host is None.
        events: dict[int | None, _Clock] = defaultdict(dict)
        end = len(schedule.steps)
        for step, (kind, op, stream, event) in enumerate(schedule.steps):
            if op is not None:
                if stream is not None:
                    self._launched[op] = stream, len(queues[stream]), step
                    queues[stream].append(op)
                    # The end drains every stream, even where a recording leaves that out.
                    self.recorded[op], self.waited[op] = end, end + 1
                continue
            old = clocks[stream]
            news = {stream: len(queues[stream])} if kind == "record" else events[event]
            news = {lane: count for lane, count in news.items() if count > old.get(lane, 0)}
            clocks[stream] = old | news
            if kind == "stream_wait":
                self._waits[stream].append((step, clocks[stream]))
                continue
            if kind == "record":
                events[event] = clocks[stream]
            steps = self.recorded if kind == "record" else self.waited
            for lane, count in news.items():
                for covered in queues[lane][old.get(lane, 0) : count]:
                    steps[covered] = step

    def stream_wait(self, op: str, waiter: str) -> int:
        """The first wait of the waiter's stream that covers the op, if ahead of the waiter."""
        if op not in self._launched or waiter not in self._launched:
            return NEVER
        (lane, place, _), (stream, _, launch) = self._launched[op], self._launched[waiter]
        waits = self._waits[stream] if lane != stream else []
        first = bisect_right(waits, place, key=lambda wait: wait[1].get(lane, 0))
        return waits[first][0] if first < len(waits) and waits[first][0] < launch else NEVER


class Positions:
    """Arrays with an entry for each schedule, worked out when they are first asked for.

    Besides the kinds of moment, an op has a `stream`, and a `turn` among the launches.
    """

    def __init__(self, structure: Structure, schedules: Sequence[Schedule]) -> None:
        self.structure, self.schedules = structure, schedules
        self._groups = groups_of(structure)
        self._never = np.full(len(schedules), NEVER)
        self._tables: dict[str, dict[str, Ints]] = {}
        self._moments: dict[Moment, Ints] = {}

    def of(self, moment: Moment) -> Ints:
        """The index of the moment's step, or NEVER."""
        if moment not in self._moments:
            self._moments[moment] = self._find(*moment)
        return self._moments[moment]

    def of_op(self, kind: str, op: str) -> Ints:
        return self._table(kind).get(op, self._never)

    def of_group(self, kind: str, group: str) -> Ints:
        """A row for each member, or for every op if the group is ""."""
        members = self._groups.get(group, ()) if group else self._table(kind)
        return np.array([self.of_op(kind, op) for op in members] or [self._never])

    @cached_property
    def syncs(self) -> list[Syncs]:
        return list(map(Syncs, self.schedules))

    @cached_property
    def decisions(self) -> list[dict[str, Value]]:
        return [schedule.decisions for schedule in self.schedules]

    @cached_property
    def step_counts(self) -> list[Counter[str]]:
        return [Counter(step.kind for step in schedule.steps) for schedule in self.schedules]

    def _find(self, kind: str, name: str, rank: str, waiter: str) -> Ints:
        if kind == "stream_wait":
            return np.array([syncs.stream_wait(name, waiter) for syncs in self.syncs])
        if not rank:
            return self.of_op(kind, name)
        steps = self.of_group(kind, name)
        first: Ints = steps.min(axis=0)
        last = np.where(steps == NEVER, -1, steps).max(axis=0)
        return first if rank == "first" else np.where(first == NEVER, NEVER, last)

    def _table(self, kind: str) -> dict[str, Ints]:
        if kind not in self._tables:
            by_op = self._by_op(kind)
            ops = set[str]().union(*by_op)
            rows = np.array([[each.get(op, NEVER) for each in by_op] for op in ops])
            self._tables[kind] = dict(zip(ops, rows, strict=True))
        return self._tables[kind]

    def _by_op(self, kind: str) -> list[dict[str, int]]:
        if kind == "run":
            every = (enumerate(schedule.steps) for schedule in self.schedules)
            return [{step.op: index for index, step in steps if step.op} for steps in every]
        if kind == "turn":
            return [{op: turn for turn, op in enumerate(each.order)} for each in self.schedules]
        if kind == "stream":
            return list(map(streams_by_op, self.schedules))
        return [syncs.recorded if kind == "record" else syncs.waited for syncs in self.syncs]
