"""The edits that a report gives: those whose gains stand out from the noise."""

from typing import NamedTuple

from dse.core.record import Record
from dse.core.schedule import MAX_STREAMS, Schedule, streams_by_op
from dse.edits.diff import Diff, diffs
from dse.findings.edits import Edit, Way, starting_point
from dse.findings.finalists import Ranking
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace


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
    ranking, wanted = Ranking(record, only_noise), starting_point(record)
    start = next((i for i in ranking.times if record.trials[i].schedule == wanted), None)
    if start is None:
        return None
    tie = ranking.speedup(start).tie
    edits = () if tie else Way(record, ranking, start).edits()
    return Route(start, ranking.seconds(start), tie, edits)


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
