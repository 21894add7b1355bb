"""Whether a schedule is right. Every public method is collective.

Before the first schedule of any set of decisions runs, its ops are examined one at a time, where
nothing depends on luck: their answers and what they change (`wrong_ops.py`), and what they take
from each other (`missing_edges.py`). After that, each schedule's own answer is compared.
"""

from collections.abc import Mapping
from functools import lru_cache

from dse.core.schedule import Assignment, Schedule, Value
from dse.core.structure import POLLING, holds
from dse.core.trial import Cause
from dse.execute.binding import Bound
from dse.measure.checking.answer_key import AnswerKey
from dse.measure.checking.compared import checks_of
from dse.measure.checking.missing_edges import MissingEdges
from dse.measure.checking.serial import Serial
from dse.measure.checking.wrong_ops import wrong_in_series
from dse.measure.ranks import Ranks, TrialFailedError
from dse.program.statements import written_by

_KEYS_KEPT = 4  # Each holds a copy of what ops write.
_CONFIRMATIONS = 2


class Checker:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._memory, self._structure = ranks, ranks.memory, ranks.structure
        self._written = self._decisions({})
        self._verdicts: dict[Assignment, str] = {}
        self._failed: set[Assignment] = set()  # These cannot even run.
        self._fickle: set[Assignment] = set()  # Wrong in some runs only, as by a kernel's own race.
        self._key = lru_cache(_KEYS_KEPT)(self._new_key)
        self.needs_the_written = self._needs_a_key(self._written)

    def before_timing(self, bound: Bound) -> str:
        """Run on poisoned memory. Returns what is wrong, if anything."""
        ranks, made = self._ranks, self._decisions(bound.schedule.decisions)
        if problem := self._verdict(made):
            if made in self._failed:
                raise TrialFailedError(problem)
            return problem
        self._nearest_key(made)  # Taking it anew runs ops.
        ranks.heartbeat.beat("waiting for the other ranks", bound)
        self._memory.poison()
        ranks.comm.Barrier()
        ranks.binder.statuses.take_failure()  # What other runs left is not this one's fault.
        bound.run()
        ranks.backend.drain()
        ranks.fail_together(ranks.binder.statuses.take_failure())
        return self.after_timing(bound)

    def after_timing(self, bound: Bound) -> str:
        """A race between one iteration and the next shows only now."""
        self._ranks.heartbeat.beat("checking the answer")
        spoilt = self._memory.repair()
        words = f"an op changed '{spoilt[0].name}', which ops only read" if spoilt else ""
        if problem := self._ranks.first(words):
            return problem
        made = self._decisions(bound.schedule.decisions)
        key = self._nearest_key(made)
        checks = (c for c in key.checks(self._choices(made), key.first) if not c.overwriter)
        return key.judge(key.first, [each for each in map(key.first.fetch, checks) if each])

    def cause(self, schedule: Schedule) -> Cause:
        """Of a wrong answer. It is known if the ops are always wrong, even one at a time."""
        made = self._decisions(schedule.decisions)
        return "decisions" if self._verdicts.get(made) and made not in self._fickle else "unknown"

    def wrong_in_any_order(self, schedule: Schedule) -> str:
        """What is wrong with its ops even one at a time, where nothing depends on luck."""
        return self._verdict(self._decisions(schedule.decisions))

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

    def _verdict(self, made: Assignment) -> str:
        """What is wrong with these decisions in any schedule."""
        if made not in self._verdicts:
            try:
                self._verdicts[made] = self._examine(made)
            except TrialFailedError as error:
                self._verdicts[made] = str(error)
                self._failed.add(made)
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
            stated = (e for e in self._ranks.plan.draft.expectations if e.reference is not None)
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
        key = AnswerKey(self._ranks, made, repeats)
        if self._verdicts.get(made) == "":
            key.take()
        return key

    def _needs_a_key(self, made: Assignment) -> bool:
        """Whether the user's references are not enough to judge others by."""
        plan, choices = self._ranks.plan, self._choices(made)
        unreferenced = any(each.reference is None for each in checks_of(plan, choices, choices))
        by_rivals = written_by(each for each in plan.statements if each.has_rivals)
        return self._ranks.any(unreferenced or any(each.initial is not None for each in by_rivals))

    def _examine(self, made: Assignment) -> str:
        standard, repeats = self._standard(made)
        if made != standard and self._verdict(standard) and self._needs_a_key(standard):
            raise TrialFailedError(
                f"There is no right answer to compare it with. {self._verdict(standard)}"
            )
        key = self._nearest_key(made)
        is_key = made == self._first_kernels(made)
        serial = key.serial if is_key else Serial(self._ranks, made)
        missing_edges = MissingEdges(serial, key)
        other = key if made == standard else self._key(standard, repeats)
        if other is not key and (problem := self._in_series(made, serial, other)):
            return problem
        if is_key:
            key.take()
        return self._in_series(made, serial, key) or missing_edges.find()

    def _in_series(self, made: Assignment, serial: Serial, key: AnswerKey) -> str:
        problem = wrong_in_series(serial, key)
        if problem and not all(wrong_in_series(serial, key) for _ in range(_CONFIRMATIONS)):
            self._fickle.add(made)
        return problem
