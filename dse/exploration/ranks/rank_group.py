"""The ranks that time one schedule together. Their leader decides, and the others follow."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from dse import mpi
from dse.core.schedule import Schedule
from dse.measure.bench import LiveBench
from dse.measure.heartbeat import StopRequestedError
from dse.measure.ranks import TrialFailedError
from dse.program.ranks.fingerprint import op_parts

_P = ParamSpec("_P")
_T = TypeVar("_T")


class RankGroup:
    def __init__(self, bench: LiveBench, number: int) -> None:
        self.bench = bench
        self.number = number
        self.leads = bench.comm.Get_rank() == 0

    def do(
        self, job: Callable[Concatenate[LiveBench, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> _T:
        """On the leader: have every rank of the group call `job` with its own bench."""
        mpi.idle_bcast(self.bench.comm, (job, args, kwargs))
        result: _T = self._run(job, args, kwargs)
        return result

    def follow(self) -> None:
        """On the other ranks: work until the leader calls `dismiss`."""
        while (order := mpi.idle_bcast(self.bench.comm, None)) is not None:
            # These two are raised on the leader too, which knows what comes next.
            with suppress(StopRequestedError, TrialFailedError):
                self._run(*order)

    def dismiss(self) -> None:
        mpi.idle_bcast(self.bench.comm, None)

    def _run(self, job: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        try:
            return job(self.bench, *args, **kwargs)
        finally:
            self.bench.heartbeat.rest()


def retime(bench: LiveBench, schedule: Schedule) -> tuple[float, ...]:
    """Samples of a schedule whose answer has been checked before."""
    return bench.samples(bench.bind(schedule))


def examine(bench: LiveBench, schedule: Schedule) -> str:
    return bench.checker.wrong_in_any_order(schedule)


def fingerprint(bench: LiveBench) -> dict[str, str]:
    return op_parts(bench.binder.plan, bench.comm)
