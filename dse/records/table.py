"""What every reader of recorded trials returns."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from dse.core.record import Header, Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.core.trial import Trial


class Source(NamedTuple):
    record: Record
    rows: tuple[Schedule, ...]  # In the order stored, with a table's repeats.
    warnings: tuple[str, ...] = ()


def recording(structure: Structure, origin: str, rows: Sequence[Trial], warning: str) -> Source:
    """Its record has one trial for each distinct schedule."""
    repeats: dict[Schedule, list[Trial]] = {}
    for row in rows:
        repeats.setdefault(row.schedule, []).append(row)
    header = Header(
        structure,
        backend="replay",
        streams=max(1, *(schedule.stream_count for schedule in repeats)),
        program=structure.name,
        environment={"origin": origin},
        candidates=tuple(repeats),
    )
    record = Record(header, [_merged(each) for each in repeats.values()])
    return Source(record, tuple(row.schedule for row in rows), (warning,) if warning else ())


def _merged(repeats: Sequence[Trial]) -> Trial:
    """The median of those that worked. Its error is theirs, or their disagreement if larger."""
    times = [each.seconds for each in repeats if each.seconds]
    if not times:
        return repeats[0]
    error = statistics.median([each.error for each in repeats if each.error] or [0.0])
    if len(times) > 1:
        error = max(error, statistics.stdev(times) / math.sqrt(len(times)))
    return Trial(repeats[0].schedule, seconds=statistics.median(times), error=error or None)
