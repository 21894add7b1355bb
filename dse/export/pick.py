"""Find the trial to export, and what every format needs to know about it."""

import re
from dataclasses import dataclass
from functools import cached_property

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Op
from dse.errors import InputError, unknown_name
from dse.findings.finalists import Ranking, best_trial
from dse.space.checker import violations
from dse.space.instructions import Instruction, lower

_FAULTS = {"wrong": "gave a wrong answer", "failed": "failed", "timeout": "timed out"}


@dataclass(frozen=True)
class Picked:
    record: Record
    index: int
    label: str  # How it was asked for, as a C++ identifier.
    rival: bool  # Whether it was asked for by a name, to stand beside the best.

    @property
    def schedule(self) -> Schedule:
        return self.record.trials[self.index].schedule

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return lower(self.record.header.structure, self.schedule)

    @property
    def hooks(self) -> list[Op]:
        """The ops that the user supplies as functions, in the order written."""
        return [op for op in self._ops if op.kind in ("kernel", "copy", "host")]

    @property
    def transfers(self) -> list[Op]:
        """The posts that the user supplies requests or arguments for."""
        return [op for op in self._ops if op.kind == "post"]

    def blocks(self, post: Op) -> bool:
        """Whether this schedule makes the transfer by its blocking call."""
        started = (each.name for each in self.instructions if each.kind == "start")
        return bool(post.blocking) and post.name not in started

    def sides(self, post: Op) -> list[Op]:
        """The posts that a blocking call is made of: for a Sendrecv, the send and the receive."""
        if post.blocking != "Sendrecv":
            return [post]
        return [each for each in self.transfers if each.message == post.message]

    @property
    def _ops(self) -> tuple[Op, ...]:
        return self.record.header.structure.active_ops(self.schedule.choices)

    @property
    def streams(self) -> list[int]:
        return sorted({step.stream for step in self.schedule.steps if step.stream is not None})

    @property
    def urgent_streams(self) -> frozenset[int]:
        return self.record.header.structure.urgent_streams(self.schedule)

    @property
    def iterations(self) -> int:
        return self.record.header.structure.iterations(self.schedule.choices)

    @property
    def events(self) -> list[int]:
        return sorted({step.event for step in self.schedule.steps if step.event is not None})

    @property
    def timing(self) -> str:
        """A finalist's time is that of the play-off, as in the report."""
        seconds = Ranking(self.record).seconds(self.index)
        return f"{seconds * 1e6:,.1f} us an iteration, {self.record.header.provenance}"


def pick(record: Record, trial: int | str | None) -> Picked:
    """Only a schedule that gave the right answer, and is safe, leaves the run."""
    if trial is None:
        trial = "best"
    name = trial.strip().lower() if isinstance(trial, str) else ""
    index = _named(record, name) if name else trial
    if index is None or not record.trials:
        raise InputError(
            f"There is nothing to export: none of the {len(record.trials):,} trials is ok."
        )
    if isinstance(index, bool) or index not in range(len(record.trials)):
        raise InputError(
            f"There is no trial {index!r}. The trials are numbered from 0 to "
            f"{len(record.trials) - 1}."
        )
    chosen = record.trials[int(index)]
    if chosen.status != "ok":
        fault = _FAULTS.get(chosen.status, f"has the status {chosen.status!r}")
        raise InputError(f"Trial {index} {fault}, so it is not exported. {chosen.message}".strip())
    if problems := violations(record.header.structure, chosen.schedule):
        raise InputError(f"Trial {index} is not safe, so it is not exported. {problems[0]}")
    return Picked(record, int(index), name or f"trial_{index}", name not in ("", "best"))


def _named(record: Record, name: str) -> int | None:
    if name == "best":
        return best_trial(record)
    if name in ("baseline", "written"):
        written = (i for i, each in enumerate(record.trials) if each.purpose == "written")
        index = record.baseline if name == "baseline" else next(written, None)
        if index is not None:
            return index
    elif not re.fullmatch(r"edit(ed|[1-9][0-9]{0,8})", name):
        raise unknown_name("trial", name, ("best", "baseline", "written", "edited", "edit1"))
    from dse.findings.route import route

    if name == "written" or (way := route(record)) is None:
        raise InputError(
            f"There is no {name} schedule, since the program's own was not timed. Give a trial's "
            f"number."
        )
    if name in ("baseline", "edited"):
        return way.start if name == "baseline" else way.trials[-1]
    number = int(name.removeprefix("edit"))
    if number > len(way.edits):
        raise InputError(f"There is no edit {number}: the report gives {len(way.edits) or 'none'}.")
    return way.trials[number]
