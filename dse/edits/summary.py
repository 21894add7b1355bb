"""One line that says what changes between two schedules, in the program's own names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from dse.core.schedule import Schedule
from dse.core.structure import DELETED, Op
from dse.edits.change import Change, body_name
from dse.features.wording import Wording, listing

_MOST_NAMED, _MOST_CHARACTERS = 4, 150


def summary(change: Change) -> str:
    """The diff, and not this, says exactly where each line goes."""
    kinds = _deletions_and_decisions, _shifts, _streams, _unblocked, _events
    clauses = [clause for kind in kinds for clause in kind(change)]
    if not clauses:
        return f"change the syncs after {_resynced(change)}"
    shown = len(clauses)
    while shown > 1 and len("; ".join(clauses[:shown])) > _MOST_CHARACTERS:
        shown -= 1
    return "; ".join(clauses[:shown] + (["and more"] if clauses[shown:] else []))


def named_ops(change: Change) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*change.moved, *change.restreamed]))


def _deletions_and_decisions(change: Change) -> Iterator[str]:
    builder, values = change.builder, dict(change.decisions)
    fewer = change.needless_waits - Change(builder, change.after, change.after).needless_waits
    if fewer > 0:
        ops = _resynced(Change(builder, change.before, change.tidied))
        yield f"delete the needless {'syncs' if fewer > 1 else 'sync'} after {ops}"
    own_syncs = builder.structure.sync_decisions
    deleted = [name for name in own_syncs if values.get(name) == DELETED]
    if len(deleted) > 2:
        every = len(deleted) == len(own_syncs)
        yield "delete every device sync" if every else f"delete {len(deleted)} of the device syncs"
        values = {name: value for name, value in values.items() if name not in deleted}
    if values:
        yield Wording(builder.structure).settings(values)


def _shifts(change: Change) -> Iterator[str]:
    old, new, moved = change.old.order, change.new.order, set(change.moved)

    def fixed_ops_before(order: list[str]) -> dict[str, int]:
        return dict(zip(order, accumulate(int(op not in moved) for op in order), strict=True))

    were, are = fixed_ops_before(old), fixed_ops_before(new)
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


def _unblocked(change: Change) -> Iterator[str]:
    old, new = change.old.order, change.new.order

    def in_a_row(ops: Sequence[str], order: list[str]) -> bool:
        first = order.index(ops[0])
        return order[first : first + len(ops)] == list(ops)

    groups = change.builder.structure.blocking_groups(change.after.choices)
    if parted := [ops[0] for ops in groups if in_a_row(ops, old) and not in_a_row(ops, new)]:
        calls = dict.fromkeys(f"MPI_{change.op(op).blocking}" for op in parted)
        yield f"split {listing(calls)} into posts and waits"


def _streams(change: Change) -> Iterator[str]:
    restreamed = change.restreamed
    for stream in dict.fromkeys(restreamed.values()):
        arrivals = [op for op in restreamed if restreamed[op] == stream]
        stayed = [op for op, was in change.old.launches if was == stream and op not in restreamed]
        place = f"the stream of {stayed[0]}" if stayed else "a new stream"
        yield f"put {_names(change, arrivals)} on {place}"


def _events(change: Change) -> Iterator[str]:
    if early := [op for op, is_early in change.events.items() if is_early]:
        yield f"record an event right after {_names(change, early)}"
    elif change.events and not change.subjects:
        yield f"record the event for {_names(change, list(change.events))} just before its wait"


def _resynced(change: Change) -> str:
    """Names the ops that are followed by other syncs than before."""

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
    return _names(change, [op for op in new if old.get(op) != new[op]] or list(new))


def _names(change: Change, given: Sequence[str]) -> str:
    """Like ops go by one name: that of their group, or of their line in an unrolled loop."""
    every, ops = list(map(change.op, change.new.order)), list(map(change.op, given))
    groups, whole_groups = Counter(op.group for op in ops), Counter(op.group for op in every)
    bodies, whole_bodies = Counter(map(body_name, ops)), Counter(map(body_name, every))

    def name(op: Op) -> str:
        if op.group and groups[op.group] == whole_groups[op.group] > 1:
            return f"every {op.group}"
        if bodies[body_name(op)] == whole_bodies[body_name(op)] > 1:
            return f"each {body_name(op)}"
        if op.group and groups[op.group] > 2:
            return f"{groups[op.group]} {op.group} ops"
        return op.name

    names = list(dict.fromkeys(map(name, ops)))
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
    return listing(names)
