"""Which schedule is best, which tie with it, and whether a gain is real."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dse.core.drift import corrected_trials, play_off_times, searched_trials, timing_error
from dse.core.record import Record
from dse.core.statistic import estimate, ratio_error
from dse.core.trial import Trial

MOST_HEATS = 4  # How often a play-off is held while a gain is in doubt.
_CONFIDENCE = 0.9
_LEAST_GAIN = 0.005  # No edit is worth making for less.
_FEWEST_ROUNDS = 8  # Fewer say too little about their own scatter.
# Equal schedules can differ by this share in every round, by where their code and memory lie.
_PLACEMENT = 0.01
_CONTRADICTION = 3  # Standard errors between two figures for one ratio.
_WORTH_SETTLING = 0.03  # An unproven gain of this size is worth more rounds.
_LUCK = 4  # The errors of one timing by which luck alone may put the best ahead.
# Where the times look like noise, whatever their stated errors, a gain must be so many times their
# scatter. The best of a few hundred is about three ahead of the middle.
_CLEAR = 7


class Speedup(NamedTuple):
    """One trial's time over a faster one's. The interval is None where errors are unknown."""

    trial: int
    seconds: float
    value: float
    interval: tuple[float, float] | None
    rounds: int  # Paired rounds behind it; 0 if it comes from one timing of each.

    @property
    def tie(self) -> bool:
        low, _ = self.interval or (self.value, self.value)
        return low <= 1


@dataclass(frozen=True)
class Best:
    trial: int
    seconds: float
    rounds: int  # Of the play-off that it won; 0 if it won none.
    finalists: tuple[Speedup, ...]  # The others in that play-off, fastest first.
    ties: tuple[int, ...]  # Trials that cannot be told from the best.
    over_written: Speedup | None
    over_baseline: Speedup | None  # The user's own schedule.


def ok_times(record: Record) -> dict[int, float]:
    """The times that may be ranked, by trial, on the run's scale."""
    return _ok(corrected_trials(record))


def _ok(trials: Sequence[Trial]) -> dict[int, float]:
    return {i: t.seconds for i, t in enumerate(trials) if t.status == "ok" and t.seconds}


def best_trial(record: Record) -> int | None:
    """The winner of the play-off, or else the fastest trial. None if no trial is `ok`."""
    ranking = Ranking(record)
    return ranking.best if ranking.times else None


def find_best(record: Record, only_noise: bool = False) -> Best | None:
    ranking = Ranking(record, only_noise)
    if not ranking.times:
        return None
    rivals = sorted(set(ranking.finalists or ranking.times) - {ranking.best}, key=ranking.seconds)
    speedups = tuple(ranking.speedup(rival) for rival in rivals)
    written = next((i for i in ranking.times if record.trials[i].purpose == "written"), None)
    own = record.users_baseline
    return Best(
        trial=ranking.best,
        seconds=ranking.seconds(ranking.best),
        rounds=ranking.rounds,
        finalists=speedups if ranking.finalists else (),
        ties=tuple(speedup.trial for speedup in speedups if speedup.tie),
        over_written=None if written is None else ranking.speedup(written),
        over_baseline=None if own is None else ranking.speedup(own),
    )


class Ranking:
    """A record's `ok` trials by speed. Every time is on the run's one scale."""

    def __init__(self, record: Record, only_noise: bool = False) -> None:
        """`only_noise` says that the times were tested, and could be noise alone."""
        self.times = _ok(searched_trials(record))  # From the search alone.
        self._play_off = play_off = record.play_off
        self.finalists = {i: time for i, time in play_off_times(record).items() if i in self.times}
        if self.finalists and min(self.times, key=self.times.__getitem__) >= play_off.after:
            self.finalists = {}  # A later trial has beaten all that the play-off chose from.
        self.rounds = min((len(play_off.samples[i]) for i in self.finalists), default=0)
        self.best = min(self.finalists or self.times, key=self.seconds, default=-1)
        self._error = timing_error(record)
        # The best is picked after the fact, so a level must hold for every pair after every heat.
        self._chances = math.comb(len(self.finalists), 2) * MOST_HEATS
        self._header, self._only_noise = record.header, only_noise

    def seconds(self, trial: int) -> float:
        """The time to show: a finalist's is that of the play-off."""
        return self.finalists.get(trial) or self.times[trial]

    def speedup(self, trial: int) -> Speedup:
        """Of the best over this trial."""
        if trial in self.finalists:
            return self._compare(trial, self.best, self._chances)
        found = self._compare(trial, self.best, len(self.times) if self._header.measured else 1)
        if trial == self.best or not self._luck:
            return found
        low, high = found.interval or (found.value, found.value * math.exp(self._luck))
        return found._replace(interval=(min(low, found.value / math.exp(self._luck)), high))

    def is_faster(self, trial: int, than: int) -> bool:
        """Whether a gain is real, between two trials that were picked beforehand."""
        speedup = self._compare(than, trial, comparisons=1)
        return not speedup.tie and speedup.value > 1 + _LEAST_GAIN

    def in_doubt(self, trial: int, than: int) -> bool:
        """Whether more rounds of the play-off could prove this gain, or undo it."""
        speedup = self._compare(than, trial, self._chances)
        if speedup.value < 1 + _WORTH_SETTLING:
            return False
        # A stall that is left out may be the schedule's own, and then it will come again.
        samples = self._play_off.samples[trial]
        rests_on_stall = np.mean(samples) > (1 + _WORTH_SETTLING) * estimate(samples)[0]
        return speedup.tie or bool(rests_on_stall)

    @cached_property
    def _luck(self) -> float:
        """How far the best may be ahead by chance, in log time, if it was timed only once."""
        error = self._error or 0.0
        if not self._only_noise:
            return _LUCK * error
        if self._header.backend == "sim":  # Its stated errors are the true ones.
            return _CLEAR * error
        logs = np.log(list(self.times.values()))
        scatter = 1.48 * np.median(np.abs(logs - np.median(logs)))  # As a standard deviation.
        return _CLEAR * float(scatter)

    def _compare(self, slow: int, fast: int, comparisons: int) -> Speedup:
        from scipy.special import ndtri, stdtrit

        seconds = self.seconds(slow)
        if slow == fast:
            return Speedup(slow, seconds, 1.0, (1.0, 1.0), 0)
        value = seconds / self.seconds(fast)
        level = 1 - (1 - _CONFIDENCE) / 2 / max(1, comparisons)
        rounds = self.rounds if {slow, fast} <= self.finalists.keys() else 0
        if rounds >= _FEWEST_ROUNDS:
            error = ratio_error(self._play_off.samples[slow], self._play_off.samples[fast])
            spread = math.hypot(stdtrit(rounds - 1, level) * error, _PLACEMENT)
            # Not on a log scale, where a few long stalls would pass for a large, sure gain.
            low = value * max(0.0, 1 - spread)
        elif self._error is not None:
            error = math.sqrt(2) * self._error
            spread = ndtri(level) * error
            low = value / math.exp(spread)
        else:
            return Speedup(slow, seconds, value, None, rounds)
        if self._play_off.heats < 2 or not rounds:
            low = min(low, self._searchs_objection(slow, fast, value, error))
        return Speedup(slow, seconds, value, (low, value * math.exp(spread)), rounds)

    def _searchs_objection(self, slow: int, fast: int, value: float, error: float) -> float:
        """The least ratio that the search's timings allow, if they contradict `value`."""
        theirs = self.times[slow] / self.times[fast]
        their_error = math.sqrt(2) * (self._error or 0)
        if math.log(value / theirs) > _CONTRADICTION * math.hypot(error, their_error):
            return theirs / math.exp(_CONTRADICTION * their_error)
        return math.inf
