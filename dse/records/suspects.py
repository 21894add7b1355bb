"""Withdraw the trials that may share the cause of a wrong answer which nothing explains.

They passed, but perhaps by luck. The journal keeps them as they were measured.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dse.core.journal import Roof, Traced
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.records.observed import complete_at_start

_Pairs = NDArray[np.bool_]


def withdraw_suspects(record: Record, since: int = 0) -> None:
    """`since` is how many of the trials have been through this already."""
    structure, trials = record.header.structure, record.trials
    if record.header.backend == "replay" or structure.observed:
        return
    causes = list(_unexplained(trials))
    for cause in causes:
        for index in range(0 if cause >= since else since, len(trials)):
            trial = trials[index]
            if trial.status != "ok" or trial.purpose == "written":
                continue
            if shared := _shared(trial.schedule, trials[cause].schedule, record):
                message = f"Trial {cause} is wrong for an unknown reason, and {shared}."
                trials[index] = replace(trial, status="suspect", seconds=None, message=message)
    if causes:
        gone = {index for index, trial in enumerate(trials) if trial.status == "suspect"}
        record.retimes[:] = [
            r for r in record.retimes if r.purpose == "drift" or r.trial not in gone
        ]
        record.entries[:] = [
            e for e in record.entries if not (isinstance(e, Traced | Roof) and e.trial in gone)
        ]


def _unexplained(trials: Sequence[Trial]) -> Iterator[int]:
    passed = [each.schedule for each in trials if each.status in ("ok", "suspect")]
    settings = {each.choices + each.parameters for each in passed}
    values = {pair for each in settings for pair in each}
    for index, trial in enumerate(trials):
        made = trial.schedule.choices + trial.schedule.parameters
        if trial.status != "wrong":
            continue
        # Where the journal gives no cause, a value that never passes is one, as is a lone op.
        has_no_cause = not trial.cause and len(trial.schedule.order) > 1 and values.issuperset(made)
        if trial.cause == "unknown" or has_no_cause or made in settings:
            yield index


def _shared(schedule: Schedule, wrong: Schedule, record: Record) -> str:
    """In words, something that may have made the one wrong, and that the other does too."""
    defaults = {each.name: each.default for each in record.header.structure.decisions}
    for name, value in wrong.decisions.items():
        if value != defaults.get(name) and schedule.decisions.get(name) == value:
            return f"this one also has {name} = {value}"
    written, ops = record.trials[0].schedule, wrong.order
    risks = _risks(wrong, written, ops)
    if wrong == written or not (risks.any() or wrong.decisions != written.decisions):
        return "it does nothing that this one does not"
    shared = np.argwhere(risks & _risks(schedule, written, ops))
    if not shared.size:
        return ""
    first, second = shared[0]
    return f"this one also lets {ops[second]} start before {ops[first]} is complete"


@lru_cache(2)
def _risks(schedule: Schedule, written: Schedule, ops: tuple[str, ...]) -> _Pairs:
    """The pairs that it overlaps, or has in an order that is not sure as written."""
    ours, theirs = _precedes(schedule, ops), _precedes(written, ops)
    kept = ours & (theirs | ~_both_in(written, ops))
    return ~ours & ~kept.T & _both_in(schedule, ops) & ~np.eye(len(ops), dtype=bool)


def _both_in(schedule: Schedule, ops: tuple[str, ...]) -> _Pairs:
    present = np.isin(ops, schedule.order)
    return np.outer(present, present)


def _precedes(schedule: Schedule, ops: tuple[str, ...]) -> _Pairs:
    """Whether the first of each pair is sure to be complete when the second starts."""
    marks = dict(zip(ops, np.eye(len(ops), dtype=bool), strict=True))
    complete = dict(complete_at_start(schedule, marks))
    return np.column_stack([np.broadcast_to(complete.get(op, False), len(ops)) for op in ops])
