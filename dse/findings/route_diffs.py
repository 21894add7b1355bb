"""A route's edits as diffs, which start from the code that the user has."""

from dse.core.record import Record
from dse.core.schedule import MAX_STREAMS, Schedule, streams_by_op
from dse.edits.diff import Diff, diffs
from dse.findings.route import Route
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace


def route_diffs(record: Record, way: Route) -> tuple[Diff, ...]:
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
