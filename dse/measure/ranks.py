"""What the ranks of a bench do together, so that none is left waiting. All is collective."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dse import mpi
from dse.core.schedule import Schedule
from dse.errors import DseError, ProgramError
from dse.execute.binding import Binder, Bound
from dse.measure.heartbeat import Heartbeat
from dse.program.kernels import Call
from dse.program.loader import users_traceback


class TrialFailedError(ProgramError):
    """Raised on all ranks together, so they can carry on with another schedule."""


class Ranks:
    def __init__(self, binder: Binder, comm: mpi.Comm, heartbeat: Heartbeat) -> None:
        self.binder, self.comm, self.heartbeat = binder, comm, heartbeat
        self.plan, self.structure = binder.plan, binder.plan.structure
        self.memory, self.backend = binder.memory, binder.backend

    def first(self, problem: str) -> str:
        """The lowest rank's, of those that have one."""
        problems = enumerate(self.comm.allgather(problem))
        return next((f"On rank {rank}: {text}" for rank, text in problems if text), "")

    def any(self, flag: object) -> bool:
        return any(self.comm.allgather(bool(flag)))

    def fail_together(self, problem: str) -> None:
        if first := self.first(problem):
            raise TrialFailedError(first)

    @contextmanager
    def binding(self) -> Iterator[None]:
        """If the body fails on one rank, it fails on all."""
        self.heartbeat.beat("binding or compiling the schedule")
        problem = ""
        try:
            yield
        except DseError as error:
            problem = str(error)
        self.fail_together(problem)

    def bind(self, schedule: Schedule) -> Bound:
        with self.binding():
            return self.binder.bind(schedule)

    def step_through(self, bound: Bound, calls: Iterable[tuple[int, Call]]) -> str:
        """Make the calls, each given with its instruction's index. Returns this rank's error.

        After an op has failed the rest still run, or the peers would hang.
        """
        errors, position = [], bound.loop.position
        self.binder.statuses.take_failure()  # What other runs left is not this one's fault.
        for position[0], call in calls:
            try:
                call()
            except Exception as error:
                if bound.instructions[position[0]].is_transfer:
                    raise
                errors.append(users_traceback(error).strip())
        position[0] = -1
        try:
            self.backend.drain()
        except Exception as error:
            errors.append(users_traceback(error).strip())
        self.backend.drain()  # Raises again if the device itself is lost.
        return self.binder.statuses.take_failure() or next(iter(errors), "")
