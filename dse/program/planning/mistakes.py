"""Refuse a program that could not be right, citing the lines at fault."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import networkx as nx

from dse.core.schedule import Value
from dse.core.structure import Structure, holds
from dse.core.transfers import KINDS
from dse.errors import ProgramError
from dse.program.buffers import Buffer, overlap, whole
from dse.program.post import Post
from dse.program.statements import Draft, Statement, Wait

MAX_OPS = 2_000


def check_statements(draft: Draft, choices: Mapping[str, Value]) -> None:
    """Check the program as it reads under one set of choices."""
    statements = [each for each in draft.statements if holds(each.op.when, choices)]
    if not 1 <= len(statements) <= MAX_OPS:
        raise ProgramError(
            f"{draft.name} has {len(statements):,} ops, but must have from 1 to {MAX_OPS:,}."
        )
    declared = (each for each in draft.buffers if holds(each.when, choices))
    _check_unique("buffer", ((each.buffer.name, each.source) for each in declared))
    _check_unique("op", ((each.op.name, each.op.source) for each in statements))
    _check_messages(statements)
    written = _check_accesses(statements)
    for expectation in draft.expectations:
        buffer = expectation.buffer
        if holds(expectation.when, choices) and buffer.size and not _is_written(buffer, written):
            raise ProgramError(
                f"The check at {expectation.source} is of '{buffer.name}', which no op writes."
            )


def check_staged_names(statements: Sequence[Statement]) -> None:
    copies = {each.op.name: each for each in statements if each.op.staging}
    for statement in statements:
        if not statement.op.staging and (copy := copies.get(statement.op.name)):
            raise ProgramError(
                f"{statement} has the name of the copy that stages the transfer at "
                f"{copy.op.source} through host memory. Give it another."
            )


def check_acyclic(draft: Draft, structure: Structure, choices: Mapping[str, Value]) -> None:
    graph = structure.graph(choices)
    if nx.is_directed_acyclic_graph(graph):
        return
    lines = ["These ops form a cycle, so none of them can start:"]
    for before, after in nx.find_cycle(graph):
        first, second = graph.nodes[before]["op"], graph.nodes[after]["op"]
        places = [
            f" at {constraint.source}"
            for constraint in draft.constraints
            for a, b in combinations(constraint.ops, 2)
            if before in (a, constraint.scope + a) and after in (b, constraint.scope + b)
        ]
        lines.append(
            f"  {before} ({first.source}) before {after} ({second.source}): "
            f"{graph.edges[before, after]['reason']}{''.join(places[:1])}"
        )
    raise ProgramError("\n".join(lines))


def _check_unique(what: str, names: Iterable[tuple[str, str]]) -> None:
    seen: dict[str, str] = {}
    for name, source in names:
        if name in seen:
            raise ProgramError(
                f"The {what} name '{name}' is used at {seen[name]} and again at {source}. "
                f"Give each its own name; posts take name=, and each is waited for once."
            )
        seen[name] = source


def _check_messages(statements: Sequence[Statement]) -> None:
    posts: dict[str | None, list[Statement]] = defaultdict(list)
    first_wait: dict[str | None, Statement] = {}
    for statement in statements:
        message = statement.op.message
        if statement.op.kind == "wait":
            first_wait.setdefault(message, statement)
        elif statement.op.kind == "post":
            if message in first_wait:
                raise ProgramError(
                    f"{first_wait[message]} can block for ever: its peer has yet to reach "
                    f"{statement}. Post both sides before waiting for either."
                )
            posts[message].append(statement)
    for post, *others in posts.values():
        if (partner := post.op.transfer_kind.partner) and not others:
            raise ProgramError(
                f"{post} has no {KINDS[partner].noun} of the same name. Every rank writes both; "
                f"pass None as the peer where a rank takes no part."
            )


def _is_written(buffer: Buffer, others: Mapping[Buffer, list[Buffer]]) -> bool:
    # A part that is empty on this rank meets nothing, so any write to its buffer has to do.
    written = others.get(whole(buffer), ())
    return any(not buffer.size or overlap(buffer, other) for other in written)


def _check_accesses(statements: Sequence[Statement]) -> dict[Buffer, list[Buffer]]:
    written: dict[Buffer, list[Buffer]] = defaultdict(list)
    in_flight: list[Statement] = []
    for statement in statements:
        if isinstance(statement.action, Wait):
            if statement.action.post not in in_flight:
                raise ProgramError(f"{statement} waits for a post of another program.")
            in_flight.remove(statement.action.post)
            continue
        for post in in_flight:
            _check_untouched(statement, post)
        needed = () if statement.piece_of else statement.reads  # The whole kernel was checked.
        if isinstance(action := statement.action, Post):
            # A root that was given None may only disagree on who is the root.
            sent = (action.buffers["send"],) if action.uses("send") else ()
            needed = tuple(buffer for buffer in sent if buffer.size)
        for buffer in needed:
            if whole(buffer).initial is None and not _is_written(buffer, written):
                raise ProgramError(
                    f"{statement} reads '{buffer.name}', but nothing has written it.\n"
                    f"Write it before this line, or declare it with input()."
                )
        for buffer in statement.writes:
            written[whole(buffer)].append(buffer)
        if statement.op.kind == "post":
            in_flight.append(statement)
    if in_flight:
        raise ProgramError(f"{in_flight[0]} is never waited for. Pass what it returns to wait().")
    return written


def _check_untouched(statement: Statement, post: Statement) -> None:
    for verb, touched, held in (
        ("reads", statement.reads, post.writes),
        ("writes", statement.writes, post.reads + post.writes),
    ):
        for buffer in touched:
            if any(overlap(buffer, other) for other in held):
                transfer = post.op.transfer_kind.noun
                raise ProgramError(
                    f"{statement} {verb} '{buffer.name}', but the {transfer} posted at "
                    f"{post.op.source} is still in flight.\n"
                    f"Wait for the {transfer} before this line."
                )
