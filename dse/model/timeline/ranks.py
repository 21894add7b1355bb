"""Simulate every rank with its own work, each waiting for its own peers.

The engine knows one rank. So all ranks are run side by side, and a message whose peer posts it
later than this rank does gets that much more latency. That moves later posts, so the runs are
repeated until nothing moves, which takes one for each message at most.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Assignment, Schedule
from dse.core.structure import Op, Structure, compatible
from dse.core.wiring import Terms, Wiring
from dse.model.timeline.engine import trace
from dse.model.timeline.platform import Platform
from dse.model.timeline.tasks import DELAY, LANE, NETWORK, STEP, Compiler, Floats, Quantity, Rows

# Ranks start together and then settle into their offsets, so only the later half is counted.
_STEPS = 16


class Simulated(NamedTuple):
    """A step in a long run, and what the engine needs to replay it on the busiest rank."""

    seconds: float
    rank: int
    rows: Rows
    values: Floats


class _Meetings(NamedTuple):
    """A meeting is two peers or a communicator, with an entry for each rank that attends."""

    meeting: NDArray[np.int64]
    rank: NDArray[np.int64]
    message: NDArray[np.int64]


class Ranks:
    """With no `wiring` to give each rank's work, as for a table, one rank stands for all."""

    def __init__(
        self, structure: Structure, platform: Platform, wiring: Wiring | None = None, count: int = 1
    ) -> None:
        self.platform = platform
        self._structure = structure
        self._compiler = Compiler(structure)
        wired = zip(structure.ops, wiring.ops, strict=True) if wiring else ()
        self._terms: dict[tuple[str, Assignment], Terms] = {
            (op.name, op.when): terms for op, terms in wired
        }
        differ = any(len(terms.get("work", ())) > 1 for terms in self._terms.values())
        self._count = count if differ else 1
        self._values = np.empty((self._count, 0))
        self._partners = cache(self._find_partners)

    def structure_on(self, rank: int) -> Structure:
        ops = tuple(self._on_rank(op, rank) for op in self._structure.ops)
        return replace(self._structure, ops=ops)

    def seconds(self, schedule: Schedule) -> float:
        # A time of zero has no logarithm, and no ratio to others.
        return max(self.run(schedule).seconds, 1e-12)

    def run(self, schedule: Schedule) -> Simulated:
        rows = self._compiler.compile(schedule)
        if fresh := self._compiler.quantities[self._values.shape[1] :]:
            self._values = np.column_stack([self._values, *map(self._on_each_rank, fresh)])
        if (self._values == self._values[0]).all():
            seconds = trace(rows, self._values[:1]).seconds[0]
            return Simulated(float(seconds), 0, rows, self._values[0])
        return self._run_together(schedule, rows)

    def _run_together(self, schedule: Schedule, rows: Rows) -> Simulated:
        sendings = np.flatnonzero(rows[:, LANE] == NETWORK)
        latencies = rows[sendings, DELAY]
        meetings = self._meetings(schedule, rows[sendings, STEP])
        iterations = self._structure.iterations(schedule.choices)
        values, began = self._values.copy(), np.zeros(self._count)
        lateness = np.zeros((self._count, len(sendings)))
        steps: list[Floats] = []
        while len(steps) < _STEPS:
            for _ in range(len(sendings) + 1):
                values[:, latencies] = self._values[:, latencies] + lateness
                traced = trace(rows, values)
                assumed = lateness
                lateness = _lateness(began[:, None] + traced.issued[:, sendings], meetings)
                if np.allclose(lateness, assumed, rtol=0, atol=1e-12):
                    break
            steps.append(traced.seconds)
            began += traced.seconds * iterations
            if np.ptp(traced.seconds) < 1e-12:  # The offsets stay, so every later step is alike.
                steps = [traced.seconds] * _STEPS
        seconds = np.mean(steps[_STEPS // 2 :], axis=0)
        busiest = int(np.argmax(seconds * iterations - lateness.sum(axis=1)))
        return Simulated(float(seconds.max()), busiest, rows, values[busiest])

    def _on_rank(self, op: Op, rank: int) -> Op:
        if self._count == 1:
            return op
        work = self._terms[op.name, op.when]["work"]
        flops, size, touched = work[rank % len(work)]
        return replace(op, flops=flops, bytes=size, touched=touched)

    def _on_each_rank(self, quantity: Quantity) -> list[float]:
        op = quantity.op
        if op is None or self._count == 1:
            return [self.platform.value(quantity)] * self._count
        alike = [op]
        if quantity.role == "transfer":  # It is priced by the larger of its directions.
            made = dict(op.when + quantity.decisions)
            ops = self._structure.ops
            alike = [o for o in ops if o.message == op.message and compatible(o.when, made)]
        values = []
        for rank in range(self._count):
            size = max((self._on_rank(each, rank) for each in alike), key=lambda o: o.bytes or 0)
            own = replace(op, flops=size.flops, bytes=size.bytes, touched=size.touched)
            values.append(self.platform.value(quantity._replace(op=own)))
        return values

    def _meetings(self, schedule: Schedule, posting_steps: NDArray[np.int32]) -> _Meetings:
        partners = self._partners(schedule.choices)
        entries: list[tuple[int, int, int]] = []
        for message, step in enumerate(posting_steps):
            for ranks in partners[schedule.steps[step].op]:
                meeting = len(entries)
                entries += [(meeting, rank, message) for rank in ranks]
        return _Meetings(*np.array(entries, int).reshape(-1, 3).T)

    def _find_partners(self, choices: Assignment) -> dict[str | None, set[frozenset[int]]]:
        """For each post, the sets of ranks that must all have posted its message."""
        of_message: dict[str | None, set[frozenset[int]]] = defaultdict(set)
        posts = [op for op in self._structure.active_ops(choices) if op.kind == "post"]
        for op in posts:
            of_message[op.message].update(self._who_meets(op))
        return {op.name: of_message[op.message] for op in posts}

    def _who_meets(self, op: Op) -> list[frozenset[int]]:
        terms, kind, ranks = self._terms[op.name, op.when], op.transfer_kind, range(self._count)
        if kind.family == "message":
            runs = terms["runs"]
            return [
                frozenset((rank, int(run.split()[0])))
                for rank in ranks
                for run in runs[rank % len(runs)].split(", ")
                if run
            ]
        if kind.family == "one-sided":
            return [frozenset(ranks)] if kind.fenced else []
        colors = terms.get("color", [0])
        members = defaultdict(list)
        for rank in ranks:
            members[colors[rank % len(colors)]].append(rank)
        return [frozenset(each) for color, each in members.items() if color is not None]


def _lateness(posted: Floats, meetings: _Meetings) -> Floats:
    """For each rank and message, how long after its own post the last of its peers posts."""
    last = np.zeros(len(meetings.meeting))
    np.maximum.at(last, meetings.meeting, posted[meetings.rank, meetings.message])
    ready = posted.copy()
    np.maximum.at(ready, (meetings.rank, meetings.message), last[meetings.meeting])
    return ready - posted
