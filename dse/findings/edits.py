"""Part the way from the user's own schedule to a faster one into a few edits.

Every edit ends in a timed schedule that lies directly on the way, so none undoes or repeats an
earlier one. The search times such stops on the path to its best trial. A run that has none, or a
recorded table, still gets its whole gain, in fewer and larger edits.
"""

import math
from collections.abc import Sequence
from functools import cache
from heapq import nsmallest
from itertools import pairwise
from typing import NamedTuple

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.edits.change import Change, is_direct
from dse.edits.sketch import Builder
from dse.edits.start import plainest
from dse.edits.summary import named_ops, summary
from dse.findings.finalists import Ranking

MOST_EDITS = 5
_MOST_TARGETS = 4  # Of the trials that tie with the best, so many are tried for the simplest edits.
_MOST_STOPS = 300  # The trials nearest to the start, which alone are considered as stops.
# A last edit is worth typing if it gains so much for each line or loop, or so much in all.
_LINE_GAIN, _SURE_GAIN = 0.004, 0.02


class Edit(NamedTuple):
    text: str  # One line, which names the ops.
    trial: int  # The schedule with this edit and all earlier ones.
    seconds: float
    ops: tuple[str, ...]  # Those that move, or change streams.


def starting_point(record: Record) -> Schedule | None:
    """The user's own schedule. A recording may have none, and then its plainest stands in."""
    if (own := record.baseline) is not None:
        return record.trials[own].schedule
    if record.header.backend != "replay":
        return None
    failed = {trial.schedule for trial in record.trials if trial.status != "ok"}
    offered = record.header.candidates or [trial.schedule for trial in record.trials]
    return plainest(record.header.structure, [each for each in offered if each not in failed])


class Way:
    """From one trial to the best, or to one that ties with it and takes simpler edits."""

    def __init__(self, record: Record, ranking: Ranking, start: int) -> None:
        self._ranking, self._start = ranking, start
        builder, trials = Builder(record.header.structure), record.trials
        self._change = cache(lambda a, b: Change(builder, trials[a].schedule, trials[b].schedule))
        # A gain is claimed only between trials that the play-off has compared, if there was one.
        entered = ranking.finalists if start in ranking.finalists else ranking.times
        self._faster = [trial for trial in entered if ranking.is_faster(trial, than=start)]
        self._faster.sort(key=ranking.seconds)

    def edits(self) -> tuple[Edit, ...]:
        ranking = self._ranking
        ties = [each for each in self._faster if not ranking.is_faster(ranking.best, than=each)]
        targets = {*ties[:1], *nsmallest(_MOST_TARGETS, ties, key=ranking.times.__getitem__)}
        stops = self._faster
        if len(stops) > _MOST_STOPS:
            stops = nsmallest(_MOST_STOPS, stops, key=lambda stop: self._size(self._start, stop))
        paths = [self._path(target, stops) for target in sorted(targets, key=ranking.seconds)]
        path = min(paths, key=self._effort, default=[])
        return tuple(self._edit(before, after) for before, after in pairwise(path))

    def _path(self, target: int, stops: Sequence[int]) -> list[int]:
        """Small edits that gain much come first. They end once the rest gains nothing."""
        ranking, path = self._ranking, [self._start]
        while ranking.is_faster(target, than=path[-1]):
            has_room = len(path) < MOST_EDITS
            stops = [stop for stop in stops if has_room and self._leads(path, stop, target)]
            path.append(max([target, *stops], key=lambda stop: self._merit(path[-1], stop)))
        if len(path) > 2 and not self._is_worth_typing(path[-2], path[-1]):
            path.pop()
        return path

    def _is_worth_typing(self, before: int, after: int) -> bool:
        return self._gain(before, after) >= min(_LINE_GAIN * self._size(before, after), _SURE_GAIN)

    def _leads(self, path: Sequence[int], stop: int, target: int) -> bool:
        last = path[-1]
        if stop == target or not self._ranking.is_faster(stop, than=last):
            return False
        whole, first = self._change(last, target), self._change(last, stop)
        if len(first.subjects) > len(whole.subjects):  # A quick test, which most trials fail.
            return False
        # Syncs that are only placed otherwise would be placed anew by the next edit.
        if not first.parts and not first.needless_waits:
            return False
        rest = self._change(stop, target)
        done = (self._change(*pair).subjects for pair in pairwise(path))
        repeats = any(subjects & (first.subjects | rest.subjects) for subjects in done)
        return is_direct(whole, first, rest) and not repeats

    def _size(self, before: int, after: int) -> int:
        return max(len(self._change(before, after).parts), 1)

    def _merit(self, before: int, after: int) -> float:
        return self._gain(before, after) / self._size(before, after) ** 2

    def _gain(self, before: int, after: int) -> float:
        return math.log(self._ranking.seconds(before) / self._ranking.seconds(after))

    def _effort(self, path: Sequence[int]) -> int:
        return sum(self._size(*pair) ** 2 for pair in pairwise(path))

    def _edit(self, before: int, after: int) -> Edit:
        change = self._change(before, after)
        return Edit(summary(change), after, self._ranking.seconds(after), named_ops(change))
