"""What is asked of a bench, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

from dse.core.schedule import Schedule

# A `suspect` trial passed, but may share the cause of a wrong one. Its journal says `ok`.
Status = Literal["ok", "wrong", "failed", "timeout", "suspect"]
# Why a trial is wrong: its decisions are wrong in any schedule, or nothing explains it.
Cause = Literal["decisions", "unknown"]
# `holdout` is a schedule drawn at random, to test predictions made before it was timed. `edit` is
# one on the way from the user's own to the best, and `recipe` a fresh one that follows the recipe.
Purpose = Literal["search", "holdout", "written", "baseline", "edit", "recipe"]


class Notes(TypedDict, total=False):
    """What was known or meant when a schedule was proposed. It stays with the trial, as JSON."""

    any_syncs: bool  # A baseline that left the placing of its syncs to us.
    stated: float  # For a holdout, the seconds that its rule stated.
    single_rule: float  # And those that one rule for all schedules stated.
    scale: float  # The reference's seconds on the scale of those two.
    settles: bool  # The last test of rules that had stopped changing.
    foreseen: float  # By the run that this one started from, in log time above its usual time.
    recipe: Sequence[Any]  # The conditions that this schedule was drawn to follow.


@dataclass(frozen=True)
class Proposal:
    """A schedule to time."""

    schedule: Schedule
    purpose: Purpose = "search"
    notes: Notes = field(default_factory=Notes)


@dataclass(frozen=True)
class Trial:
    """The outcome of one schedule. Only an `ok` trial has `seconds`."""

    schedule: Schedule
    status: Status = "ok"
    seconds: float | None = None
    samples: tuple[float, ...] = ()  # Seconds per iteration, on the slowest rank.
    error: float | None = None  # The standard error of `seconds`, where it is known.
    message: str = ""  # Why the status is not `ok`.
    purpose: Purpose = "search"
    notes: Notes = field(default_factory=Notes)
    group: int = 0
    part: int = 0  # How many times the run had been resumed.
    beside: float | None = None  # The reference's time, if it took turns with these samples.
    called_back: tuple[str, ...] = ()  # The ops that the native executor left to Python.
    cause: Cause | None = None


@dataclass(frozen=True)
class Retime:
    """A further timing of a trial's schedule. It spends no budget.

    `drift` follows the reference schedule through the run. `final` belongs to the interleaved
    play-off of the finalists, whose samples pair up by position: one for each round.
    """

    trial: int  # Index into the record's trials.
    purpose: Literal["drift", "final"]
    seconds: float
    samples: tuple[float, ...]
    after: int  # How many trials had ended by then.
    group: int = 0
    part: int = 0


class Attempt(NamedTuple):
    """A trial that has been started."""

    proposal: Proposal
    group: int
    part: int


def fastest_first(trials: Sequence[Trial]) -> list[int]:
    """The numbers of those that have a time."""
    timed = [(trial.seconds, index) for index, trial in enumerate(trials) if trial.seconds]
    return [index for _, index in sorted(timed)]
