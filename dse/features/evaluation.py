"""Answer features, by key, for any schedules."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import networkx as nx
import numpy as np

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.errors import InputError
from dse.features.keys import DECISION_KINDS, PARTS, Answer, Moment, accepts, moments_of
from dse.features.positions import NEVER, Positions, Syncs
from dse.rules.arrays import Bools

_BLOCK = 1024  # Schedules at a time, which bounds the memory in use.


def evaluate(
    keys: Sequence[Sequence[Any]], structure: Structure, schedules: Sequence[Schedule]
) -> Bools:
    """A row for each schedule and a column for each key.

    `structure` is that of the schedules, and need not be the one that the keys came from. A feature
    is false where an op or a decision that it needs is absent.
    """
    answers = np.empty((len(keys), len(schedules)), bool)
    for start in range(0, len(schedules), _BLOCK):
        positions = Positions(structure, schedules[start : start + _BLOCK])
        for row, key in zip(answers, keys, strict=True):
            row[start : start + _BLOCK] = _answers(key, positions)
    return answers.T


def meets(answers: Sequence[Answer], structure: Structure, schedules: Sequence[Schedule]) -> Bools:
    """A row for each schedule and a column for each condition."""
    matrix = evaluate([key for key, _ in answers], structure, schedules)
    return np.asarray(matrix == [truth for _, truth in answers])


def follows(
    answers: Sequence[Answer], structure: Structure, schedules: Sequence[Schedule]
) -> Bools:
    """Which schedules meet every condition."""
    return np.asarray(meets(answers, structure, schedules).all(axis=1))


def first_followed(
    rules: Sequence[Sequence[Answer]], structure: Structure, schedules: Sequence[Schedule]
) -> list[int]:
    """For each schedule, the index of the first rule whose conditions it meets."""
    answers = list({answer for rule in rules for answer in rule})
    met = meets(answers, structure, schedules)
    followed = [met[:, list(map(answers.index, rule))].all(axis=1) for rule in rules]
    return [int(index) for index in np.argmax(followed, axis=0)]


def _answers(key: Sequence[Any], positions: Positions) -> Any:
    """An array or a list, with a truth for each schedule."""
    schedules = positions.schedules
    match key:
        case ("before", *_):
            first, second = map(positions.of, moments_of(key))
            return (first < second) & (second != NEVER)
        case ("next", *_):
            first, second = (positions.of(each._replace(kind="turn")) for each in moments_of(key))
            return second == first + 1
        case ("same_stream", op, other):
            stream = positions.of_op("stream", op)
            return (stream == positions.of_op("stream", other)) & (stream != NEVER)
        case ("alone", op):
            stream = positions.of_op("stream", op)
            users = (positions.of_group("stream", "") == stream).sum(axis=0)
            return (users == 1) & (stream != NEVER)
        case ("shares", group, part, op):
            streams = positions.of_group("stream", group)
            present = streams != NEVER
            sharing = (present & (streams == positions.of_op("stream", op))).sum(axis=0)
            return (sharing > 0) & (sharing >= PARTS[part] * present.sum(axis=0))
        case ("spread", group, count):
            by_schedule = positions.of_group("stream", group).T.tolist()
            return [len(set(streams) - {NEVER}) >= count for streams in by_schedule]
        case ("waits", op, waiter):
            return positions.of(Moment("stream_wait", op, waiter=waiter)) != NEVER
        case ("syncs", kind, count):
            return [counts[kind] >= count for counts in positions.step_counts]
        case ("late_waits",):
            waits_late = partial(_waits_late, set(positions.structure.sync_pairs))
            return list(map(waits_late, schedules, positions.syncs))
        case ("eager",):
            graph = cache(positions.structure.graph)
            return [_is_eager(each, graph(each.choices)) for each in schedules]
        case (kind, name, *_) if kind in DECISION_KINDS:
            values = [decisions.get(name) for decisions in positions.decisions]
            verdicts = {value: accepts(key, value) for value in set(values)}
            return [verdicts[value] for value in values]
    raise InputError(f"{list(key)!r} is not the key of a feature.")


def _waits_late(needs: set[tuple[str, str]], schedule: Schedule, syncs: Syncs) -> bool:
    """Whether every host wait comes just before a host op that needs it, or at the end."""
    waits: set[int] = set()  # The steps of those since the last op.
    for step, (kind, op, stream, _) in enumerate(schedule.steps):
        if kind == "host_wait":
            waits.add(step)
        elif op and waits:
            needed = {wait for kernel, wait in syncs.waited.items() if (kernel, op) in needs}
            if stream is not None or not waits <= needed:
                return False
            waits = set()
    return True


def hold_up(name: str, graph: nx.DiGraph) -> int:
    """2 for a wait for a message, 1 for a call that needs a kernel's result, and else 0."""
    op = graph.nodes[name]["op"]
    if op.kind == "wait":
        return 2
    after_kernel = any(graph.nodes[each]["op"].on_stream for each in graph.pred[name])
    return 1 if after_kernel and not op.on_stream else 0


def _is_eager(schedule: Schedule, graph: nx.DiGraph) -> bool:
    """Whether no op was ready at a wait, and came after it, though its `hold_up` is less."""
    issued: dict[str, int] = {}
    last_wait = [-1, -1, -1]  # By hold-up, the latest wait that such an op should have preceded.
    for step, (kind, op, _, _) in enumerate(schedule.steps):
        if kind == "host_wait":
            last_wait[0] = step
        elif op:
            level = hold_up(op, graph)
            ready_since = max((issued.get(each, step) for each in graph.pred[op]), default=-1)
            if ready_since < last_wait[level]:
                return False
            issued[op] = step
            if level == 2:
                last_wait[0] = last_wait[1] = step
    return True
