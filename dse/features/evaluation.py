"""Answer features, by key, for any schedules."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import networkx as nx
import numpy as np

from dse.core.schedule import Schedule, Value
from dse.core.structure import Structure
from dse.errors import InputError
from dse.features.keys import PARTS, Answer, Moment, moments_of, syncs_in, wait_of
from dse.features.positions import NEVER, NO_STREAM, Positions
from dse.rules.arrays import Bools

DECISION_KINDS = ("is", "among", "at_least", "at_most")
_BLOCK = 1024  # Schedules at a time, which bounds the memory in use.


def evaluate(
    keys: Sequence[Sequence[Any]], structure: Structure, schedules: Sequence[Schedule]
) -> Bools:
    """A row for each schedule and a column for each key.

    `structure` is that of the schedules, and need not be the one that the keys came from. A feature
    is false where an op or a decision that it needs is absent.
    """
    ordering = [column for column, key in enumerate(keys) if key[0] == "before"]
    others = [column for column, key in enumerate(keys) if key[0] != "before"]
    ends = [moment for column in ordering for moment in moments_of(keys[column])]
    moments = {moment: index for index, moment in enumerate(dict.fromkeys(ends))}
    firsts, seconds = np.array([moments[moment] for moment in ends], int).reshape(-1, 2).T
    waits = [wait_of(key) for key in keys if key[0] == "waits"]
    waits += [Moment("host_wait", "") for key in keys if key[0] == "late_waits"]
    answers = np.empty((len(keys), len(schedules)), bool)
    for start in range(0, len(schedules), _BLOCK):
        block = schedules[start : start + _BLOCK]
        part = answers[:, start : start + _BLOCK]
        positions = Positions(structure, block, [*moments, *waits])
        if ordering:
            places = np.array([positions.of(moment) for moment in moments])
            part[ordering] = places[firsts] < np.where(places == NEVER, -1, places)[seconds]
        made = [schedule.decisions for schedule in block]
        for column in others:
            key = keys[column]
            if key[0] in DECISION_KINDS:
                values = [decisions.get(key[1]) for decisions in made]
                verdicts = {value: accepts(key, value) for value in set(values)}
                part[column] = [verdicts[value] for value in values]
            elif key[0] == "eager":
                graph = cache(structure.graph)
                part[column] = [_is_eager(each, graph(each.choices)) for each in block]
            else:
                part[column] = _about_streams(key, positions)
    return answers.T


def follows(
    answers: Sequence[Answer], structure: Structure, schedules: Sequence[Schedule]
) -> Bools:
    """Which schedules meet every condition."""
    met = np.ones(len(schedules), bool)
    # Placing the syncs is the slow part, so it is done only for the schedules that are left.
    of_syncs = [answer for answer in answers if syncs_in(answer[0])]
    for some in ([answer for answer in answers if answer not in of_syncs], of_syncs):
        if some:
            left = [schedules[row] for row in np.flatnonzero(met).tolist()]
            matrix = evaluate([key for key, _ in some], structure, left)
            met[met.copy()] = np.all(matrix == [truth for _, truth in some], axis=1)
    return met


def first_followed(
    rules: Sequence[Sequence[Answer]], structure: Structure, schedules: Sequence[Schedule]
) -> list[int]:
    """For each schedule, the index of the first rule whose conditions it meets."""
    keys = list(dict.fromkeys(key for rule in rules for key, _ in rule))
    answers = dict(zip(keys, evaluate(keys, structure, schedules).T, strict=True))
    met = np.ones((len(rules), len(schedules)), bool)
    for row, rule in zip(met, rules, strict=True):
        for key, truth in rule:
            row &= answers[key] == truth
    return [int(index) for index in met.argmax(axis=0)]


def accepts(key: Sequence[Any], value: Value | None) -> bool:
    """The answer of a decision's feature for a value, which is None if the decision is absent."""
    if key[0] in ("is", "among"):
        return value in (tuple(each) if isinstance(each, list) else each for each in key[2:])
    if value is None or isinstance(value, str | tuple):
        return False
    return bool(value >= key[2] if key[0] == "at_least" else value <= key[2])


def hold_up(name: str, graph: nx.DiGraph) -> int:
    """2 for a wait for a message, 1 for a call that needs a kernel's result, and else 0."""
    op = graph.nodes[name]["op"]
    if op.kind == "wait":
        return 2
    after_kernel = any(graph.nodes[each]["op"].on_stream for each in graph.pred[name])
    return 1 if after_kernel and not op.on_stream else 0


def _is_eager(schedule: Schedule, graph: nx.DiGraph) -> bool:
    issued: dict[str, int] = {}
    waits = [-1, -1, -1]  # For each hold-up, the latest step with a greater one.
    for step, (kind, op, _, _) in enumerate(schedule.steps):
        level = hold_up(op, graph) if op else int(kind == "host_wait")
        if op:
            if max((issued.get(each, step) for each in graph.pred[op]), default=-1) < waits[level]:
                return False
            issued[op] = step
        if not op or level == 2:
            waits[:level] = [step] * level
    return True


def _about_streams(key: Sequence[Any], positions: Positions) -> Bools:
    match key:
        case ("same_stream", first, second):
            stream = positions.stream(first)
            answers = (stream == positions.stream(second)) & (stream != NO_STREAM)
        case ("alone", op):
            stream = positions.stream(op)
            users = (positions.streams("") == stream[:, None]).sum(axis=1)
            answers = (users == 1) & (stream != NO_STREAM)
        case ("late_waits",):
            answers = positions.waits_late()
        case ("next", *_):
            first, second = map(positions.turn, moments_of(key))
            answers = second == first + 1
        case ("waits", _, _):
            answers = positions.of(wait_of(key)) != NEVER
        case ("shares", group, part, op):
            streams = positions.streams(group)
            present = streams != NO_STREAM
            sharing = (present & (streams == positions.stream(op)[:, None])).sum(axis=1)
            answers = (sharing > 0) & (sharing >= PARTS[part] * present.sum(axis=1))
        case ("spread", group, count):
            streams = np.sort(positions.streams(group), axis=1)
            answers = (np.diff(streams, axis=1, prepend=NO_STREAM) > 0).sum(axis=1) >= count
        case ("syncs", kind, count):
            answers = positions.count(kind) >= count
        case _:
            raise InputError(f"{list(key)!r} is not the key of a feature.")
    return np.asarray(answers, bool)
