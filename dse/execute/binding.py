"""Give each instruction its call, so that nothing is looked up or made in the timer."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dse import mpi
from dse.core.schedule import Schedule, Value
from dse.errors import DseError, ProgramError
from dse.execute.backends.base import Backend, Work
from dse.execute.c_calls import Statuses, bind_c
from dse.execute.cuda_source.grid import names_by_source, sized
from dse.execute.executors import Loop
from dse.execute.memory import Memory
from dse.execute.transfers import Transfers, flat
from dse.program.access import ByValue
from dse.program.buffers import Buffer
from dse.program.foreign.calls import CCall
from dse.program.kernels import Call, Cell, bind_function
from dse.program.layout import blocks_of
from dse.program.loader import users_traceback
from dse.program.parameters import mapped, resolved
from dse.program.planning.mistakes import check_statements
from dse.program.planning.plan import Plan
from dse.program.statements import Copy, HostCall, Launch, Statement
from dse.space.checker import violations
from dse.space.instructions import Instruction, lower


@dataclass(frozen=True)
class Bound:
    """A schedule that is ready to run. An instruction with nothing to do here has no call."""

    schedule: Schedule
    instructions: tuple[Instruction, ...]
    calls: tuple[Call, ...]  # One for each instruction.
    carried: tuple[Buffer, ...]  # To be restored between iterations.
    backend: Backend

    @cached_property
    def loop(self) -> Loop:
        return self.backend.executor.loop(self.calls)

    def run(self, iterations: int = 1) -> float:
        """The seconds that all the iterations took."""
        return self.loop.run(iterations)

    @property
    def step(self) -> int | None:
        """The step that the host is in. Any thread may ask."""
        position = self.loop.position[0]
        return None if position < 0 else self.instructions[position].step

    def ops_at_fault(self) -> list[str]:
        """The op that the calling thread is in. For a library's thread, all that are running."""
        thread, running = threading.current_thread(), self.backend.running()
        if thread in running:
            return [running[thread]]
        position = self.loop.position[0]
        current = self.instructions[position] if position >= 0 else None
        on_host = [f"{current.name} ({current.op.source})"] if current and current.op else []
        return on_host if thread is threading.main_thread() else [*running.values(), *on_host]

    @property
    def called_back(self) -> tuple[str, ...]:
        """The ops that the native executor has to leave to Python."""
        pairs = zip(self.instructions, self.calls, strict=True)
        names = (
            each.name for each, call in pairs if each.op and self.backend.executor.calls_back(call)
        )
        return tuple(dict.fromkeys(names))

    def between(
        self, extra: Callable[[Instruction], tuple[Sequence[Call], Sequence[Call]]]
    ) -> "Bound":
        """The same, with further calls before and after each instruction's own."""
        instructions: list[Instruction] = []
        calls: list[Call] = []
        for instruction, call in zip(self.instructions, self.calls, strict=True):
            before, after = extra(instruction)
            calls += [*before, call, *after]
            instructions += [instruction] * (len(before) + 1 + len(after))
        return replace(self, instructions=tuple(instructions), calls=tuple(calls))


class Binder:
    """One rank's memory, requests and streams for a program. It makes no collective call."""

    def __init__(self, plan: Plan, backend: Backend, comm: mpi.Comm) -> None:
        self.plan = plan
        self.backend = backend
        self.memory = Memory(plan, backend)
        self.statuses = Statuses(plan.statements)
        self._cuda_names = names_by_source(plan.draft)
        self.transfers = Transfers(plan, self.memory, comm, backend.executor)

    def bind(self, schedule: Schedule) -> Bound:
        """Check, allocate and compile. The calls leave all streams and requests drained."""
        if problems := violations(self.plan.structure, schedule):
            raise ProgramError(f"The schedule is not safe: {' '.join(problems[:3])}")
        check_statements(self.plan.draft, dict(schedule.choices))
        statements, decisions = self.plan.active(schedule.choices), schedule.decisions
        self.backend.prioritise(self.plan.structure.urgent_streams(schedule))
        bound: dict[Instruction, Call] = {}
        for instruction in lower(self.plan.structure, schedule):
            if instruction.kind == "synchronize":
                bound[instruction] = self.backend.synchronize(schedule.stream_count)
            elif instruction.op is None:
                bound[instruction] = self._sync(instruction)
            elif call := self.bind_op(instruction, statements[instruction.name], decisions):
                bound[instruction] = call
        # Set-up ran on other streams, which the schedule's own do not wait for.
        self.backend.drain()
        carried = tuple(self.plan.carried(schedule.choices))
        return Bound(schedule, tuple(bound), tuple(bound.values()), carried, self.backend)

    def bind_op(
        self, instruction: Instruction, statement: Statement, decisions: Mapping[str, Value]
    ) -> Call | None:
        """None if the op has nothing to do on this rank."""
        try:
            call = self._op(instruction, statement, decisions)
            return call and self.backend.executor.prepare(call)
        except Exception as error:
            cause = str(error) if isinstance(error, DseError) else users_traceback(error)
            raise ProgramError(f"{statement} cannot be bound. {cause.strip()}") from error

    def close(self) -> None:
        self.transfers.close()
        self.memory.close()

    def _sync(self, instruction: Instruction) -> Call:
        kind, _, _, stream, event = instruction
        if kind == "record":
            return self.backend.record(event, stream)
        if kind == "poll":
            return self.backend.poll(event, self.transfers.progress())
        if kind == "drain":
            return self.backend.idle(stream)
        return self.backend.wait(event, stream if kind == "stream_wait" else None)

    def _op(
        self, instruction: Instruction, statement: Statement, decisions: Mapping[str, Value]
    ) -> Call | None:
        action, stream = statement.action, instruction.stream
        if isinstance(action, Launch | HostCall):
            arguments = mapped(resolved(action.arguments, decisions), self._in_memory)
        if isinstance(action, Launch):
            kernel = action.kernels.get(None) or action.kernels[decisions[action.choice]]
            work = Work(kernel, arguments, (), (), str(statement), self.statuses.of(statement))
            return self.backend.launch(sized(work, action, decisions, self._cuda_names), stream)
        if isinstance(action, HostCall):
            if isinstance(action.function, CCall):
                return bind_c(action.function, arguments, self.backend.executor)
            return bind_function(action.function, arguments)
        if isinstance(action, Copy) and not statement.op.on_stream:
            return self._take_value(action)
        if isinstance(action, Copy):
            return self._copy(action, stream)
        start, complete = self.transfers.calls(statement, instruction.kind == "blocking")
        return complete if instruction.kind == "complete" else start

    def _copy(self, copy: Copy, stream: int) -> Call | None:
        source, target = flat(self.memory, copy.source), flat(self.memory, copy.target)
        if copy.is_plain:
            return self.backend.copy(source, target, stream) if copy.nbytes else None
        blocks = blocks_of(copy.source, copy.target, copy.runs)
        calls = [self.backend.copy_block(source, target, block, stream) for block in blocks]
        return self.backend.executor.in_turn(calls)

    def _in_memory(self, argument: Any) -> Any:
        if isinstance(argument, ByValue):
            return Cell(self.memory.array(argument.buffer).reshape(()))
        return self.memory.array(argument) if isinstance(argument, Buffer) else argument

    def _take_value(self, copy: Copy) -> Call:
        from dse.execute.native.calls import memmove

        return memmove(self.memory.array(copy.source), self.memory.array(copy.target))
