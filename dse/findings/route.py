"""The edits that a report gives: those whose gains stand out from the noise."""

from typing import NamedTuple

import numpy as np

from dse.core.record import Record
from dse.findings.edits import Edit, starting_point, timed_chain, worth_making
from dse.findings.finalists import Ranking, timing_error

# Where the times look like noise, whatever their stated errors, a gain must be so many times their
# scatter. The best of a few hundred is about three ahead of the middle.
_CLEAR = 7
_LUCK = 4  # Elsewhere, the errors of one timing by which luck alone may put the best ahead.


class Route(NamedTuple):
    start: int  # The user's own schedule, or what stands in for it.
    seconds: float
    tie: bool  # It cannot be told from the best.
    edits: tuple[Edit, ...] = ()
    trials: tuple[int, ...] = ()  # The start and those after each move, before any were joined.
    early: frozenset[str] = frozenset()  # The ops whose events it records right after them.


def route(record: Record, only_noise: bool = False) -> Route | None:
    """None if the schedule to start from has no time."""
    ranking, wanted = Ranking(record), starting_point(record)
    start = next((i for i in ranking.times if record.trials[i].schedule == wanted), None)
    if start is None:
        return None
    behind = ranking.speedup(start)
    logs = np.log(list(ranking.times.values()))
    scatter = 1.48 * np.median(np.abs(logs - np.median(logs)))
    if record.header.backend == "sim":  # Its stated errors are the true ones.
        scatter = timing_error(record) or 0.0
    luck = _CLEAR * scatter if only_noise else _LUCK * (timing_error(record) or 0)
    lucky = not behind.rounds and np.log(behind.value) < luck
    if behind.tie or lucky:
        return Route(start, behind.seconds, tie=True)
    root, chain = timed_chain(record, ranking.times, start, timing_error(record) or 0)
    trials = (start, *(trial for _, trial in chain))
    edits = worth_making(chain, start, ranking.seconds, lambda a, b: ranking.is_faster(b, than=a))
    early = root.early if root else frozenset()
    return Route(start, ranking.seconds(start), False, tuple(edits), trials, early)
