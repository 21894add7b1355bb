"""The one way to turn choices into a schedule: a key for each question that a space may ask.

Any keys give a schedule of the space, and near keys give like schedules. So a search may change
them freely, with no thought of edges, pins or what a recording holds.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Schedule, Value
from dse.space.base import END, Fork, Launch, Space, launches
from dse.space.recorded import RecordedSpace

Keys = NDArray[np.float64]


class Encoding:
    """`index[role][name]` is the position of a key, whose usual range is 0 to 1.

    decide        which value; if that is not on offer, the nearest that is
    priority      of the ops that are ready, the one with the lowest is launched
    stream        ops whose keys fall in the same band share a stream
    record, wait  how late the syncs come that this op needs
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        structure = space.structure
        self._values = {decision.name: decision.values for decision in structure.decisions}
        self._ranks = {name: {v: i for i, v in enumerate(vs)} for name, vs in self._values.items()}
        kernels = dict.fromkeys(op.name for op in structure.ops if op.on_stream)
        consumers = [*dict.fromkeys(b for a, b in structure.sync_pairs if a in kernels), END]
        recorded = isinstance(space, RecordedSpace)  # There, one fork places all syncs.
        self.index: dict[str, dict[str, int]] = {}
        self.size = 0
        for role, names in (
            ("decide", self._values),
            ("priority", structure.op_names),
            ("stream", kernels),
            ("record", [END] if recorded else consumers),
            ("wait", [] if recorded else consumers),
        ):
            self.index[role] = {name: place for place, name in enumerate(names, self.size)}
            self.size += len(names)

    def decode(self, keys: Keys, prefix: Sequence[int] = ()) -> Schedule:
        """The keys answer every fork after the first few, which `prefix` answers."""
        key, index, forced = keys.tolist(), self.index, list(prefix)[::-1]
        priorities = {op: key[place] for op, place in index["priority"].items()}
        bands = {op: _band(key[place], self.space.streams) for op, place in index["stream"].items()}
        launcher = _Launcher(priorities, bands)

        def choose(fork: Fork) -> int:
            kind, subject, options, _ = fork
            if kind == "launch":
                return launcher.choose(options, forced.pop() if forced else None)
            if forced:
                return forced.pop()
            if len(options) == 1:
                return 0
            if kind != "decide":
                return _band(key[index[kind][subject]], len(options))
            ranks = self._ranks[subject]
            wanted = key[index[kind][subject]] * len(ranks) - 0.5
            distances = [abs(ranks[value] - wanted) for value in options]
            return distances.index(min(distances))

        return self.space.follow(choose)

    def encode(self, schedule: Schedule) -> Keys:
        """Keys that decode to the schedule, or nearly so if one op needs several waits.

        A schedule from outside the space gets keys with its decisions, order and streams.
        """
        keys, index = np.zeros(self.size), self.index
        keys[list(index["wait"].values())] = 1
        made = schedule.decisions
        for decision in self.space.structure.decisions:
            ranks = self._ranks[decision.name]
            rank = ranks.get(made.get(decision.name, decision.default), ranks[decision.default])
            keys[index["decide"][decision.name]] = (rank + 0.5) / len(ranks)
        keys[list(index["priority"].values())] = np.linspace(0, 1, len(index["priority"]))
        launched = launches(schedule)
        for position, (op, stream) in enumerate(launched):
            if op in index["priority"]:
                keys[index["priority"][op]] = (position + 0.5) / len(launched)
            if stream is not None and op in index["stream"]:
                keys[index["stream"][op]] = (stream + 0.5) / self.space.streams % 1
        if (path := self.space.path(schedule)) is not None:
            options = iter(path)

            def note(fork: Fork) -> int:
                option = next(options)
                if fork.kind in ("record", "wait") and len(fork.options) > 1:
                    # The earliest and the latest place stay so when other keys change.
                    keys[index[fork.kind][fork.subject]] = option / (len(fork.options) - 1)
                return option

            self.space.follow(note)
        return keys


def arrange(
    space: Space,
    decisions: Mapping[str, Value] | None = None,
    order: Sequence[str] = (),
    streams: Mapping[str, int] | None = None,
) -> Schedule:
    """The schedule nearest to an order and streams, with each sync just before its consumer.

    With no more than the space, this is the program as written.
    """
    made = space.structure.complete(decisions)
    ops = space.structure.active_ops(made)
    names = dict.fromkeys([*order, *(op.name for op in ops)])
    labels = {op.name: op.pin or 0 for op in ops} | dict(streams or {})
    launcher = _Launcher({name: position for position, name in enumerate(names)}, labels)

    def choose(fork: Fork) -> int:
        if fork.kind == "decide":
            return fork.options.index(made[fork.subject])
        return launcher.choose(fork.options) if fork.kind == "launch" else len(fork.options) - 1

    return space.follow(choose)


def _band(key: float, count: int) -> int:
    """Which of so many equal bands of the range a key falls in."""
    return max(min(int(key * count), count - 1), 0)


class _Launcher:
    """Launches by priority, and keeps ops with the same label on one stream where it can."""

    def __init__(self, priority: Mapping[str, float], labels: Mapping[str, int]) -> None:
        self._priority = priority
        self._labels = labels
        self._streams: dict[int, int] = {}

    def choose(self, options: Sequence[Launch], forced: int | None = None) -> int:
        option = forced
        if option is None:
            priorities = [self._priority[name] for name, _ in options]
            option = priorities.index(min(priorities))
            op, stream = options[option]
            if stream is not None:
                offered = [stream for name, stream in options if name == op and stream is not None]
                wanted = self._streams.get(self._labels[op], -1)
                option = options.index((op, wanted if wanted in offered else max(offered)))
        op, stream = options[option]
        if stream is not None:
            self._streams.setdefault(self._labels[op], stream)
        return option
