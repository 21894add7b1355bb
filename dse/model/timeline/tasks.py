"""Turn schedules into rows of tasks for the engine.

A task costs the host some time. It may then join the queue of a lane (a stream, the network, or
the core that runs host ops), and it may wait for an earlier task. Tasks hold no times, only the
numbers of *quantities*, so one compiled schedule runs under any number of platforms.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Assignment, Schedule
from dse.core.structure import HIGH, KEPT, POLLING, Op, Structure
from dse.model.timeline.messages import messages
from dse.space.instructions import lower

Floats = NDArray[np.float64]
Rows = NDArray[np.int32]

# The columns of a row. The last two are the same for all of a lane, and of a schedule.
LANE, AWAITED, COST, DELAY, WORK, SHARE, STEP, URGENT, ITERATIONS = range(9)
HOST, NETWORK, CORE, FIRST_STREAM = -1, 0, 1, 2  # Lanes.
NOTHING, FAIRNESS, JITTER = range(3)  # The quantities that every compiler starts with.
SYNC_ROLES = ("start_delay", "record", "stream_wait", "stream_lag", "host_wait", "host_lag")


class Quantity(NamedTuple):
    """A number that a platform supplies. `role` is a key of a platform file."""

    role: str
    op: Op | None = None  # For a transfer, the first wait of its message.
    decisions: Assignment = ()  # Those that change it.


class Batch(NamedTuple):
    """The rows of several schedules, end to end."""

    rows: Rows
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, compiled: Sequence[Rows]) -> "Batch":
        return cls(np.concatenate(compiled), np.cumsum([0, *map(len, compiled)]))

    def compact(self) -> tuple["Batch", Rows | slice]:
        """With only the quantities that it uses, and which those are. Tunings have thousands."""
        numbers = self.rows[:, COST : SHARE + 1]
        if numbers.max() < 200:
            return self, slice(None)
        wanted = np.bincount(numbers.ravel()) > 0
        wanted[: JITTER + 1] = True
        rows = self.rows.copy()
        rows[:, COST : SHARE + 1] = (wanted.cumsum() - 1)[numbers]
        return Batch(rows, self.bounds), np.flatnonzero(wanted).astype(np.int32)


class _OpTable(NamedTuple):
    """What all schedules with the same decisions share."""

    ops: dict[str, tuple[int, int, int]]  # Cost, work and share.
    posts: dict[str, list[tuple[int, int, int]]]  # The message, its latency and its progress.
    waits: dict[str, tuple[int, int]]  # The message, and the lag.
    messages: list[tuple[int, int, int]]  # How many posts, the transfer and its share.
    general: list[int]  # The overhead, and then `SYNC_ROLES`.
    iterations: int
    prioritised: bool


class Compiler:
    """`quantities` grows as schedules with new decisions are compiled."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.quantities = [Quantity("nothing"), Quantity("fairness"), Quantity("jitter")]
        self._numbers = {quantity: n for n, quantity in enumerate(self.quantities)}
        self._table = lru_cache(512)(self._make_table)
        self._messages = lru_cache(512)(lambda choices: messages(structure, choices))
        self._deciders = deciders(structure)
        self._kept = dict.fromkeys(structure.sync_decisions, KEPT)
        self._is_plain = not any(
            op.kind == "sync" or op.blocking or POLLING in op.parameters for op in structure.ops
        )

    def compile(self, schedule: Schedule) -> Rows:
        # One table serves, whichever of the program's own syncs are deleted.
        choices = tuple((name, self._kept.get(name, value)) for name, value in schedule.choices)
        table = self._table(choices, schedule.parameters)
        overhead, start, record, stream_wait, stream_lag, host_wait, host_lag = table.general
        covered, polled = self._covered_and_polled(schedule)
        rows = [(HOST, -1, overhead, 0, 0, 0, -1)]
        events: dict[int | None, int] = {}
        unposted = [message[0] for message in table.messages]
        sent: dict[int, int] = {}  # The row of each message that has set out.
        unattended: dict[int, int] = {}  # The progress that MPI still owes each of those.
        for index, (kind, op, stream, event) in enumerate(schedule.steps):
            lane = HOST if stream is None else FIRST_STREAM + stream
            if kind == "record":
                events[event] = len(rows)
                cost, delay = (NOTHING, NOTHING) if index in covered else (record, start)
                rows.append((lane, -1, cost, delay, 0, 0, index))
            elif op is None:
                cost, delay = (host_wait, host_lag) if stream is None else (stream_wait, stream_lag)
                if index in covered:
                    cost = NOTHING
                elif index in polled:
                    # What MPI does only inside its calls is done now, and not in the waits.
                    for work in (cost, *unattended.values()):
                        rows.append((HOST, -1, work, 0, 0, 0, index))
                    unattended.clear()
                rows.append((lane, events.get(event, -1), cost, delay, 0, 0, index))
            elif stream is not None:
                cost, work, share = table.ops[op]
                rows.append((lane, -1, cost, start, work, share, index))
            else:
                cost, work, share = table.ops[op]
                cost = NOTHING if index in covered else cost
                message, lag = table.waits.get(op, (-1, 0))
                if message in sent:
                    if message in unattended:
                        rows.append((HOST, -1, unattended.pop(message), 0, 0, 0, index))
                    rows.append((HOST, sent[message], cost, lag, 0, 0, index))
                elif work:
                    rows.append((CORE, -1, 0, 0, work, share, index))
                    rows.append((HOST, len(rows) - 1, 0, 0, 0, 0, index))
                else:
                    rows.append((HOST, -1, cost, 0, 0, 0, index))
                for message, latency, progress in table.posts.get(op, ()):
                    unposted[message] -= 1
                    if not unposted[message]:
                        sent[message], unattended[message] = len(rows), progress
                        _, transfer, share = table.messages[message]
                        rows.append((NETWORK, -1, 0, latency, transfer, share, index))
        compiled = np.zeros((len(rows), ITERATIONS + 1), np.int32)
        compiled[:, :URGENT], compiled[:, ITERATIONS] = rows, table.iterations
        if table.prioritised:
            for stream in self.structure.urgent_streams(schedule):
                compiled[compiled[:, LANE] == FIRST_STREAM + stream, URGENT] = 1
        return compiled

    def _covered_and_polled(self, schedule: Schedule) -> tuple[set[int], set[int]]:
        """The steps that a device sync or a blocking call stands in for, and those that poll."""
        if self._is_plain or not schedule.steps:
            return set(), set()
        calls = lower(self.structure, schedule)
        covered = set(range(len(schedule.steps))) - {each.step for each in calls}
        return covered, {each.step for each in calls if each.kind == "poll"}

    def _number(self, role: str, op: Op | None = None, made: Assignment = ()) -> int:
        relevant = tuple(pair for pair in made if op and pair[0] in self._deciders[op.name])
        quantity = Quantity(role, op, relevant)
        if quantity not in self._numbers:
            self._numbers[quantity] = len(self.quantities)
            self.quantities.append(quantity)
        return self._numbers[quantity]

    def _make_table(self, choices: Assignment, parameters: Assignment) -> _OpTable:
        made = choices + parameters
        number = self._number
        prioritised = HIGH in dict(made).values()
        table = _OpTable({}, {}, {}, [], [], self.structure.iterations(choices), prioritised)
        for op in self.structure.active_ops(choices):
            used = choices + tuple(pair for pair in parameters if pair[0] in op.parameters)
            seconds = number("seconds", op, used)
            if op.on_stream:
                table.ops[op.name] = number("launch", op), seconds, number("share", op)
            elif op.kind == "host" and not self.structure.observed:
                table.ops[op.name] = NOTHING, seconds, number("share", op)
            else:
                table.ops[op.name] = seconds, NOTHING, NOTHING
        for index, message in enumerate(self._messages(choices)):
            for op in message.posts:
                # These follow the last post, since MPI treats an unexpected message differently.
                delays = number("latency", op), number("progress", op)
                table.posts.setdefault(op.name, []).append((index, *delays))
            for op in message.waits:
                table.waits[op.name] = index, number("lag", op)
            priced = message.transfer
            transfer = number("transfer", priced, made), number("transfer_share", priced)
            table.messages.append((len(message.posts), *transfer))
        table.general.extend(map(number, ("overhead", *SYNC_ROLES)))
        return table


def deciders(structure: Structure) -> dict[str, set[str]]:
    """For each op, the choices and parameters that may change its time."""
    names: dict[str, set[str]] = {}
    first: dict[str, Op] = {}
    for op in structure.ops:
        names.setdefault(op.name, set()).update(set(op.parameters) - {op.priority, POLLING})
        rival = first.setdefault(op.name, op)
        names[op.name].update(name for name, _ in set(op.when) ^ set(rival.when))
    for decision in structure.decisions:
        if decision.op in names:
            names[decision.op].add(decision.name)
    return names
