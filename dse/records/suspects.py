"""Withdraw the trials that may share the cause of a wrong answer which nothing explains.

They passed, but perhaps by luck. The journal keeps them as they were measured.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dse.core.journal import Roof, Traced
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.trial import Trial

_Pairs = NDArray[np.bool_]


def withdraw_suspects(record: Record, since: int = 0) -> None:
    """`since` is how many of the trials have been through this already."""
    structure, trials = record.header.structure, record.trials
    if record.header.backend == "replay" or structure.observed:
        return
    causes = [index for index, trial in enumerate(trials) if _is_unexplained(trial, record)]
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


def _is_unexplained(trial: Trial, record: Record) -> bool:
    if trial.status != "wrong" or trial.cause:
        return trial.cause == "unknown"
    # A run that does not say. A value that never passes, or the only op's values, explain it.
    passed = (each for each in record.trials if each.status in ("ok", "suspect"))
    values = {pair for each in passed for pair in each.schedule.decisions.items()}
    return len(trial.schedule.order) > 1 and trial.schedule.decisions.items() <= values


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
    places = {name: place for place, name in enumerate(ops)}
    pairs, nothing = np.zeros((len(ops), len(ops)), bool), np.zeros(len(ops), bool)
    done: dict[int | None, _Pairs] = {}  # By stream; the host is None.
    events: dict[int | None, _Pairs] = {}
    for step in schedule.steps:
        known = done.get(step.stream, nothing) | done.get(None, nothing)
        if step.op in places:
            pairs[:, places[step.op]] = known
            known[places[step.op]] = True
        elif step.kind == "record":
            events[step.event] = known
        elif step.op is None:
            known |= events.get(step.event, nothing)
        done[step.stream] = known
    return pairs
