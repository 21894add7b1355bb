"""Check and time schedules on real ranks. Every public method is collective."""

import gc
import math
import random
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from dse import mpi
from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.execute.binding import Binder, Bound
from dse.measure.checking.checker import TrialFailedError as TrialFailedError
from dse.measure.checking.references import References
from dse.measure.estimate import SHORT_SECONDS, batch_size, enough, estimate
from dse.measure.heartbeat import Heartbeat, StopRequestedError

_RACE_SECONDS, _MIN_ROUNDS, _MAX_ROUNDS = 2.0, 8, 100


class LiveBench:
    def __init__(
        self, binder: Binder, comm: mpi.Comm, written: Schedule, heartbeat: Heartbeat
    ) -> None:
        self.binder = binder
        self.comm = comm
        self.heartbeat = heartbeat
        self.references = References(binder, comm, written, heartbeat)
        self.checker = self.references.checker(written)
        self._reference: Bound | None = None

    def measure(self, schedule: Schedule, reference: Schedule | None = None) -> Trial:
        """Check the answer, time the schedule, and check the answer again.

        Samples of a `reference` take turns with the schedule's, to show the machine's own speed.
        """
        try:
            bound = self.bind(schedule)
            if problem := self.check(bound):
                return Trial(schedule, "wrong", message=problem)
            rivals = [bound] if reference is None else [self._bound_reference(reference), bound]
            *beside, samples = self._in_turns(rivals)
        except TrialFailedError as error:
            return Trial(schedule, "failed", message=str(error))
        checker = self.references.checker(schedule)
        if problem := checker.after_timing(bound):
            return Trial(schedule, "wrong", message=f"After repeated runs, {problem}")
        seconds, error_of_own = estimate(samples)
        caveat = checker.caveat(bound)
        trial = Trial(
            schedule, "ok", seconds, samples, error_of_own, caveat, called_back=bound.called_back
        )
        if not beside:
            return trial
        pace, error_of_pace = estimate(beside[0])
        spread = math.hypot(error_of_own, error_of_pace * seconds / pace)
        return replace(trial, error=spread, beside=pace)

    def bind(self, schedule: Schedule) -> Bound:
        return self.checker.bind(schedule)

    def check(self, bound: Bound) -> str:
        """Run on poisoned memory. Returns what is wrong with the answer, if anything."""
        return self.references.check(bound)

    def samples(self, bound: Bound) -> tuple[float, ...]:
        """Seconds per iteration on the slowest rank, until their estimate is tight."""
        return self._in_turns([bound])[0]

    def race(self, schedules: Sequence[Schedule]) -> list[tuple[float, ...]]:
        """Time schedules in turns, so that they all meet the same noise. One sample a round."""
        entrants = [self.bind(schedule) for schedule in schedules]
        batches = [self._warm_up(bound) for bound in entrants]
        samples: list[list[float]] = [[] for _ in entrants]
        rng, spent = random.Random(0), 0.0
        while len(samples[0]) < (_MAX_ROUNDS if spent < _RACE_SECONDS else _MIN_ROUNDS):
            for index in rng.sample(range(len(entrants)), len(entrants)):
                self.binder.memory.restore()
                seconds, cost = self.sample(entrants[index], batches[index])
                samples[index].append(seconds)
                spent += cost
        return [tuple(series) for series in samples]

    def sample(self, bound: Bound, batch: int) -> tuple[float, float]:
        """Seconds per iteration on the slowest rank, and what the sample cost in all."""
        self.heartbeat.between_samples()
        self.heartbeat.beat("waiting for the other ranks", bound)
        began = perf_counter()
        if bound.carried:
            self.binder.memory.restore(bound.carried)
        restoring = perf_counter() - began
        self.binder.statuses.take_failure()
        collecting = gc.isenabled()
        gc.disable()
        try:
            self.comm.Barrier()
            start = perf_counter()
            seconds = bound.run(batch)
        finally:
            if collecting:
                gc.enable()
        self.binder.backend.drain()
        # The wait in the barrier is left out, since rank 0 may have been searching.
        cost = restoring + perf_counter() - start
        failure = self.binder.statuses.take_failure()
        local = np.array([seconds, cost, bool(self.heartbeat.stop_reason()), bool(failure)], float)
        slowest = np.empty(4)
        self.comm.Allreduce(local, slowest, mpi.api().MAX)
        if slowest[2]:
            raise StopRequestedError(
                next(filter(None, self.comm.allgather(self.heartbeat.stop_reason())))
            )
        if slowest[3]:
            self.checker.fail_together(failure)
        self.heartbeat.longest_sample = max(self.heartbeat.longest_sample, slowest[1])
        iterations = batch * self.binder.plan.structure.iterations(bound.schedule.choices)
        return float(slowest[0]) / iterations, float(slowest[1])

    def _in_turns(self, rivals: Sequence[Bound]) -> list[tuple[float, ...]]:
        """The last of them decides when there are enough samples, and leaves its answer."""
        batches = [self._warm_up(bound) for bound in rivals]
        mixed = len({bound.schedule.choices for bound in rivals}) > 1
        samples: list[list[float]] = [[] for _ in rivals]
        spent = 0.0
        while not enough(samples[-1], spent):
            for bound, batch, series in zip(rivals, batches, samples, strict=True):
                if mixed:
                    self.binder.memory.restore()
                seconds, cost = self.sample(bound, batch)
                series.append(seconds)
                spent += cost
        return [tuple(series) for series in samples]

    def _bound_reference(self, schedule: Schedule) -> Bound:
        if self._reference is None or self._reference.schedule != schedule:
            self._reference = self.bind(schedule)
        return self._reference

    def _warm_up(self, bound: Bound) -> int:
        self.binder.memory.restore()
        seconds, _ = self.sample(bound, 1)
        if any(self.comm.allgather(bool(bound.carried))) or seconds > SHORT_SECONDS:
            return 1
        # A cold run is slow, and would give too small a batch.
        for _ in range(2):
            seconds = min(seconds, self.sample(bound, batch_size(seconds))[0])
        return batch_size(seconds)
