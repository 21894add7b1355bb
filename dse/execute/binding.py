"""Bind a schedule to a flat list of calls, so that nothing is looked up or made in the timer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dse import mpi
from dse.checker import violations
from dse.core.schedule import Schedule, Step, Value
from dse.errors import DseError, ProgramError
from dse.execute.backends.base import Backend, Work
from dse.execute.memory import Memory
from dse.execute.transfers import Transfers, flat
from dse.program.buffers import Buffer
from dse.program.kernels import Call, Parameter, bind_function
from dse.program.loader import users_traceback
from dse.program.mistakes import check_statements
from dse.program.plan import Plan
from dse.program.statements import Copy, HostCall, Launch, Statement, Wait


@dataclass(frozen=True)
class Bound:
    """A schedule that is ready to run. `calls[i]` belongs to step number `steps[i]`."""

    schedule: Schedule
    calls: tuple[Call, ...]
    steps: tuple[int, ...]
    carried: tuple[Buffer, ...]  # To be restored between iterations.

    def run(self, iterations: int = 1) -> None:
        calls = self.calls
        for _ in range(iterations):
            for call in calls:
                call()


class Binder:
    """One rank's memory, requests and streams for a program. It makes no collective call."""

    def __init__(self, plan: Plan, backend: Backend, comm: mpi.Comm) -> None:
        self.plan = plan
        self.backend = backend
        self.memory = Memory(plan, backend)
        self.transfers = Transfers(plan, self.memory, comm)

    def bind(self, schedule: Schedule) -> Bound:
        """Check, allocate and compile. The calls leave all streams and requests drained."""
        if problems := violations(self.plan.structure, schedule):
            raise ProgramError(f"The schedule is not safe: {' '.join(problems[:3])}")
        check_statements(self.plan.draft, dict(schedule.choices))
        statements = self.plan.active(schedule.choices)
        decisions = schedule.decisions
        calls: list[tuple[int, Call | None]] = []
        for index, step in enumerate(schedule.steps):
            if step.op is None:
                calls.append((index, self._sync(step)))
            else:
                calls.append(
                    (index, self.bind_op(statements[step.op], step.stream or 0, decisions))
                )
        if _leaves_a_stream_waiting(schedule):
            calls.append((len(schedule.steps) - 1, self.backend.drain))
        # Set-up ran on other streams, which the schedule's own do not wait for.
        self.backend.drain()
        return Bound(
            schedule,
            tuple(call for _, call in calls if call is not None),
            tuple(index for index, call in calls if call is not None),
            tuple(self.plan.carried(schedule.choices)),
        )

    def bind_op(
        self, statement: Statement, stream: int, decisions: Mapping[str, Value]
    ) -> Call | None:
        """One op's call, or None if it has nothing to do on this rank."""
        try:
            return self._op(statement, stream, decisions)
        except Exception as error:
            cause = str(error) if isinstance(error, DseError) else users_traceback(error)
            raise ProgramError(f"{statement} cannot be bound. {cause.strip()}") from error

    def close(self) -> None:
        self.transfers.close()

    def _sync(self, step: Step) -> Call:
        if step.kind == "record":
            return self.backend.record(step.event or 0, step.stream or 0)
        return self.backend.wait(step.event or 0, step.stream)

    def _op(self, statement: Statement, stream: int, decisions: Mapping[str, Value]) -> Call | None:
        def resolve(argument: Any) -> Any:
            if isinstance(argument, Buffer):
                return self.memory.array(argument)
            return decisions[argument.name] if isinstance(argument, Parameter) else argument

        action = statement.action
        if isinstance(action, Launch):
            kernel = action.kernels.get(None) or action.kernels[decisions[statement.op.name]]
            # A kernel that is not CUDA C has no block, and the schedule then no block size.
            block = (
                decisions.get(action.block.name, 0)
                if isinstance(action.block, Parameter)
                else action.block
            )
            arguments = tuple(map(resolve, action.arguments))
            return self.backend.launch(Work(kernel, arguments, action.threads, int(block)), stream)
        if isinstance(action, HostCall):
            return bind_function(action.function, tuple(map(resolve, action.arguments)))
        if isinstance(action, Copy):
            source, target = flat(self.memory, action.source), flat(self.memory, action.target)
            return (
                self.backend.copy(source, target, stream) if source.size and target.size else None
            )
        if isinstance(action, Wait):
            return self.transfers.calls(action.post)[1]
        return self.transfers.calls(statement)[0]


def _leaves_a_stream_waiting(schedule: Schedule) -> bool:
    # Only a hand-made schedule can, and that wait would spill into the next iteration.
    last = {step.stream: step.kind for step in schedule.steps if step.kind != "record"}
    return "stream_wait" in last.values()
