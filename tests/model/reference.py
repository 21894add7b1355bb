"""The timeline model once more, plainly: every lane is a process, and all share one clock.

It reads the schedule and the platform directly, so it checks the compiler and the engine alike.
"""

import math
from collections import defaultdict, deque
from types import SimpleNamespace

from dse.model.timeline.tasks import Quantity


def reference_seconds(structure, platform, schedule):
    return _World(structure, platform, schedule).run()


class _World:
    """A process yields ("until", time), ("when", test) or ("work", seconds, share)."""

    def __init__(self, structure, platform, schedule):
        self.platform, self.schedule = platform, schedule
        self.ops = {op.name: op for op in structure.active_ops(schedule.choices)}
        self.now = 0.0
        self.queues = defaultdict(deque, host=deque([self.host()]))
        self.ends = {}

    def value(self, role, op):
        return self.platform.value(Quantity(role, op))

    def pause(self, seconds):
        yield "until", self.now + seconds

    def task(self, key, earliest, *work):
        yield "until", earliest
        if work:
            yield "work", *work
        self.ends[key] = self.now

    def after(self, key, lag):
        yield "when", lambda: key in self.ends
        yield "until", self.ends[key] + lag

    def members(self, message, kind):
        return [op for op in self.ops.values() if (op.message, op.kind) == (message, kind)]

    def host(self):
        platform, last_posts, posted = self.platform, {}, set()
        yield from self.pause(platform["overhead"])
        for kind, name, stream, event in self.schedule.steps:
            op = self.ops.get(name)
            if kind == "record":
                yield from self.pause(platform["record"])
                self.queues[stream].append(self.task(event, self.now + platform["start_delay"]))
            elif kind == "stream_wait":
                yield from self.pause(platform["stream_wait"])
                self.queues[stream].append(self.after(event, platform["stream_lag"]))
            elif kind == "host_wait":
                yield from self.after(event, platform["host_lag"])
                yield from self.pause(platform["host_wait"])
            elif op.on_stream:
                yield from self.pause(self.value("launch", op))
                work = self.value("seconds", op), self.value("share", op)
                earliest = self.now + platform["start_delay"]
                self.queues[stream].append(self.task(name, earliest, *work))
            elif op.kind == "host":
                yield "work", self.value("seconds", op), self.value("share", op)
            elif op.kind == "wait":
                if op.message in last_posts:
                    yield from self.pause(self.value("progress", last_posts.pop(op.message)))
                yield from self.after(op.message, self.value("lag", op))
                yield from self.pause(self.value("seconds", op))
            else:
                yield from self.pause(self.value("seconds", op))
                posted.add(op)
                if posted.issuperset(self.members(op.message, "post")):
                    last_posts[op.message] = op
                    wait = self.members(op.message, "wait")[0]
                    work = self.value("transfer", wait), self.value("transfer_share", wait)
                    earliest = self.now + self.value("latency", op)
                    self.queues["network"].append(self.task(op.message, earliest, *work))

    def run(self):
        states = {}  # In the order that they began.
        while any(self.queues.values()):
            if not self.resume(states):
                self.advance(list(states.values()))
        return self.now

    def resume(self, states):
        for lane, queue in list(self.queues.items()):
            if queue and (lane not in states or self.is_over(states[lane])):
                states.pop(lane, None)
                if (request := next(queue[0], None)) is None:
                    queue.popleft()
                else:
                    states[lane] = SimpleNamespace(kind=request[0], left=request[1], rest=request)
                return True
        return False

    def is_over(self, state):
        if state.kind == "when":
            return state.left()
        return state.left <= (self.now if state.kind == "until" else 0) + 1e-18

    def advance(self, states):
        working = [state for state in states if state.kind == "work"]
        shares = [state.rest[2] for state in working]
        fairness, even = self.platform["fairness"], 1 / max(1, sum(shares))
        rates = [
            fairness * even + (1 - fairness) * min(1, max(0, 1 - sum(shares[:i])) / share)
            if share
            else 1
            for i, share in enumerate(shares)
        ]
        steps = [state.left - self.now for state in states if state.kind == "until"]
        steps += [state.left / rate for state, rate in zip(working, rates, strict=True)]
        step = min(steps, default=math.nan)
        assert step > 0, "The schedule hangs."
        self.now += step
        for state, rate in zip(working, rates, strict=True):
            state.left -= step * rate
