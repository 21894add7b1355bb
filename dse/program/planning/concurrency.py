"""What a program says of its ops' streams, and of which ops must not run together."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from dse.core.structure import Op, compatible, holds
from dse.errors import ProgramError
from dse.program.buffers import overlap, whole
from dse.program.edges import by_name, named_by
from dse.program.statements import Constraint, Draft, Statement


def pins_of(draft: Draft) -> dict[Op, int]:
    pins: dict[Op, int] = {}
    called = by_name(draft.statements)
    for stream, pin in draft.pins:
        for each in _on_streams(pin, called, "op", lacks="stream to pin"):
            if not holds(pin.when, dict(each.op.when)):
                raise ProgramError(
                    f"{pin.source}: Pin {each} outside the alternatives that it is not part of."
                )
            if pins.setdefault(each.op, stream) != stream:
                raise ProgramError(f"{pin.source}: {each} has two different pins.")
    return pins


def priorities_of(draft: Draft) -> dict[Op, str]:
    """The parameter that sets the priority of each op that has one."""
    priorities: dict[Op, str] = {}
    called = by_name(draft.statements, groups=True)
    for parameter, wish in draft.priorities:
        for each in _on_streams(wish, called, "op or group", lacks="priority"):
            if priorities.setdefault(each.op, parameter) != parameter:
                raise ProgramError(f"{wish.source}: {each} already has the {priorities[each.op]}.")
    return priorities


def _on_streams(
    wish: Constraint, called: dict[str, list[Statement]], what: str, lacks: str
) -> Iterator[Statement]:
    for name in wish.ops:
        named = [each for each in named_by(wish, name, called, what) if each.op.on_stream]
        if not named:
            raise ProgramError(f"{wish.source}: {name} runs on the host, so it has no {lacks}.")
        yield from (each for each in named if compatible(each.op.when, dict(wish.when)))


def exclusions_of(draft: Draft) -> dict[str, set[str]]:
    """For each op, the others that accumulate into the same memory, unless both are atomic."""
    by_buffer = defaultdict(list)
    for statement in draft.statements:
        for access in statement.accesses:
            if access.adds:
                by_buffer[whole(access.cells)].append((statement.op, access))
    exclusions: dict[str, set[str]] = defaultdict(set)
    for sharing in by_buffer.values():
        for (a, ours), (b, theirs) in combinations(sharing, 2):
            if a.name == b.name or ours.mode == theirs.mode == "atomic":
                continue
            if overlap(ours.cells, theirs.cells) and compatible(a.when, dict(b.when)):
                exclusions[a.name].add(b.name)
                exclusions[b.name].add(a.name)
    return exclusions
