"""What a program says of its ops' streams, and of which ops must not run together."""

from collections import defaultdict
from itertools import combinations

from dse.core.structure import Op, compatible, holds
from dse.errors import ProgramError, unknown_name
from dse.program.buffers import overlap, whole
from dse.program.edges import named_by
from dse.program.statements import Draft


def pins_of(draft: Draft) -> dict[Op, int]:
    pins: dict[Op, int] = {}
    for constraint in draft.constraints:
        if constraint.stream is None:
            continue
        for name in constraint.ops:
            named = named_by(constraint, name, draft.statements)
            on_streams = [statement for statement in named if statement.op.on_stream]
            if not on_streams:
                raise ProgramError(
                    f"{constraint.source}: {name} runs on the host, so it has no stream to pin."
                )
            for statement in on_streams:
                if not holds(constraint.when, dict(statement.op.when)):
                    raise ProgramError(
                        f"{constraint.source}: Pin {statement} outside the alternatives that it "
                        f"is not part of."
                    )
                if pins.setdefault(statement.op, constraint.stream) != constraint.stream:
                    raise ProgramError(f"{constraint.source}: {statement} has two different pins.")
    return pins


def priorities_of(draft: Draft) -> dict[Op, str]:
    """The parameter that sets the priority of each op that has one."""
    called = defaultdict(list)
    for statement in draft.statements:
        op = (statement.piece_of or statement).op
        for name in {op.name, op.name.removesuffix(f"@{op.iteration}"), op.group or op.name}:
            called[name].append(statement)
    priorities: dict[Op, str] = {}
    for parameter, wish in draft.priorities:
        for name in wish.ops:
            named = called.get(wish.scope + name) or called.get(name)
            if not named:
                raise ProgramError(f"{wish.source}: {unknown_name('op or group', name, called)}")
            if not any(statement.op.on_stream for statement in named):
                raise ProgramError(
                    f"{wish.source}: {name} runs on the host, so it has no priority."
                )
            for each in named:
                applies = each.op.on_stream and compatible(each.op.when, dict(wish.when))
                if applies and priorities.setdefault(each.op, parameter) != parameter:
                    raise ProgramError(
                        f"{wish.source}: {each} already has the {priorities[each.op]}."
                    )
    return priorities


def exclusions_of(draft: Draft) -> dict[str, set[str]]:
    """For each op, the others that accumulate into the same memory, unless both are atomic."""
    by_buffer = defaultdict(list)
    for statement in draft.statements:
        for buffer in statement.accumulates:
            by_buffer[whole(buffer)].append((statement.op, buffer, buffer in statement.atomics))
    exclusions: dict[str, set[str]] = defaultdict(set)
    for sharing in by_buffer.values():
        for (a, ours, is_atomic), (b, theirs, is_atomic_too) in combinations(sharing, 2):
            if a.name == b.name or (is_atomic and is_atomic_too):
                continue
            if overlap(ours, theirs) and compatible(a.when, dict(b.when)):
                exclusions[a.name].add(b.name)
                exclusions[b.name].add(a.name)
    return exclusions
