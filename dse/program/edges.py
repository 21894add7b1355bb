"""Infer the DAG from reads and writes, from messages and from the user's constraints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from dse.core.schedule import Assignment
from dse.core.structure import Edge, compatible
from dse.errors import ProgramError, unknown_name
from dse.program.buffers import Buffer, contains, overlap, whole
from dse.program.statements import Constraint, Statement, Wait

_Access = tuple[Statement, Buffer, bool]  # The flag tells a write from a read.
_REASONS = {
    (True, False): "{after} reads '{buffer}', which {before} writes",
    (False, True): "{after} overwrites '{buffer}', which {before} reads",
    (True, True): "{before} and {after} both write '{buffer}'",
}


def infer_edges(statements: Sequence[Statement], constraints: Iterable[Constraint]) -> list[Edge]:
    """The edges of every alternative. Each holds wherever both of its ops exist."""
    edges: dict[tuple[str, str, frozenset[object]], Edge] = {}
    inferred = [*_message_edges(statements), *_data_edges(statements)]
    for edge in (
        *inferred,
        *_sync_edges(statements, inferred),
        *_explicit_edges(statements, constraints),
    ):
        edges.setdefault((edge.before, edge.after, frozenset(edge.when)), edge)
    return list(edges.values())


def named_by(constraint: Constraint, name: str, statements: Sequence[Statement]) -> list[Statement]:
    """The statements that a constraint means by `name`, looking in its sub-program first."""
    for full_name in (f"{constraint.scope}{name}", name):
        found = [each for each in statements if full_name in (each.op.name, each.op.piece_of)]
        if found:
            return [s for s in found if compatible(s.op.when, dict(constraint.when))]
    error = unknown_name("op", str(name), (statement.op.name for statement in statements))
    raise ProgramError(f"{constraint.source}: {error}")


def _edge(
    before: Statement, after: Statement, reason: str, when: Assignment = ()
) -> Iterator[Edge]:
    if compatible(before.op.when, dict(after.op.when)):
        joint = tuple(dict.fromkeys(before.op.when + after.op.when + when))
        yield Edge(before.op.name, after.op.name, reason, joint)


def _data_edges(statements: Sequence[Statement]) -> Iterator[Edge]:
    history: dict[Buffer, list[_Access]] = defaultdict(list)
    for statement in statements:
        accesses = [(statement, buffer, False) for buffer in statement.reads]
        accesses += [(statement, buffer, True) for buffer in statement.writes]
        for access in accesses:
            yield from _conflicts(access, history[whole(access[1])])
        for access in accesses:
            history[whole(access[1])].append(access)


def _conflicts(access: _Access, history: list[_Access]) -> Iterator[Edge]:
    statement, buffer, writes = access
    for earlier, touched, wrote in reversed(history):
        summed = touched in earlier.accumulates
        if summed and buffer in statement.accumulates:
            continue  # They only exclude each other.
        if (writes or wrote) and overlap(buffer, touched):
            reason = _REASONS[wrote, writes].format(
                before=earlier.op.name, after=statement.op.name, buffer=touched.name
            )
            yield from _edge(earlier, statement, reason)
            always_there = set(earlier.op.when) <= set(statement.op.when)
            if wrote and not summed and always_there and contains(touched, buffer):
                return  # Whatever came before is already ordered before this write.


def _message_edges(statements: Sequence[Statement]) -> Iterator[Edge]:
    posts = defaultdict(list)
    for statement in statements:
        if statement.op.kind == "post":
            posts[statement.op.message].append(statement)
    for wait in statements:
        if isinstance(wait.action, Wait):
            for post in posts[wait.op.message]:
                if post.op.transfer == wait.op.transfer:
                    yield from _edge(post, wait, f"{wait.op.name} completes {post.op.name}")
                else:
                    reason = f"{wait.op.name} can block until the peer reaches {post.op.name}"
                    yield from _edge(post, wait, reason)


def _sync_edges(statements: Sequence[Statement], inferred: Sequence[Edge]) -> Iterator[Edge]:
    """While a device sync is kept, every op stays on its side of it."""
    syncs = [each for each in statements if each.op.kind == "sync"]
    if not syncs:
        return
    successors, predecessors = defaultdict(list), defaultdict(list)
    for edge in inferred:
        successors[edge.before].append((edge.after, edge.when))
        predecessors[edge.after].append((edge.before, edge.when))
    for sync in syncs:
        place = statements.index(sync)
        for earlier in _nearest(sync, statements[:place][::-1], successors):
            yield from _edge(earlier, sync, f"{sync.op.name} waits for all that is before it")
        for later in _nearest(sync, statements[place + 1 :], predecessors):
            yield from _edge(sync, later, f"{later.op.name} is written after {sync.op.name}")


def _nearest(
    sync: Statement, outward: Sequence[Statement], tied: Mapping[str, list[tuple[str, Assignment]]]
) -> Iterator[Statement]:
    """The statements on one side of a sync that no nearer one holds on that side."""
    nearer: dict[str, list[set[object]]] = defaultdict(list)
    for each in outward:
        given = {*each.op.when, *sync.op.when}
        held = any(
            given.issuperset(when) and any(map(given.issuperset, nearer[other]))
            for other, when in tied[each.op.name]
        )
        # Two syncs need an edge only where nothing stands between them.
        between = each.op.kind == "sync" and any(
            given.issuperset(when) for whens in nearer.values() for when in whens
        )
        if not held and not between:
            yield each
        if each.op.kind == "sync" and set(each.op.when) <= set(sync.op.when):
            return  # It is there whenever this one is, and holds the rest.
        if each.op.kind != "sync":
            nearer[each.op.name].append(set(each.op.when))


def _explicit_edges(
    statements: Sequence[Statement], constraints: Iterable[Constraint]
) -> Iterator[Edge]:
    for constraint in constraints:
        if constraint.stream is None:
            named = [named_by(constraint, name, statements) for name in constraint.ops]
            earlier: list[Statement] = []
            for later in named:
                for before, after in product(earlier, later):
                    yield from _edge(before, after, "the program fixes this order", constraint.when)
                # The chain must hold across an op that some alternatives lack.
                always_there = any(set(each.op.when) <= set(constraint.when) for each in later)
                earlier = later if always_there else earlier + later
