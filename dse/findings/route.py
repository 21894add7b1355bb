"""The edits that a report gives: those whose gains stand out from the noise."""

from typing import NamedTuple

import numpy as np

from dse.core.drift import timing_error
from dse.core.record import Record
from dse.core.schedule import MAX_STREAMS, Schedule, streams_by_op
from dse.edits.diff import Diff, diffs
from dse.findings.edits import Edit, Way, starting_point
from dse.findings.finalists import Ranking
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

# Where the times look like noise, whatever their stated errors, a gain must be so many times their
# scatter. The best of a few hundred is about three ahead of the middle.
_CLEAR = 7
_LUCK = 4  # Elsewhere, the errors of one timing by which luck alone may put the best ahead.


class Route(NamedTuple):
    start: int  # The user's own schedule, or what stands in for it.
    seconds: float
    tie: bool  # It cannot be told from the best.
    edits: tuple[Edit, ...] = ()

    @property
    def trials(self) -> tuple[int, ...]:
        """The start, and the trial after each edit."""
        return self.start, *(edit.trial for edit in self.edits)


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
    return Route(start, ranking.seconds(start), False, Way(record, ranking, start).edits())


def route_diffs(record: Record, way: Route) -> tuple[Diff, ...]:
    """One for each edit. They start from the code that the user has."""
    if not way.edits:
        return ()
    later = [record.trials[edit.trial].schedule for edit in way.edits]
    schedules = [_users_code(record, way.start), *later]
    return tuple(diffs(record.header.structure, schedules, [edit.ops for edit in way.edits]))


def _users_code(record: Record, start: int) -> Schedule:
    """A baseline with no syncs was timed in its fastest placing, but the code has the plainest."""
    schedule = record.trials[start].schedule
    if start != record.users_baseline or not any("any_syncs" in t.notes for t in record.trials):
        return schedule
    space = GeneratedSpace(record.header.structure, MAX_STREAMS)
    return arrange(space, schedule.decisions, schedule.order, streams_by_op(schedule))
