"""A feature's key says what it asks of a schedule, in names and plain JSON values.

    ("before", *moment, *moment)     both moments happen, and the first is strictly earlier
    ("next", *moment, *moment)       two launches, with no other op between them
    ("same_stream", op, op)          both run, on one stream
    ("alone", op)                    it runs on a stream that no other op uses
    ("late_waits",)                  each host wait comes just before a call that needs it
    ("eager",)                       the host never waits while a ready op has a lesser `hold_up`
    ("waits", op, waiter)            waiter's stream waits for an event that covers op
    ("shares", group, part, op)      some or all of the group is on op's stream
    ("spread", group, count)         the group uses at least so many streams; "" is every op
    ("syncs", kind, count)           there are at least so many steps of this kind
    ("is", decision, value)          the decision is made, and so
    ("at_least", decision, value)    the decision is made, and is this number or more
    ("at_most", decision, value)     the decision is made, and is this number or less
    ("among", decision, *values)     the decision is made, and is one of these

A list that came back from JSON serves as well as the tuple.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from dse.core.schedule import Value
from dse.core.structure import Structure

Key = tuple[Any, ...]
Answer = tuple[Key, bool]
DECISION_KINDS = ("is", "among", "at_least", "at_most")
PARTS = {"some": 0.0, "all": 1.0}
RANKS = ("first", "last")


class Moment(NamedTuple):
    """A place among a schedule's steps, named by what happens there and never by a number.

    run          the op is launched
    record       the first event after the op is recorded on its stream
    host_wait    the host first waits for an event that covers the op
    stream_wait  `waiter`'s stream first waits for an event that covers the op, before `waiter`

    One sync may be the moment of several ops. With a `rank`, `name` is a group, and this is the
    first or last of its members' moments.
    """

    kind: str
    name: str
    rank: str = ""
    waiter: str = ""


def answers_from_json(answers: Sequence[Any]) -> tuple[Answer, ...]:
    """JSON has made lists of the keys, and of any value that was a tuple."""
    return tuple(
        (tuple(tuple(part) if isinstance(part, list) else part for part in key), bool(truth))
        for key, truth in answers
    )


def before(first: Moment, second: Moment) -> Key:
    return ("before", *first, *second)


def moments_of(key: Sequence[Any]) -> tuple[Moment, Moment]:
    """The two moments of a `before` or `next` key."""
    return Moment(*key[1:5]), Moment(*key[5:9])


def accepts(key: Sequence[Any], value: Value | None) -> bool:
    """The answer of a decision's feature for a value, which is None if the decision is absent."""
    if key[0] in ("is", "among"):
        return value in (tuple(each) if isinstance(each, list) else each for each in key[2:])
    if value is None or isinstance(value, str | tuple):
        return False
    return bool(value >= key[2] if key[0] == "at_least" else value <= key[2])


def can_tie(first: Moment, second: Moment) -> bool:
    """Whether two moments can be one step."""
    if first.kind != second.kind:
        return False
    return first.kind != "run" or (first.name == second.name and bool(first.rank))


def groups_of(structure: Structure) -> dict[str, list[str]]:
    """The names of each group's ops."""
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for op in structure.ops:
        if op.group:
            groups[op.group][op.name] = None
    return {group: list(members) for group, members in groups.items()}
