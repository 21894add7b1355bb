"""Which schedule is best, which tie with it, and how far it is ahead of the baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.core.drift import corrected_trials, repeat_scatter
from dse.core.record import Record
from dse.core.trial import QUANTILE, Retime

_CONFIDENCE = 0.9
_LEAST_GAIN = 0.005  # No edit is worth making for less.
_FEWEST_ROUNDS, _RESAMPLES = 8, 500


class Speedup(NamedTuple):
    """Another trial's time over the best one's. The interval is None where errors are unknown."""

    trial: int
    seconds: float
    value: float
    interval: tuple[float, float] | None
    rounds: int  # Paired rounds behind it; 0 if it comes from one timing of each.

    @property
    def tie(self) -> bool:
        low, high = self.interval or (self.value, self.value)
        return low <= 1 <= high


@dataclass(frozen=True)
class Standing:
    trial: int
    seconds: float
    rounds: int  # Of the play-off that it won; 0 if it won none.
    finalists: tuple[Speedup, ...]  # The others in that play-off, fastest first.
    ties: tuple[int, ...]  # Trials that cannot be told from the best.
    over_written: Speedup | None
    over_baseline: Speedup | None  # The user's own schedule.


def ok_times(record: Record) -> dict[int, float]:
    """The times that may be ranked, by trial, with drift divided out."""
    trials = enumerate(corrected_trials(record))
    return {index: t.seconds for index, t in trials if t.status == "ok" and t.seconds}


def best_trial(record: Record) -> int | None:
    """The winner of the play-off, or else the fastest trial. None if no trial is `ok`."""
    judge = Judge(record)
    return judge.best if judge.times else None


def standing(record: Record) -> Standing | None:
    judge = Judge(record)
    times, finals = judge.times, judge.finals
    if not times:
        return None
    best = judge.best
    rivals = sorted(set(finals or times) - {best}, key=judge.seconds)
    finalists = [judge.speedup(rival) for rival in rivals]

    def over(index: int | None) -> Speedup | None:
        return None if index is None else judge.speedup(index)

    return Standing(
        trial=best,
        seconds=judge.seconds(best),
        rounds=min((len(final.samples) for final in finals.values()), default=0),
        finalists=tuple(finalists) if finals else (),
        ties=tuple(finalist.trial for finalist in finalists if finalist.tie),
        over_written=over(next((i for i in times if record.trials[i].purpose == "written"), None)),
        over_baseline=over(record.users_baseline),
    )


def typical_error(record: Record) -> float | None:
    """The median of the trials' standard errors, as a share of their times."""
    errors = [t.error / t.seconds for t in record.trials if t.error is not None and t.seconds]
    return float(np.median(errors)) if errors else None


def timing_error(record: Record) -> float | None:
    """Of one timing. Pooled, since a trial's own error is itself a noisy figure."""
    errors = (typical_error(record), repeat_scatter(record))
    return max((error for error in errors if error is not None), default=None)


def _play_off(record: Record, times: Mapping[int, float]) -> dict[int, Retime]:
    """The latest play-off, unless a trial made since has beaten all that it chose from."""
    finals = [each for each in record.retimes if each.purpose == "final" and each.trial in times]
    if not finals:
        return {}
    after, part = max((final.after, final.part) for final in finals)
    if min(times, key=times.__getitem__) >= after:
        return {}
    return {final.trial: final for final in finals if (final.after, final.part) == (after, part)}


class Judge:
    def __init__(self, record: Record) -> None:
        self.times = ok_times(record)
        self.finals = _play_off(record, self.times)
        self.best = min(self.finals or self.times, key=self.seconds, default=-1)
        self._error = timing_error(record)

    def seconds(self, trial: int) -> float:
        return self.finals[trial].seconds if trial in self.finals else self.times[trial]

    def gains(self, slow: int, fast: int, paired: bool) -> bool:
        """Whether one of two trials that were picked beforehand is faster, beyond the noise."""
        from scipy.special import ndtri

        times = {i: self.seconds(i) if paired else self.times[i] for i in (slow, fast)}
        level = (1 + _CONFIDENCE) / 2
        spread = ndtri(level) * math.sqrt(2) * (self._error or 0)
        if paired and len(pairs := self._pairs(slow, fast)) >= _FEWEST_ROUNDS:
            spread = _bootstrap_spread(pairs, ndtri(level), level)
        return bool(math.log(times[slow] / times[fast]) > max(spread, _LEAST_GAIN))

    def _pairs(self, *trials: int) -> NDArray[np.float64]:
        return np.array(list(zip(*(self.finals[i].samples for i in trials), strict=False)))

    def speedup(self, trial: int) -> Speedup:
        from scipy.special import ndtri, stdtrit

        if trial == self.best:
            return Speedup(trial, self.seconds(trial), 1.0, (1.0, 1.0), 0)
        # The winner is picked after the fact, so the level must hold for every pair of finalists.
        level = 1 - (1 - _CONFIDENCE) / 2 / max(1, math.comb(len(self.finals), 2))
        rounds, spread = 0, None
        if trial in self.finals:
            value = self.seconds(trial) / self.seconds(self.best)
            pairs = self._pairs(trial, self.best)
            if (rounds := len(pairs)) >= _FEWEST_ROUNDS:
                spread = _bootstrap_spread(pairs, stdtrit(rounds - 1, level), level)
        else:
            # A time from the play-off is compared only with others from the same rounds.
            value = self.times[trial] / self.times[self.best]
        if spread is None and self._error is not None:
            spread = ndtri(level) * math.sqrt(2) * self._error
        interval = None if spread is None else (value / math.exp(spread), value * math.exp(spread))
        return Speedup(trial, value * self.seconds(self.best), value, interval, rounds)


def _bootstrap_spread(pairs: NDArray[np.float64], errors: float, level: float) -> float:
    """So many standard errors of the log of the two columns' ratio, resampling whole rounds.

    A gain that rests on a few lucky rounds has a long tail, which the spread must then reach.
    """
    picks = np.random.default_rng(0).integers(len(pairs), size=(_RESAMPLES, len(pairs)))
    theirs, ours = np.quantile(pairs[picks], QUANTILE, axis=1).T
    logs, own = np.log(theirs / ours), np.log(np.quantile(pairs, QUANTILE, axis=0))
    return float(max(errors * logs.std(), own[0] - own[1] - np.quantile(logs, 1 - level)))
