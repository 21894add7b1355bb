"""Find the trial to export, and what every format needs to know about it."""

import re

from dse.core.record import Record
from dse.core.structure import Op
from dse.errors import InputError, unknown_name
from dse.findings.finalists import Ranking, best_trial
from dse.space.checker import violations
from dse.space.instructions import lower

_FAULTS = {"wrong": "gave a wrong answer", "failed": "failed", "timeout": "timed out"}


class Picked:
    """`name` is how the trial was asked for, unless that was by its number."""

    def __init__(self, record: Record, index: int, name: str) -> None:
        structure, schedule = record.header.structure, record.trials[index].schedule
        self.record, self.index, self.schedule = record, index, schedule
        self.label = name or f"trial_{index}"  # A C++ identifier.
        self.rival = name not in ("", "best")  # It is meant to stand beside the best.
        self.instructions = lower(structure, schedule)
        ops = structure.active_ops(schedule.choices)
        # The user supplies functions for the hooks, and requests or arguments for the transfers.
        self.hooks = [op for op in ops if op.kind in ("kernel", "copy", "host")]
        self.transfers = [op for op in ops if op.kind == "post"]
        self.streams = sorted({step.stream for step in schedule.steps if step.stream is not None})
        self.events = sorted({step.event for step in schedule.steps if step.event is not None})
        self.urgent_streams = structure.urgent_streams(schedule)
        self.iterations = structure.iterations(schedule.choices)
        seconds = Ranking(record).seconds(index)  # A finalist's is the play-off's, as in a report.
        self.timing = f"{seconds * 1e6:,.1f} us an iteration, {record.header.provenance}"

    def blocks(self, post: Op) -> bool:
        """Whether this schedule makes the transfer by its blocking call."""
        started = (each.name for each in self.instructions if each.kind == "start")
        return bool(post.blocking) and post.name not in started

    def sides(self, post: Op) -> list[Op]:
        """The posts that a blocking call is made of: for a Sendrecv, the send and the receive."""
        if post.blocking != "Sendrecv":
            return [post]
        return [each for each in self.transfers if each.message == post.message]


def pick(record: Record, trial: int | str | None) -> Picked:
    """Only a schedule that gave the right answer, and is safe, leaves the run."""
    if trial is None:
        trial = "best"
    name = trial.strip().lower() if isinstance(trial, str) else ""
    index, total = _named(record, name) if name else trial, len(record.trials)
    if index is None or not total:
        raise InputError(f"There is nothing to export: none of the {total:,} trials is ok.")
    if isinstance(index, bool) or index not in range(total):
        numbers = f"The trials are numbered from 0 to {total - 1}."
        raise InputError(f"There is no trial {index!r}. {numbers}")
    chosen = record.trials[int(index)]
    if chosen.status != "ok":
        fault = _FAULTS.get(chosen.status, f"has the status {chosen.status!r}")
        raise InputError(f"Trial {index} {fault}, so it is not exported. {chosen.message}".strip())
    if problems := violations(record.header.structure, chosen.schedule):
        raise InputError(f"Trial {index} is not safe, so it is not exported. {problems[0]}")
    return Picked(record, int(index), name)


def _named(record: Record, name: str) -> int | None:
    if not re.fullmatch(r"best|baseline|written|edited|edit[1-9][0-9]{0,8}", name):
        raise unknown_name("trial", name, ("best", "baseline", "written", "edited", "edit1"))
    if name == "best":
        return best_trial(record)
    if name == "baseline" and record.baseline is not None:
        return record.baseline
    written = [index for index, each in enumerate(record.trials) if each.purpose == "written"]
    if name == "written" and written:
        return written[0]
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
