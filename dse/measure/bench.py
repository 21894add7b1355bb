"""Check and time schedules on real ranks. Every public method is collective."""

import gc
import math
import random
import secrets
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from dse import mpi
from dse.core.schedule import Schedule
from dse.core.statistic import estimate
from dse.core.trial import Trial
from dse.execute.binding import Binder, Bound
from dse.measure.checking.checker import Checker
from dse.measure.heartbeat import Heartbeat, StopRequestedError
from dse.measure.ranks import Ranks, TrialFailedError
from dse.measure.sampling import MOST_STEPS, SHORT_SECONDS, batch_size, enough, fair_iterations
from dse.program.buffers import to_numpy

_RACE_SECONDS, _MIN_ROUNDS, _MAX_ROUNDS = 2.0, 8, 100
_TRIAL_RUN_SECONDS = 2.0  # For finding how many steps of a solver may follow each other.


class Batch(NamedTuple):
    """How often a schedule runs in one sample."""

    runs: int
    lead_in: int = 0  # Before the timer starts.


class LiveBench(Ranks):
    def __init__(self, binder: Binder, comm: mpi.Comm, heartbeat: Heartbeat) -> None:
        super().__init__(binder, comm, heartbeat)
        self.checker = Checker(self)
        self._reference: Bound | None = None
        self._sound_steps: int | None = None

    def measure(self, schedule: Schedule, reference: Schedule | None = None) -> Trial:
        """Check the answer, time the schedule, and check the answer again.

        Samples of a `reference` take turns with the schedule's, to show the machine's own speed.
        """
        try:
            bound = self.bind(schedule)
            if problem := self.check(bound):
                return Trial(schedule, "wrong", message=problem, cause=self.checker.cause(schedule))
            rivals = [bound] if reference is None else [self._bound_reference(reference), bound]
            *beside, samples = self._in_turns(rivals)
            if self._carries(bound):
                self.sample(bound, 1)  # The right answer is that of a first step.
        except TrialFailedError as error:
            return Trial(schedule, "failed", message=str(error))
        if problem := self.checker.after_timing(bound):
            message = f"After repeated runs, {problem}"
            return Trial(schedule, "wrong", message=message, cause="unknown")
        seconds, error_of_own = estimate(samples)
        caveat = self.checker.caveat(schedule)
        trial = Trial(
            schedule, "ok", seconds, samples, error_of_own, caveat, called_back=bound.called_back
        )
        if not beside:
            return trial
        pace, error_of_pace = estimate(beside[0])
        spread = math.hypot(error_of_own, error_of_pace * seconds / pace)
        return replace(trial, error=spread, beside=pace)

    def check(self, bound: Bound) -> str:
        """Run on poisoned memory. Returns what is wrong with the answer, if anything."""
        return self.checker.before_timing(bound)

    def samples(self, bound: Bound) -> tuple[float, ...]:
        """Seconds per iteration on the slowest rank, until their estimate is tight."""
        return self._in_turns([bound])[0]

    def race(self, schedules: Sequence[Schedule]) -> list[tuple[float, ...]]:
        """Time schedules in turns, so that they all meet the same noise. One sample a round."""
        entrants = [self.bind(schedule) for schedule in schedules]
        batches = self._batches(entrants)
        samples: list[list[float]] = [[] for _ in entrants]
        # A fixed order would fall in step with the system's time slices, in every heat alike.
        rng, spent = random.Random(self.comm.bcast(secrets.randbits(64))), 0.0
        while len(samples[0]) < (_MAX_ROUNDS if spent < _RACE_SECONDS else _MIN_ROUNDS):
            for index in rng.sample(range(len(entrants)), len(entrants)):
                self.memory.restore()
                seconds, cost = self.sample(entrants[index], *batches[index])
                samples[index].append(seconds)
                spent += cost
        return [tuple(series) for series in samples]

    def runs_in_a_row(self, bound: Bound, wanted: int) -> int:
        """So many, or as many as may follow one restore of its inputs."""
        if not self._carries(bound):
            return wanted
        sound = (1 + self._steps_that_are_sound(bound)) // self._unrolled(bound)
        return max(1, min(wanted, sound))

    def sample(self, bound: Bound, runs: int, lead_in: int = 0) -> tuple[float, float]:
        """Seconds per iteration on the slowest rank, and what the sample cost in all."""
        self.heartbeat.between_samples()
        self.heartbeat.beat("waiting for the other ranks", bound)
        began = perf_counter()
        if bound.carried:
            self.memory.restore(bound.carried)
        restoring = perf_counter() - began
        self.binder.statuses.take_failure()
        collecting = gc.isenabled()
        gc.disable()
        try:
            self.comm.Barrier()
            start = perf_counter()
            if lead_in:
                bound.run(lead_in)
            seconds = bound.run(runs)
        finally:
            if collecting:
                gc.enable()
        self.backend.drain()
        # The wait in the barrier is left out, since rank 0 may have been searching.
        cost = restoring + perf_counter() - start
        failure = self.binder.statuses.take_failure()
        mine = np.array([seconds, cost, bool(self.heartbeat.stop_reason()), bool(failure)], float)
        highest = np.empty_like(mine)
        self.comm.Allreduce(mine, highest, mpi.api().MAX)
        seconds, cost, must_stop, has_failed = highest.tolist()
        if must_stop:
            reasons = self.comm.allgather(self.heartbeat.stop_reason())
            raise StopRequestedError(next(filter(None, reasons)))
        if has_failed:
            self.fail_together(failure)
        self.heartbeat.longest_sample = max(self.heartbeat.longest_sample, cost)
        return seconds / (runs * self._unrolled(bound)), cost

    def _in_turns(self, rivals: Sequence[Bound]) -> list[tuple[float, ...]]:
        """The last of them decides when there are enough samples, and leaves its answer."""
        batches = self._batches(rivals)
        mixed = len({bound.schedule.choices for bound in rivals}) > 1
        samples: list[list[float]] = [[] for _ in rivals]
        spent = 0.0
        while not enough(samples[-1], spent):
            for bound, batch, series in zip(rivals, batches, samples, strict=True):
                if mixed:
                    self.memory.restore()
                seconds, cost = self.sample(bound, *batch)
                series.append(seconds)
                spent += cost
        return [tuple(series) for series in samples]

    def _bound_reference(self, schedule: Schedule) -> Bound:
        if self._reference is None or self._reference.schedule != schedule:
            self._reference = self.bind(schedule)
        return self._reference

    def _batches(self, rivals: Sequence[Bound]) -> list[Batch]:
        solver = next(filter(self._carries, rivals), None)
        steps = None if solver is None else self._steps_that_are_sound(solver)
        seconds = [self._warm_up(bound, repeatable=steps is None) for bound in rivals]
        batches = []
        for bound, count in zip(rivals, fair_iterations(seconds, steps), strict=True):
            unrolled = self._unrolled(bound)
            runs = max(1, count // unrolled)
            # A solver's first step meets the barrier's skew, and the caches that a restore left.
            settles = steps is not None and count > 1 and (runs + 1) * unrolled <= steps + 1
            batches.append(Batch(runs, lead_in=int(settles)))
        return batches

    def _warm_up(self, bound: Bound, repeatable: bool) -> float:
        """The least seconds per iteration of a few samples, since a cold run is slow."""
        self.memory.restore()
        seconds, _ = self.sample(bound, 1)
        if seconds > SHORT_SECONDS:
            return seconds
        for _ in range(2):
            runs = batch_size(seconds * self._unrolled(bound)) if repeatable else 1
            seconds = min(seconds, self.sample(bound, runs)[0])
        return seconds

    def _steps_that_are_sound(self, solver: Bound) -> int:
        """How many steps may follow a solver's first, before one fails or loses its numbers.

        All schedules compute the same steps, so it is tried once.
        """
        if self._sound_steps is None:
            self.memory.restore()
            seconds, _ = self.sample(solver, 1)
            unrolled, lost = self._unrolled(solver), self._count_not_finite(solver)
            done = unrolled
            while done <= MOST_STEPS and done * seconds < _TRIAL_RUN_SECONDS:
                self.heartbeat.beat("trying further steps", solver)
                problem = self.step_through(solver, enumerate(solver.calls))
                if self.any(problem or self._count_not_finite(solver) > lost):
                    break
                done += unrolled
            self._sound_steps = done - 1
        return self._sound_steps

    def _count_not_finite(self, solver: Bound) -> int:
        reals = (self.memory.array(b) for b in solver.carried if b.dtype.kind in "fc")
        return sum(int(np.count_nonzero(~np.isfinite(to_numpy(each)))) for each in reals)

    def _carries(self, bound: Bound) -> bool:
        """Whether it is a solver's step: on some rank, it changes an input that it first reads."""
        return self.any(bound.carried)

    def _unrolled(self, bound: Bound) -> int:
        return self.structure.iterations(bound.schedule.choices)
