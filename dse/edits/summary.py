"""One line that says what changes between two schedules, in the program's own names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dse.core.schedule import Schedule
from dse.core.structure import DELETED
from dse.edits.change import Change, body_name
from dse.features.wording import Wording, listing

_MOST_NAMED, _MOST_CHARACTERS = 4, 150


def summary(change: Change) -> str:
    """The diff, and not this, says exactly where each line goes."""
    clauses = [*_needless_syncs(change), *_decisions(change), *_shifts(change), *_streams(change)]
    clauses += [*_unblocked(change), *_events(change)]
    clauses = clauses or [f"change the syncs after {_names(change, _resynced(change))}"]
    shown = len(clauses)
    while shown > 1 and len("; ".join(clauses[:shown])) > _MOST_CHARACTERS:
        shown -= 1
    return "; ".join(clauses[:shown] + (["and more"] if clauses[shown:] else []))


def named_ops(change: Change) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*change.moved, *change.restreamed]))


def _needless_syncs(change: Change) -> Iterator[str]:
    deleted = (
        change.needless_waits - Change(change.builder, change.after, change.after).needless_waits
    )
    if deleted > 0:
        syncs = "syncs" if deleted > 1 else "sync"
        tidied = Change(change.builder, change.before, change.tidied)
        yield f"delete the needless {syncs} after {_names(tidied, _resynced(tidied))}"


def _decisions(change: Change) -> Iterator[str]:
    structure, values = change.builder.structure, dict(change.decisions)
    deleted = [name for name in structure.sync_decisions if values.get(name) == DELETED]
    if len(deleted) > 2:
        every = len(deleted) == len(structure.sync_decisions)
        yield "delete every device sync" if every else f"delete {len(deleted)} of the device syncs"
        values = {name: value for name, value in values.items() if name not in deleted}
    if values:
        yield Wording(structure).settings(values)


def _unblocked(change: Change) -> Iterator[str]:
    def in_a_row(ops: Sequence[str], order: Sequence[str]) -> bool:
        first = order.index(ops[0])
        return list(order[first : first + len(ops)]) == list(ops)

    parted = [
        group[0]
        for group in change.builder.structure.blocking_groups(change.after.choices)
        if in_a_row(group, change.old.order) and not in_a_row(group, change.new.order)
    ]
    if parted:
        calls = dict.fromkeys(f"MPI_{change.op(op).blocking}" for op in parted)
        yield f"split {listing(calls)} into posts and waits"


def _shifts(change: Change) -> Iterator[str]:
    old, new = change.old.order, change.new.order
    moved = set(change.moved)
    were, are = _fixed_ops_before(old, moved), _fixed_ops_before(new, moved)
    up = [op for op in change.moved if are[op] <= were.get(op, 0)]
    down = [op for op in change.moved if are[op] > were.get(op, 0)]
    for ops in filter(None, (up, down)):
        first, end = new.index(ops[0]), new.index(ops[-1]) + 1
        if end - first > len(ops):
            yield f"move {_names(change, ops)} {'up' if ops is up else 'down'}"
        elif ops is up and end < len(new):
            yield f"move {_names(change, ops)} up to just before {new[end]}"
        else:
            yield f"move {_names(change, ops)} down to just after {new[first - 1]}"


def _fixed_ops_before(order: Sequence[str], moved: set[str]) -> dict[str, int]:
    counts, fixed = {}, 0
    for op in order:
        counts[op] = fixed
        fixed += op not in moved
    return counts


def _streams(change: Change) -> Iterator[str]:
    arrivals = defaultdict(list)
    for op, stream in change.restreamed.items():
        arrivals[stream].append(op)
    for stream, ops in arrivals.items():
        stayed = (
            op for op, s in change.old.launches if s == stream and op not in change.restreamed
        )
        neighbour = next(stayed, None)
        place = f"the stream of {neighbour}" if neighbour else "a new stream"
        yield f"put {_names(change, ops)} on {place}"


def _events(change: Change) -> Iterator[str]:
    if early := [op for op, is_early in change.events.items() if is_early]:
        yield f"record an event right after {_names(change, early)}"
    elif change.events and not change.moved and not change.restreamed and not change.decisions:
        yield f"record the event for {_names(change, list(change.events))} just before its wait"


def _resynced(change: Change) -> list[str]:
    """The ops that are followed by other syncs than before."""

    def syncs_after(schedule: Schedule) -> dict[str, list[tuple[str, int | None]]]:
        syncs: dict[str, list[tuple[str, int | None]]] = {op: [] for op in schedule.order}
        last = schedule.order[0]
        for step in schedule.steps:
            last = step.op or last
            if step.op is None:
                syncs[last].append((step.kind, step.stream))
        return syncs

    old, new = syncs_after(change.before), syncs_after(change.after)
    # If only the events that they wait for differ, no one op is to blame.
    return [op for op in new if old.get(op) != new[op]] or list(new)


def _names(change: Change, ops: Sequence[str]) -> str:
    """Like ops go by one name: that of their group, or of their line in an unrolled loop."""
    groups, bodies = defaultdict(set), defaultdict(set)
    for op in change.builder.dag(change.after.choices).ops:
        groups[op.group].add(op.name)
        bodies[body_name(op)].add(op.name)
    given, names = set(ops), []
    for op in map(change.op, ops):
        group, body = groups[op.group] if op.group else {op.name}, bodies[body_name(op)]
        if len(group) > 1 and group <= given:
            names.append(f"every {op.group}")
        elif len(body) > 1 and body <= given:
            names.append(f"each {body_name(op)}")
        elif len(group & given) > 2:
            names.append(f"{len(group & given)} {op.group} ops")
        else:
            names.append(op.name)
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
    return listing(names)
