"""Run a program's ops one after another, so that no outcome depends on luck."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from dse import mpi
from dse.core.schedule import Schedule, Step, Value
from dse.errors import DseError, ProgramError
from dse.execute.binding import Binder, Bound
from dse.measure.checking.orders import Order, Orders
from dse.measure.heartbeat import Heartbeat
from dse.program.kernels import Call
from dse.program.loader import users_traceback
from dse.program.statements import Wait
from dse.space.instructions import Instruction, Kind

Watch = Callable[[int], AbstractContextManager[object]]  # Entered around the op of that number.
_KINDS: dict[str, Kind] = {
    "kernel": "launch",
    "copy": "copy",
    "host": "host",
    "post": "start",
    "wait": "complete",
}


class TrialFailedError(ProgramError):
    """Raised on all ranks together, so they can carry on with another schedule."""


class Ranks:
    """This rank's means to run ops, and to agree with the others. Every method is collective."""

    def __init__(self, binder: Binder, comm: mpi.Comm, heartbeat: Heartbeat) -> None:
        self.binder, self.comm, self.heartbeat = binder, comm, heartbeat

    def first(self, problem: str) -> str:
        """The lowest rank's, of those that have one."""
        problems = enumerate(self.comm.allgather(problem))
        return next((f"On rank {rank}: {text}" for rank, text in problems if text), "")

    def any(self, flag: object) -> bool:
        return any(self.comm.allgather(bool(flag)))

    def fail_together(self, problem: str) -> None:
        if first := self.first(problem):
            raise TrialFailedError(first)

    def step_through(self, bound: Bound, calls: Iterable[tuple[int, Call]] | None = None) -> str:
        """Make the calls, each given with its instruction's index. Returns this rank's error.

        After an op has failed the rest still run, or the peers would hang.
        """
        errors, position = [], bound.loop.position
        self.binder.statuses.take_failure()  # What other runs left is not this one's fault.
        for position[0], call in enumerate(bound.calls) if calls is None else calls:
            try:
                call()
            except Exception as error:
                if bound.instructions[position[0]].is_transfer:
                    raise
                errors.append(users_traceback(error).strip())
        position[0] = -1
        try:
            self.binder.backend.drain()
        except Exception as error:
            errors.append(users_traceback(error).strip())
        self.binder.backend.drain()  # Raises again if the device itself is lost.
        return self.binder.statuses.take_failure() or next(iter(errors), "")


class Serial:
    """The ops of one set of decisions, bound to one stream. Making and running it is collective."""

    def __init__(self, ranks: Ranks, made: Mapping[str, Value]) -> None:
        self.ranks, self.made = ranks, made
        self.memory, plan = ranks.binder.memory, ranks.binder.plan
        choices, parameters = plan.structure.split(made)
        self.choices = tuple(choices.items())
        self.orders = Orders(plan.structure, self.choices)
        active = plan.active(self.choices)
        self.statements = [active[op.name] for op in self.orders.ops]
        self._needs_the_host = [
            each.op.kind != "kernel" or any(buffer.host for buffer in each.reads)
            for each in self.statements
        ]
        steps = (Step.run(op.name, 0 if op.on_stream else None) for op in self.orders.ops)
        ranks.heartbeat.beat("binding or compiling the schedule")
        calls, problem = {}, ""
        try:
            calls = dict(map(self._bind, self.orders.written))
        except DseError as error:
            problem = str(error)
        ranks.fail_together(problem)
        schedule = Schedule.of(steps, choices, parameters)
        self._bound = Bound(schedule, tuple(calls), tuple(calls.values()), (), ranks.binder.backend)

    def run(self, order: Order | None = None, watch: Watch | None = None) -> str:
        """By default in the order written. Returns the first error of any rank."""
        bound, drain = self._bound, self.ranks.binder.backend.drain
        order = self.orders.written if order is None else order

        def step(op: int, following: int) -> None:
            self.ranks.heartbeat.beat("checking the answer", bound)
            with watch(op) if watch else nullcontext():
                bound.calls[op]()
                # The stream keeps its own work in order, but the host reads and writes at once.
                if self.statements[op].op.on_stream and (watch or self._needs_the_host[following]):
                    drain()

        steps = zip(order, [*order[1:], order[-1]], strict=True)
        calls = ((op, partial(step, op, following)) for op, following in steps)
        drain()
        self.ranks.heartbeat.beat("waiting for the other ranks", bound)
        self.ranks.comm.Barrier()
        return self.ranks.first(self.ranks.step_through(bound, calls))

    def _bind(self, op: int) -> tuple[Instruction, Call]:
        statement = self.statements[op]
        kind = _KINDS[statement.op.kind]
        if isinstance(statement.action, Wait):
            statement = statement.action.post
        instruction = Instruction(kind, op, statement.op)
        call = self.ranks.binder.bind_op(instruction, statement, self.made)
        return instruction, call or _nothing


def _nothing() -> None:
    pass
