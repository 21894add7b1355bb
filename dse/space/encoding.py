"""Schedules as points of the unit cube, for optimisers and for small changes to a schedule."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dse.core.schedule import Schedule, Value
from dse.space.base import END, Fork, Space, follow, follow_path, launches

Keys = NDArray[np.float64]


class Encoding:
    """Every point decodes to a schedule of the space, and near points to like schedules.

    `index[role, name]` is a key's position. Roles: `decide` (which value), `priority` (of the ops
    that are ready, the lowest is launched), `stream`, and `record` and `wait` (how late the syncs
    that this op needs come).
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        structure = space.structure
        on_streams = dict.fromkeys(op.name for op in structure.ops if op.on_stream)
        consumers = dict.fromkeys(e.after for e in structure.edges if e.before in on_streams)
        names = [
            *(("decide", decision.name) for decision in structure.decisions),
            *(("priority", name) for name in structure.op_names),
            *(("stream", name) for name in on_streams),
            *((role, name) for name in (*consumers, END) for role in ("record", "wait")),
        ]
        self.index = {name: position for position, name in enumerate(names)}
        self.size = len(names)

    def decode(self, keys: Keys | Sequence[float]) -> Schedule:
        key = dict(zip(self.index, np.clip(keys, 0, 1).tolist(), strict=True))
        priority = {name: key["priority", name] for name in self._space.structure.op_names}
        labels = {
            name: _pick(value, self._space.streams)
            for (role, name), value in key.items()
            if role == "stream"
        }
        launcher = _Launcher(priority, labels)

        def choose(fork: Fork) -> int:
            if fork.kind == "launch":
                return launcher.choose(fork)
            return _pick(key[fork.kind, fork.subject], len(fork.options))

        return follow(self._space, choose)

    def encode(self, schedule: Schedule) -> Keys:
        """A point that decodes to the schedule, or nearly so if one op needs several waits.

        A schedule from outside the space gets a point with its decisions, order and streams.
        """
        keys = np.full(self.size, 0.5)
        made = schedule.decisions
        for decision in self._space.structure.decisions:
            if made.get(decision.name) in decision.values:
                option = decision.values.index(made[decision.name])
                keys[self.index["decide", decision.name]] = (option + 0.5) / len(decision.values)
        launched = [
            launch for launch in launches(schedule) if ("priority", launch[0]) in self.index
        ]
        for position, (op, stream) in enumerate(launched):
            keys[self.index["priority", op]] = (position + 0.5) / len(launched)
            if stream is not None and ("stream", op) in self.index:
                keys[self.index["stream", op]] = min(1, (stream + 0.5) / self._space.streams)
        path = self._space.path(schedule)
        if path is not None:
            options = iter(path)

            def note(fork: Fork) -> int:
                option = next(options)
                if fork.kind != "launch" and len(fork.options) > 1:
                    keys[self.index[fork.kind, fork.subject]] = (option + 0.5) / len(fork.options)
                return option

            follow_path(self._space, (), note)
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
        return launcher.choose(fork) if fork.kind == "launch" else len(fork.options) - 1

    return follow(space, choose)


def _pick(key: float, count: int) -> int:
    return min(int(key * count), count - 1)


class _Launcher:
    """Launches by priority, and keeps ops with the same label on one stream where it can."""

    def __init__(self, priority: Mapping[str, float], labels: Mapping[str, int]) -> None:
        self._priority = priority
        self._labels = labels
        self._streams: dict[int, int] = {}

    def choose(self, fork: Fork) -> int:
        names = [name for name, _ in fork.options]
        op = min(names, key=self._priority.__getitem__)
        offered = [stream for name, stream in fork.options if name == op]
        if offered == [None]:
            return names.index(op)
        wanted = self._streams.get(self._labels[op], -1)
        stream = wanted if wanted in offered else max(offered)
        self._streams.setdefault(self._labels[op], stream)
        return fork.options.index((op, stream))
