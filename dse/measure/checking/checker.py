"""Whether a schedule is right. Every public method is collective.

Before the first schedule of any set of decisions runs, its ops are examined one at a time, where
nothing depends on luck: their answers and what they change (`in_series.py`), and what they take
from each other (`dependencies.py`). After that, each schedule's own answer is compared.
"""

from collections.abc import Mapping
from functools import lru_cache

from dse import mpi
from dse.core.schedule import Assignment, Schedule, Value
from dse.core.structure import POLLING, holds
from dse.core.trial import Cause
from dse.errors import DseError
from dse.execute.binding import Binder, Bound
from dse.measure.checking.checks import Checks
from dse.measure.checking.dependencies import Dependencies
from dse.measure.checking.in_series import wrong_in_series
from dse.measure.checking.key import AnswerKey
from dse.measure.checking.serial import Ranks, Serial, TrialFailedError
from dse.measure.heartbeat import Heartbeat
from dse.program.statements import written_by

_KEYS_KEPT = 4  # Each holds a copy of what ops write.
_CONFIRMATIONS = 2


class Checker:
    def __init__(self, binder: Binder, comm: mpi.Comm, heartbeat: Heartbeat) -> None:
        self.ranks = Ranks(binder, comm, heartbeat)
        self._binder, self._memory, self._structure = binder, binder.memory, binder.plan.structure
        self._written = self._decisions({})
        self._verdicts: dict[Assignment, str | TrialFailedError] = {}
        self._fickle: set[Assignment] = set()  # Wrong in some runs only, as by a kernel's own race.
        self._key = lru_cache(_KEYS_KEPT)(self._new_key)
        self.needs_the_written = self._needs_a_key(self._written)

    def bind(self, schedule: Schedule) -> Bound:
        self.ranks.heartbeat.beat("binding or compiling the schedule")
        problem = ""
        try:
            bound = self._binder.bind(schedule)
        except DseError as error:
            problem = str(error)
        self.ranks.fail_together(problem)
        return bound

    def before_timing(self, bound: Bound) -> str:
        """Run on poisoned memory. Returns what is wrong, if anything."""
        made = self._decisions(bound.schedule.decisions)
        if problem := self._examined(made):
            return problem
        self._nearest_key(made)  # Taking it anew runs ops.
        self.ranks.heartbeat.beat("waiting for the other ranks", bound)
        self._memory.poison()
        self.ranks.comm.Barrier()
        self._binder.statuses.take_failure()  # What other runs left is not this one's fault.
        bound.run()
        self._binder.backend.drain()
        self.ranks.fail_together(self._binder.statuses.take_failure())
        return self.after_timing(bound)

    def after_timing(self, bound: Bound) -> str:
        """A race between one iteration and the next shows only now."""
        self.ranks.heartbeat.beat("checking the answer")
        changed = [
            f"an op changed '{each.name}', which ops only read" for each in self._memory.repair()
        ]
        if problem := self.ranks.first(next(iter(changed), "")):
            return problem
        made = self._decisions(bound.schedule.decisions)
        key = self._nearest_key(made)
        checks = (each for each in key.checks.of(self._choices(made)) if not each.overwriter)
        return key.judge(key.first, list(key.first.unfamiliar(checks)))

    def cause(self, schedule: Schedule) -> Cause:
        """Of a wrong answer. It is known if the ops are always wrong, even one at a time."""
        made = self._decisions(schedule.decisions)
        return "decisions" if self._verdicts.get(made) and made not in self._fickle else "unknown"

    def caveat(self, schedule: Schedule) -> str:
        return self._nearest_key(self._decisions(schedule.decisions)).blanks

    def _decisions(self, wanted: Mapping[str, Value]) -> Assignment:
        """As wanted, or else as written; less those that change no data."""
        structure = self._structure
        made = structure.complete(dict(structure.unsynced(structure.complete(wanted))))
        idle = {POLLING, *(op.priority for op in structure.ops)}
        return tuple((name, value) for name, value in made.items() if name not in idle)

    def _choices(self, made: Assignment) -> Assignment:
        return tuple(self._structure.split(dict(made))[0].items())

    def _examined(self, made: Assignment) -> str:
        """What is wrong with these decisions in any schedule. Raises if they cannot run."""
        verdict = self._verdict(made)
        if isinstance(verdict, TrialFailedError):
            raise verdict
        return verdict

    def _verdict(self, made: Assignment) -> str | TrialFailedError:
        if made not in self._verdicts:
            try:
                self._verdicts[made] = self._examine(made)
            except TrialFailedError as error:
                self._verdicts[made] = TrialFailedError(str(error))  # Without its frames' memory.
            self._memory.repair()
            if self._verdicts[made] and made == self._first_kernels(made):
                self._key.cache_clear()  # Its own was taken on trust.
        return self._verdicts[made]

    def _standard(self, made: Assignment) -> tuple[Assignment, int]:
        """The decisions that these must agree with, and how often those run to get as far.

        An unrolled schedule with a reference of its own need not match the one as written.
        """
        count, standard = self._structure.iterations, self._written
        if count(made) != count(standard):
            stated = (e for e in self._binder.plan.draft.expectations if e.reference is not None)
            own = [pair for each in stated if holds(each.when, dict(made)) for pair in each.when]
            standard = self._decisions(dict(own))
        repeats, rest = divmod(count(made), count(standard))
        return standard, 1 if rest else repeats

    def _first_kernels(self, made: Assignment) -> Assignment:
        """The same alternatives, with their first kernels and default parameters."""
        rivals = {each.name for each in self._structure.decisions if each.op}
        return self._decisions({n: v for n, v in self._choices(made) if n not in rivals})

    def _nearest_key(self, made: Assignment) -> AnswerKey:
        """One with the same ops, and so with every buffer, unless that is invalid or wrong."""
        first = self._first_kernels(made)
        if first == made or (self._structure.allows(dict(first)) and not self._verdict(first)):
            return self._key(first, 1)
        return self._key(*self._standard(made))

    def _new_key(self, made: Assignment, repeats: int) -> AnswerKey:
        key = AnswerKey(self.ranks, dict(made), repeats)
        if self._verdicts.get(made) == "":
            key.take()
        return key

    def _needs_a_key(self, made: Assignment) -> bool:
        """Whether the user's references are not enough to judge others by."""
        plan, choices = self._binder.plan, self._choices(made)
        unreferenced = any(each.reference is None for each in Checks(plan, choices).of(choices))
        by_rivals = written_by(each for each in plan.statements if each.has_rivals)
        return self.ranks.any(unreferenced or any(each.initial is not None for each in by_rivals))

    def _examine(self, made: Assignment) -> str:
        standard, repeats = self._standard(made)
        if made != standard and self._verdict(standard) and self._needs_a_key(standard):
            raise TrialFailedError(
                f"There is no right answer to compare it with. {self._verdict(standard)}"
            )
        key = self._nearest_key(made)
        is_key = made == self._first_kernels(made)
        serial = key.serial if is_key else Serial(self.ranks, dict(made))
        dependencies = Dependencies(serial, key)
        other = key if made == standard else self._key(standard, repeats)
        if other is not key and (problem := self._in_series(made, serial, other)):
            return problem
        if is_key:
            key.take()
        return self._in_series(made, serial, key) or dependencies.missing()

    def _in_series(self, made: Assignment, serial: Serial, key: AnswerKey) -> str:
        problem = wrong_in_series(serial, key)
        if problem and not all(wrong_in_series(serial, key) for _ in range(_CONFIRMATIONS)):
            self._fickle.add(made)
        return problem
