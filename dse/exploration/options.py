"""Every option of an exploration, declared once.

The flags, the arguments of `dse.explore` and the command of a relaunch all come from these fields.
`dse --help` loads this module, so what is heavy is imported where it is used.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dse.core.schedule import MAX_STREAMS
from dse.errors import InputError
from dse.exploration.flags import Flag, choice, option, whole
from dse.files import expanded
from dse.inputs.parsing import parse_duration

if TYPE_CHECKING:
    from dse.core.record import Goal, WarmStart
    from dse.core.structure import Structure
    from dse.program.loader import ProgramFunction
    from dse.search.base import Task
    from dse.space.base import Space

DEFAULT_STREAMS = 2
DEFAULT_BUDGET, MAX_BUDGET = 150, 100_000
_LIVE = ("auto", "cuda", "cpu")
_BUILT = (*_LIVE, "sim")
_STRATEGIES = "guided mcts-coverage mcts-fastest bayes genetic nelder-mead random exhaustive"
_STAGINGS = "auto none reductions collectives all"


@dataclass(frozen=True)
class Options:
    # What is built, and on what.
    program: "str | ProgramFunction | None" = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    backend: str = choice("auto", "--backend", "Where schedules run", "auto cuda cpu sim replay")
    staging: str = choice("auto", "--staging", "Messages via host memory", _STAGINGS, _BUILT)
    executor: str | None = choice(
        None, "--executor", "What issues steps; a new run takes the first", "native python", _LIVE
    )
    streams: int | None = option(
        None,
        "--streams K",
        f"Streams to use at most. [default: {DEFAULT_STREAMS}]",
        whole(1, MAX_STREAMS),
        _BUILT,
    )

    # How schedules are picked.
    strategy: str = choice("guided", "--strategy", "The search", _STRATEGIES)
    goal: "Goal" = choice("rules", "--goal", "What it is after", "rules fastest")
    budget: int | None = option(
        None,
        "--budget N",
        f"Schedules to time. [default: {DEFAULT_BUDGET}, or until the answer is stable]",
        whole(1, MAX_BUDGET),
    )
    seed: int = option(0, "--seed S", "Seed of the search.", whole(0, 2**32 - 1))
    from_run: Path | None = option(
        None, "--from RUN", "Start from what another run or a recorded table learned.", expanded
    )
    groups: int = option(1, "--groups G", "Time G schedules at once.", whole(1, 2**20), _LIVE)
    progress: str = choice("auto", "--progress", "How it is shown", "auto bar lines none")

    # The job.
    ranks: int | None = option(
        None, "-n --ranks RANKS", "Start mpirun with this many ranks.", whole(1, 2**20), _BUILT
    )
    time_limit: float | None = option(
        None, "--time-limit T", "Stop after 90, 15m or 01:30:00.", parse_duration
    )
    hang_timeout: float | None = option(
        None, "--hang-timeout T", "End a schedule stuck so long. [default: 2m]", parse_duration
    )
    replay: Path | None = option(
        None, "--replay SOURCE", "Search a run folder or a recorded table.", expanded
    )
    platform: Path | None = option(
        None, "--platform FILE|RUN", "The machine that sim simulates.", expanded, ("sim",)
    )
    out: Path | None = option(
        None, "--out RUN", "The run folder; one that exists is resumed.", expanded
    )

    def given(self) -> Iterator[tuple[str, Flag, str]]:
        """The flags that are not at their defaults, with their values as a user would type them."""
        for each in fields(self):
            if Flag in each.metadata and (value := getattr(self, each.name)) != each.default:
                text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
                yield each.name, each.metadata[Flag], text

    def checked(self) -> Self:
        """With every value parsed. Refuses those that are out of range, or at odds."""
        for name, flag, text in self.given():
            try:
                self = replace(self, **{name: flag.read(text)})
            except InputError as error:
                raise InputError(f"{flag.names[0]}: {error}") from None
        if self.backend == "auto" and (self.replay or self.platform):
            self = replace(self, backend="replay" if self.replay else "sim")
        if (self.program is None) == (self.replay is None):
            raise InputError("Name either a PROGRAM, such as spmv, or a SOURCE to --replay.")
        if (self.backend == "replay") != (self.replay is not None):
            raise InputError("--replay SOURCE and the replay backend go together, with no PROGRAM.")
        if self.from_run and self.strategy != "guided":
            raise InputError(f"--from needs the guided strategy: {self.strategy} cannot use it.")
        idle = [f.names[0] for _, f, _ in self.given() if f.only and self.backend not in f.only]
        if self.settings and self.replay:
            idle.insert(0, "--set")
        if idle:
            raise InputError(f"{idle[0]} has no meaning on the {self.backend} backend.")
        return self

    @property
    def program_name(self) -> str:
        if callable(self.program):
            return str(getattr(self.program, "__name__", "program"))
        return self.program or ""

    def streams_for(self, structure: "Structure") -> int:
        pins = {op.pin for op in structure.ops} - {None}
        return self.streams or max(DEFAULT_STREAMS, len(pins))

    def task(self, space: "Space", warm_start: "WarmStart | None" = None) -> "Task":
        from dse.search.base import Task
        from dse.space.size import size_of

        budget = self.budget or DEFAULT_BUDGET
        if self.budget is None and self.strategy == "exhaustive":
            size = size_of(space)
            if size.exact is None:
                raise InputError(f"{size} schedules are too many to exhaust. Give a --budget.")
            budget = size.exact + 1  # The user's baseline may lie outside the space.
        return Task(space, self.goal, budget, self.seed, warm_start)

    def folder(self, ranks: int | None) -> Path:
        """`out`, or else a name that is the same whenever the command is."""
        from dse.core.digest import digest

        if self.out is not None:
            return self.out
        name = self.program_name or str(self.replay)
        stem = re.sub(r"\W+", "-", Path(name).name.removesuffix(".csv")).strip("-")
        settings = sorted((key, str(value)) for key, value in self.settings.items())
        run = (name, settings, ranks, self.groups, self.backend, self.staging)
        task = (self.streams, str(self.platform), self.strategy, self.goal, self.seed)
        parts: list[object] = [run, task]
        if self.executor == "python":
            parts.append("python")
        if self.from_run:
            parts.append(str(self.from_run))
        return Path("runs") / f"{stem[:40]}-{digest(parts)[:6]}"
