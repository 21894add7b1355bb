"""How far a run got, and how steady its timings were."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dse.core import drift
from dse.core.journal import End, Part
from dse.core.record import Record


class Progress(NamedTuple):
    # An unfinished run is still going or was killed; its journal cannot tell which.
    state: Literal["table", "finished", "stopped", "unfinished"]
    reason: str = ""  # As in the journal's `end` line.
    detail: str = ""
    budget: int | None = None
    parts: int = 0
    strategy: str | None = None
    goal: str | None = None


@dataclass(frozen=True)
class Noise:
    """Shares of a time. Each is None where the record cannot show it."""

    error: float | None  # The median standard error of one trial.
    scatter: float | None  # Between successive timings of the reference.
    checks: int  # How many times the reference was timed again.
    drift: float | None  # The widest range of the reference's level, within a part and a group.
    groups: Mapping[int, float]  # Each group's reference time over the fastest group's.
    disagreements: tuple[str, ...]  # Between resumed parts.

    @property
    def is_loud(self) -> bool:
        """So much hides most rules, and many gains."""
        return (self.scatter or 0) > 0.1 or (self.drift or 0) > 0.3


def progress(record: Record) -> Progress:
    header = record.header
    if header.strategy is None:
        return Progress("table")
    parts = record.lines(Part)
    latest = parts[-1] if parts else Part()
    begun = Progress(
        "unfinished",
        budget=latest.budget,
        parts=len(parts),
        strategy=latest.strategy or header.strategy,
        goal=latest.goal or header.goal,
    )
    ends = [end for end in record.lines(End) if end.part >= latest.part]
    if not ends:
        return begun
    ended = begun._replace(reason=ends[-1].reason, detail=ends[-1].detail)
    return ended._replace(state="stopped" if ended.reason == "stopped" else "finished")


def launch_warnings(record: Record) -> tuple[str, ...]:
    """What each launch warned of, once."""
    return tuple(dict.fromkeys(text for part in record.lines(Part) for text in part.warnings))


def noise(record: Record) -> Noise:
    checks = record.drift_checks
    factors: dict[tuple[int, int], list[float]] = defaultdict(list)
    for trial, factor in zip(record.trials, drift.machine_slowdowns(record), strict=True):
        factors[trial.part, trial.group].append(factor)
    ranges = [max(series) / min(series) - 1 for series in factors.values()]
    levels = {
        group: float(np.median([check.seconds for check in checks if check.group == group]))
        for group in sorted({check.group for check in checks})
    }
    fastest = min(levels.values(), default=1)
    return Noise(
        error=drift.typical_error(record),
        scatter=drift.repeat_scatter(record),
        checks=len(checks),
        drift=max(ranges, default=None) if len(checks) > 1 else None,
        groups={g: level / fastest for g, level in levels.items()} if len(levels) > 1 else {},
        disagreements=tuple(drift.disagreements(record)),
    )
