"""What an exploration is asked to do, and what it comes to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from dse import search
from dse.core.record import Goal, Record
from dse.core.structure import Structure
from dse.errors import InputError, match_name
from dse.execute.executors import EXECUTORS
from dse.program.agreement import digest
from dse.program.loader import ProgramFunction
from dse.search.base import Task
from dse.space.base import Space
from dse.space.generated import MAX_STREAMS
from dse.space.size import size_of

BACKENDS = ("auto", "cuda", "cpu", "sim", "replay")
STAGINGS = ("auto", "none", "collectives", "all")
DEFAULT_STREAMS = 2
DEFAULT_BUDGET, MAX_BUDGET = 150, 100_000


@dataclass(frozen=True)
class Options:
    program: str | ProgramFunction | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    replay: Path | None = None
    ranks: int | None = None
    backend: str = "auto"
    staging: str = "auto"
    executor: str | None = None  # By default native, or the one that a resumed run began with.
    streams: int | None = None
    strategy: str = search.DEFAULT
    goal: Goal = "rules"
    budget: int | None = None
    time_limit: float | None = None
    hang_timeout: float | None = None
    platform: Path | None = None
    groups: int = 1
    seed: int = 0
    out: Path | None = None
    progress: str = "auto"

    def checked(self) -> "Options":
        """With names in their proper spelling. Refuses what is out of range or at odds."""
        backend = match_name("backend", self.backend, BACKENDS)
        if backend == "auto" and (self.replay or self.platform):
            backend = "replay" if self.replay else "sim"
        options = replace(
            self,
            backend=backend,
            staging=match_name("staging", self.staging, STAGINGS),
            executor=self.executor and match_name("executor", self.executor, EXECUTORS),
            strategy=match_name("strategy", self.strategy, search.STRATEGIES),
            goal=cast(Goal, match_name("goal", self.goal, ("rules", "fastest"))),
            progress=match_name("progress style", self.progress, ("auto", "bar", "lines", "none")),
        )
        options._check_ranges()
        options._check_combination()
        return options

    @property
    def program_name(self) -> str:
        if callable(self.program):
            return str(getattr(self.program, "__name__", "program"))
        return self.program or str(self.replay)

    def folder(self, ranks: int | None) -> Path:
        """`out`, or else a name that is the same whenever the command is."""
        if self.out is not None:
            return self.out
        stem = re.sub(r"\W+", "-", Path(self.program_name).name.removesuffix(".csv")).strip("-")
        settings = sorted((name, str(value)) for name, value in self.settings.items())
        run = (self.program_name, settings, ranks, self.groups, self.backend, self.staging)
        task = (self.streams, str(self.platform), self.strategy, self.goal, self.seed)
        parts = [run, task, *(["python"] if self.executor == "python" else [])]
        return Path("runs") / f"{stem[:40]}-{digest(parts)[:6]}"

    def streams_for(self, structure: Structure) -> int:
        pins = {op.pin for op in structure.ops} - {None}
        return max(DEFAULT_STREAMS, len(pins)) if self.streams is None else self.streams

    def task(self, space: Space) -> Task:
        budget = self.budget or DEFAULT_BUDGET
        if self.budget is None and self.strategy == "exhaustive":
            size = size_of(space)
            if size.exact is None:
                raise InputError(
                    f"There are {size} schedules: too many to exhaust. Give a --budget."
                )
            budget = size.exact + 1  # The user's baseline may lie outside the space.
        return Task(space, self.goal, budget, self.seed)

    def _check_ranges(self) -> None:
        for flag, value, low, high in (
            ("-n", self.ranks, 1, 2**20),
            ("--groups", self.groups, 1, 2**20),
            ("--streams", self.streams, 1, MAX_STREAMS),
            ("--budget", self.budget, 1, MAX_BUDGET),
            ("--seed", self.seed, 0, 2**32 - 1),
        ):
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                raise InputError(
                    f"{flag} must be a whole number from {low} to {high:,}, not {value}."
                )
        for flag, seconds in (
            ("--time-limit", self.time_limit),
            ("--hang-timeout", self.hang_timeout),
        ):
            if seconds is not None and not seconds > 0:
                raise InputError(f"{flag} must be above 0 seconds, not {seconds}.")

    def _check_combination(self) -> None:
        if (self.program is None) == (self.replay is None):
            raise InputError("Name either a PROGRAM, such as spmv, or a SOURCE to --replay.")
        if (self.backend == "replay") != (self.replay is not None):
            raise InputError("--replay SOURCE and the replay backend go together, with no PROGRAM.")
        offline = self.backend in ("sim", "replay")
        for flag, given, allowed in (
            ("--set", self.settings, self.backend != "replay"),
            ("-n", self.ranks, self.backend != "replay"),
            ("--streams", self.streams is not None, self.backend != "replay"),
            ("--staging", self.staging != "auto", self.backend != "replay"),
            ("--platform", self.platform, self.backend == "sim"),
            ("--groups", self.groups > 1, not offline),
            ("--executor", self.executor, not offline),
        ):
            if given and not allowed:
                raise InputError(f"{flag} has no meaning on the {self.backend} backend.")


@dataclass(frozen=True)
class Outcome:
    record: Record
    folder: Path
    report: str = ""  # As text. Empty on ranks other than 0, and where the job printed it itself.
    stopped: str = ""  # Why the run ended early, if it did.
