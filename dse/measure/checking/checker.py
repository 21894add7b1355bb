"""Run a schedule to see whether it is right. Every public method is collective."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from dse import mpi
from dse.core.schedule import Schedule, Value
from dse.errors import DseError, ProgramError
from dse.execute.binding import Binder, Bound
from dse.measure.checking.answers import Answers
from dse.measure.checking.checks import Check, Checks, only_read
from dse.measure.checking.closeness import Values, nudged
from dse.measure.heartbeat import Heartbeat
from dse.program.buffers import Buffer, whole
from dse.program.kernels import Call
from dse.program.loader import users_traceback
from dse.program.statements import Statement
from dse.space.instructions import Instruction

_NUDGES = 8


class TrialFailedError(ProgramError):
    """Raised on all ranks together, so they can carry on with another schedule."""


class Checker:
    """For schedules that are unrolled `repeats` times as far as the `written` one."""

    def __init__(
        self, binder: Binder, comm: mpi.Comm, written: Schedule, heartbeat: Heartbeat, repeats: int
    ) -> None:
        self._binder, self._comm, self._heartbeat = binder, comm, heartbeat
        self._memory, self._written, self._repeats = binder.memory, written, repeats
        self.checks = Checks(binder.plan, written.choices)
        self._answers = Answers(binder.memory, binder.backend)
        self._unfilled: dict[Buffer, int] | None = None  # In the program as written, once it ran.
        self._audited: set[tuple[object, tuple[Value | None, ...]]] = set()
        self._nudged: set[float] = set()
        self._written_spoils = False  # Whether the program as written changes what it reads.

    def bind(self, schedule: Schedule) -> Bound:
        self._heartbeat.beat("binding or compiling the schedule")
        problem = ""
        try:
            bound = self._binder.bind(schedule)
        except DseError as error:
            problem = str(error)
        self.fail_together(problem)
        return bound

    def before_timing(self, bound: Bound) -> str:
        """Run on poisoned memory. Returns what is wrong, if anything."""
        schedule = bound.schedule
        if self._unfilled is None and self.checks.need_the_written_answer(schedule.choices):
            self._take_written_answer()
        # An op is audited once in each form that the decisions give it.
        forms = {
            (op, tuple(map(schedule.decisions.get, op.parameters)))
            for op in self._binder.plan.structure.active_ops(schedule.choices)
        }
        try:
            self._first_run(bound)
            is_new = not forms <= self._audited
            skipped = self._first_of_ranks(self._skipped_scratch(schedule)) if is_new else ""
            wrong = self._wrong_answer(bound)
            problem = (wrong and wrong + self._repeat_note(schedule)) or skipped
            if is_new:
                self._memory.repair()
                problem = self._audit(bound, bool(problem)) or problem
        except TrialFailedError:
            self._memory.repair()
            raise
        if problem:
            return self._spoilt_input(bound) or problem + self._unrolling_note(schedule)
        self._audited |= forms
        return ""

    def after_timing(self, bound: Bound) -> str:
        """A race between one iteration and the next shows only now."""
        return self._spoilt_input(bound) or self._wrong_answer(bound)

    def caveat(self, bound: Bound) -> str:
        """What a schedule that passed could not be checked for."""
        choices = bound.schedule.choices
        checks, found = self.checks.of(choices), []
        if blanks := "; ".join(filter(None, map(self._answers.blanks.get, checks))):
            found.append(
                f"{blanks}, as in the reference, so they prove nothing. If no op should write "
                f"them, name only the part that matters in expect()."
            )
        found += [
            f"'{check.buffer.name}' holds its answer before any op runs, so a kernel that skips it "
            f"would pass. Give it other first values, or declare it as scratch."
            for check in filter(self._answers.unmoved.__contains__, checks)
            if whole(check.buffer) in self.checks.written_by_rivals(choices)
        ]
        return self._first_of_ranks(" ".join(found[:2]))

    def _repeat_note(self, schedule: Schedule) -> str:
        given = any(each.reference is not None for each in self.checks.of(schedule.choices))
        if given or schedule != self._written:
            return ""
        return (
            ". That is the program as written against its own earlier run, so something that dse "
            "does not restore changes: borrow() the arrays of your state, and list them in the ops "
            "that use them."
        )

    def _unrolling_note(self, schedule: Schedule) -> str:
        count = self._binder.plan.structure.iterations
        ours, theirs = count(schedule.choices), count(self._written.choices)
        if ours == theirs or not self.checks.need_the_written_answer(schedule.choices):
            return ""
        return (
            f" (after {ours} iterations, against {theirs * self._repeats} of the program as "
            f"written; if those should differ, give each count an expect() with a reference)"
        )

    def _take_written_answer(self) -> None:
        bound, checks = self.bind(self._written), self.checks.of(self._written.choices)
        both = any(self._comm.allgather(self._memory.has_whole_numbers))

        def take() -> dict[Buffer, int]:
            for zeroed in (False, True) if both else (False,):
                self._first_run(bound, zeroed)
                for ready in self._repeating(bound, checks):
                    self._answers.take_as_written(ready, zeroed)
                if not zeroed:
                    unfilled = self._count_unfilled(self._written)
                self._memory.repair()
            return unfilled

        unfilled = take()
        self._memory.poison()
        self._written_spoils = bool(self._first_of_ranks(self._one_at_a_time(bound)[0]))
        self._memory.repair()
        unfilled = take() if self._written_spoils else unfilled
        # An op may have nothing to do on some ranks.
        of_ranks = self._comm.allgather(self._answers.all_poison(checks))
        for name in (name for each in of_ranks for name in each):
            if all(each.get(name, True) for each in of_ranks):
                raise TrialFailedError(
                    f"The program as written leaves nothing but NaN or never-written cells in "
                    f"'{name}', so no schedule could be checked against it. Does an op skip it, or "
                    f"read it without saying so?"
                )
        self._unfilled = unfilled

    def _run_written(self, bound: Bound) -> str:
        """If one of its ops changes what it reads, that is undone, so that no rival is blamed."""
        if self._written_spoils:
            return self._one_at_a_time(bound, undo=True)[1]
        return self.step_through(bound)

    def _repeating(self, bound: Bound, checks: list[Check]) -> Iterator[list[Check]]:
        """Follow a run with its repeats, and give the checks whose answers are then in memory."""
        yield checks
        if self._repeats > 1:
            for _ in range(self._repeats - 1):
                self._run_written(bound)
            # An iteration's own buffer has the answer of the first run.
            yield [each for each in checks if not re.search(r"@\d", whole(each.buffer).name)]

    def _count_unfilled(self, schedule: Schedule) -> dict[Buffer, int]:
        return {
            buffer: self._answers.count_unfilled(buffer)
            for buffer in self.checks.to_be_filled(schedule.choices)
            if self._binder.plan.structure.decisions
        }

    def _first_run(self, bound: Bound, zeroed: bool = False) -> None:
        self._heartbeat.beat("waiting for the other ranks", bound)
        self._memory.poison(zeroed)
        self._comm.Barrier()
        self._binder.statuses.take_failure()  # What other runs left is not this one's fault.
        problem = ""
        if bound.schedule.decisions != self._written.decisions:
            problem = self.step_through(bound)
        elif self._written_spoils:
            problem = self._run_written(bound)
        else:
            bound.run()
            self._binder.backend.drain()
        self.fail_together(self._binder.statuses.take_failure() or problem)

    def step_through(
        self, bound: Bound, make: Callable[[Instruction, Call], object] = lambda _, call: call()
    ) -> str:
        # An op may refuse an untried combination. The rest still runs, or the peers would hang.
        errors, position = [], bound.loop.position
        for position[0], call in enumerate(bound.calls):
            instruction = bound.instructions[position[0]]
            try:
                make(instruction, call)
            except Exception as error:
                if instruction.is_transfer:
                    raise
                errors.append(users_traceback(error).strip())
        position[0] = -1
        try:
            self._binder.backend.drain()
        except Exception as error:
            errors.append(users_traceback(error).strip())
        self._binder.backend.drain()  # Raises again if the device itself is lost.
        return errors[0] if errors else ""

    def _one_at_a_time(self, bound: Bound, undo: bool = False) -> tuple[str, str]:
        """The first op that changed what it only reads, and the first error."""
        statements, drain = (
            self._binder.plan.active(bound.schedule.choices),
            self._binder.backend.drain,
        )
        in_flight: set[Statement] = set()
        found = []

        def watch(instruction: Instruction, call: Call) -> None:
            statement, kind = statements.get(instruction.name), instruction.kind
            if statement is None or kind not in ("launch", "host"):
                call()
                if statement is not None and kind in ("start", "complete"):
                    (in_flight.add if kind == "start" else in_flight.discard)(statement)
                return
            self._heartbeat.beat("checking the answer", bound)
            drain()
            pieces = [
                (*each, self._memory.checksum(each[1])) for each in only_read(statement, in_flight)
            ]
            with self._memory.kept(each[1] for each in pieces if undo):
                call()
                drain()
            for name, piece, before in pieces:
                if self._memory.checksum(piece) != before:
                    found.append(_changed([statement], name))

        self._comm.Barrier()
        error = self.step_through(bound, watch)
        return found[0] if found else "", error

    def _audit(self, bound: Bound, known_wrong: bool) -> str:
        """On the second poison, see that each op keeps what it reads and writes what it should."""
        self._memory.poison(zeroed=True)
        changed, error = self._one_at_a_time(bound)
        if (problem := self._first_of_ranks(changed)) or known_wrong:
            self._memory.repair()
            return problem
        self.fail_together(error)
        if any(self._comm.allgather(self._memory.has_whole_numbers)):
            return self._wrong_answer(bound)
        return ""

    def _skipped_scratch(self, schedule: Schedule) -> str:
        usual = self._unfilled or {}
        for buffer, count in self._count_unfilled(schedule).items():
            if count > usual.get(buffer, count):
                return (
                    f"{count:,} of the {buffer.size:,} cells of '{buffer.name}' are NaN or never "
                    f"written, against {usual[buffer]:,} in the program as written. If they do not "
                    f"matter, name the results with expect()."
                )
        return ""

    def _spoilt_input(self, bound: Bound) -> str:
        self._heartbeat.beat("checking the answer")
        problem = ""
        for buffer in self._memory.repair()[:1]:
            statements = self._binder.plan.active(bound.schedule.choices).values()
            readers = [each for each in statements if buffer in map(whole, each.reads)]
            problem = _changed(readers, buffer.name)
        return self._first_of_ranks(problem)

    def _wrong_answer(self, bound: Bound) -> str:
        self._heartbeat.beat("checking the answer")
        answers, checks = self._answers, self.checks.of(bound.schedule.choices)
        problem, doubtful, doubts = "", [], set()
        if checks and not any(map(answers.can_compare, checks)):
            problem = "none of its results exists in the program as written; name one with expect()"
        for result in answers.unfamiliar(checks):
            found, precisions = answers.mismatch(result)
            if precisions:
                doubtful.append(result)
                doubts |= precisions
            else:
                problem = problem or found
        while True:
            everyones = self._comm.allgather((problem, doubts))
            if any(text for text, _ in everyones) or not any(each for _, each in everyones):
                return _first(text for text, _ in everyones)
            asked = sorted(set().union(*(each for _, each in everyones)))
            for epsilon in asked:
                self._nudge(epsilon)
                for result in doubtful:
                    answers.learn_nothing(result, epsilon)
            doubts = set()
            for found, precisions in map(answers.mismatch, doubtful):
                doubts |= precisions - self._nudged  # A record's next field may have another.
                problem = problem or ("" if precisions - self._nudged else found)

    def _nudge(self, epsilon: float) -> None:
        """See, once, how far rounding moves each cell of the program as written."""
        if epsilon in self._nudged:
            return
        self._nudged.add(epsilon)
        bound, checks = self.bind(self._written), self.checks.of(self._written.choices)

        def snapshot() -> dict[str, Values]:
            parts = (self._answers.snapshot(c, epsilon) for c in self._repeating(bound, checks))
            return {name: values for part in parts for name, values in part.items()}

        self._first_run(bound)
        plain = snapshot()
        change = partial(nudged, epsilon=epsilon, rng=np.random.default_rng(self._comm.Get_rank()))

        def nudged_run() -> dict[str, Values]:
            self._heartbeat.beat("measuring the rounding error", bound)
            with self._memory.altered(change):
                self._comm.Barrier()
                refused = self._first_of_ranks(self._run_written(bound))
                return {} if refused else snapshot()

        self._answers.learn(plain, (nudged_run() for _ in range(_NUDGES)))

    def fail_together(self, problem: str) -> None:
        """Raise on every rank if any has a problem."""
        if first := self._first_of_ranks(problem):
            raise TrialFailedError(first)

    def _first_of_ranks(self, problem: str) -> str:
        return _first(self._comm.allgather(problem))


def _first(problems: Iterable[str]) -> str:
    return next((f"On rank {rank}: {text}" for rank, text in enumerate(problems) if text), "")


def _changed(suspects: list[Statement], name: str) -> str:
    who = " or ".join(map(str, suspects[:4])) + " or another op" * (len(suspects) > 4)
    return (
        f"{who or 'An op'} changed '{name}', which is declared as read. If that is meant, list it "
        f"under updates."
    )
