"""Run a program's ops one after another, so that no outcome depends on luck."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from dse.core.schedule import Assignment, Schedule, Step
from dse.execute.binding import Bound
from dse.measure.checking.orders import Order, Orders
from dse.measure.ranks import Ranks
from dse.space.instructions import step_by_step

Watch = Callable[[int], AbstractContextManager[object]]  # Entered around the op of that number.


class Serial:
    """The ops of one set of decisions, on one stream. Making and running it is collective."""

    def __init__(self, ranks: Ranks, made: Assignment) -> None:
        self.ranks, self.memory = ranks, ranks.memory
        self.made = dict(ranks.structure.unsynced(made))
        choices, parameters = ranks.structure.split(self.made)
        self.choices = tuple(choices.items())
        self.orders = Orders(ranks.structure, self.choices)
        active = ranks.plan.active(self.choices)
        self.statements = [active[op.name] for op in self.orders.ops]
        self._needs_the_host = [
            each.op.kind != "kernel" or any(buffer.host for buffer in each.reads)
            for each in self.statements
        ]
        steps = (Step.run(op.name, 0 if op.on_stream else None) for op in self.orders.ops)
        schedule = Schedule.of(steps, choices, parameters)
        instructions = tuple(step_by_step(ranks.structure, schedule))
        with ranks.binding():
            self.calls = [ranks.binder.bind_op(i, active[i.name], self.made) for i in instructions]
        calls = tuple(call or _nothing for call in self.calls)
        self._bound = Bound(schedule, instructions, calls, (), ranks.backend)

    def run(self, order: Order | None = None, watch: Watch | None = None) -> str:
        """By default in the order written. Returns the first error of any rank."""
        ranks, bound = self.ranks, self._bound
        order = order or self.orders.written

        def step(op: int, following: int) -> None:
            ranks.heartbeat.beat("checking the answer", bound)
            with watch(op) if watch else nullcontext():
                bound.calls[op]()
                # The stream keeps its own work in order, but the host reads and writes at once.
                if self.statements[op].op.on_stream and (watch or self._needs_the_host[following]):
                    ranks.backend.drain()

        steps = zip(order, [*order[1:], order[-1]], strict=True)
        calls = ((op, partial(step, op, following)) for op, following in steps)
        ranks.backend.drain()
        ranks.heartbeat.beat("waiting for the other ranks", bound)
        ranks.comm.Barrier()
        return ranks.first(ranks.step_through(bound, calls))


def _nothing() -> None:
    pass
