"""Infer the DAG from reads and writes, from messages and from the user's constraints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from dse.core.schedule import Assignment
from dse.core.structure import Edge, compatible
from dse.errors import ProgramError, unknown_name
from dse.program.access import Access
from dse.program.buffers import Buffer, contains, overlap, whole
from dse.program.statements import Constraint, Statement, Wait

_Use = tuple[Statement, Access, bool]  # The flag tells a write from a read. An update is both.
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


def by_name(statements: Iterable[Statement], groups: bool = False) -> dict[str, list[Statement]]:
    """A cut kernel's name means its pieces too. With `groups`, a name means all its iterations."""
    called = defaultdict(list)
    for statement in statements:
        op = (statement.piece_of or statement).op
        names = [op.name, statement.op.name]
        if groups:
            names += [op.name.removesuffix(f"@{op.iteration}"), op.group or op.name]
        for name in dict.fromkeys(names):
            called[name].append(statement)
    return called


def named_by(
    constraint: Constraint, name: str, called: Mapping[str, list[Statement]], what: str = "op"
) -> list[Statement]:
    """The statements that a constraint means by `name`, looking in its sub-program first."""
    if found := called.get(constraint.scope + name) or called.get(name):
        return found
    raise ProgramError(f"{constraint.source}: {unknown_name(what, name, called)}")


def _edge(
    before: Statement, after: Statement, reason: str, when: Assignment = ()
) -> Iterator[Edge]:
    if compatible(before.op.when, dict(after.op.when)):
        joint = tuple(dict.fromkeys(before.op.when + after.op.when + when))
        yield Edge(before.op.name, after.op.name, reason, joint)


def _data_edges(statements: Sequence[Statement]) -> Iterator[Edge]:
    history: dict[Buffer, list[_Use]] = defaultdict(list)
    for statement in statements:
        uses = [(statement, each, False) for each in statement.accesses if each.reads]
        uses += [(statement, each, True) for each in statement.accesses if each.writes]
        for use in uses:
            yield from _conflicts(use, history[whole(use[1].cells)])
        for use in uses:
            history[whole(use[1].cells)].append(use)


def _conflicts(use: _Use, history: list[_Use]) -> Iterator[Edge]:
    statement, access, writes = use
    for earlier, other, wrote in reversed(history):
        if other.adds and access.adds:
            continue  # They only exclude each other.
        if (writes or wrote) and overlap(access.cells, other.cells):
            shared = min(other.cells, access.cells, key=lambda cells: cells.size)
            reason = _REASONS[wrote, writes].format(
                before=earlier.op.name, after=statement.op.name, buffer=shared.name
            )
            yield from _edge(earlier, statement, reason)
            always_there = set(earlier.op.when) <= set(statement.op.when)
            if wrote and not other.adds and always_there and contains(other.cells, access.cells):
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
    successors, predecessors = defaultdict(list), defaultdict(list)
    for edge in inferred:
        successors[edge.before].append((edge.after, edge.when))
        predecessors[edge.after].append((edge.before, edge.when))
    for place, sync in enumerate(statements):
        if sync.op.kind != "sync":
            continue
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
    called = by_name(statements)
    for constraint in constraints:
        earlier: list[Statement] = []
        for name in constraint.ops:
            named = named_by(constraint, name, called)
            later = [each for each in named if compatible(each.op.when, dict(constraint.when))]
            for before, after in product(earlier, later):
                yield from _edge(before, after, "the program fixes this order", constraint.when)
            # The chain must hold across an op that some alternatives lack.
            always_there = any(set(each.op.when) <= set(constraint.when) for each in later)
            earlier = later if always_there else earlier + later
