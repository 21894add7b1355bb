"""Pick the schedule whose answer another is held to. Every public method is collective."""

from contextlib import suppress
from functools import cache, lru_cache, partial

from dse import mpi
from dse.core.schedule import MAX_STREAMS, Assignment, Schedule
from dse.execute.binding import Binder, Bound
from dse.measure.checking.checker import Checker, TrialFailedError
from dse.measure.heartbeat import Heartbeat
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

_PEERS_KEPT = 4  # Each holds a copy of the results.


class References:
    def __init__(
        self, binder: Binder, comm: mpi.Comm, written: Schedule, heartbeat: Heartbeat
    ) -> None:
        self._structure, self._written = binder.plan.structure, written
        self._new = partial(Checker, binder, comm, heartbeat=heartbeat)
        self._repeated = cache(lambda repeats: self._new(written, repeats=repeats))
        self._peers = lru_cache(_PEERS_KEPT)(self._peer)

    def checker(self, schedule: Schedule) -> Checker:
        """Against the program as written, run for as many iterations."""
        count = self._structure.iterations
        repeats, rest = divmod(count(schedule.choices), count(self._written.choices))
        return self._repeated(1 if rest else repeats)

    def check(self, bound: Bound) -> str:
        """A buffer that only an alternative has is compared with what its first kernels give."""
        schedule, checker = bound.schedule, self.checker(bound.schedule)
        problem = checker.before_timing(bound)
        if problem or not checker.checks.lack_a_match(schedule.choices):
            return problem
        rivals = {each.name for each in self._structure.decisions if each.op}
        alternatives = tuple(each for each in schedule.choices if each[0] not in rivals)
        if schedule.decisions == self._structure.complete(dict(alternatives)):
            return ""
        peer = self._peers(alternatives)
        return peer.before_timing(bound) if peer else ""

    def _peer(self, alternatives: Assignment) -> Checker | None:
        with suppress(TrialFailedError):
            if self._structure.allows(self._structure.complete(dict(alternatives))):
                first = arrange(GeneratedSpace(self._structure, MAX_STREAMS), dict(alternatives))
                peer = self._new(first, repeats=1)
                bound = peer.bind(first)
                if not (self.check(bound) or peer.before_timing(bound)):
                    return peer
        return None
