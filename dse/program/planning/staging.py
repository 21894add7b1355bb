"""Route transfers through pinned memory, where MPI cannot be given device buffers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal, get_args

from dse.core.structure import Op
from dse.core.transfers import Side, TransferKind
from dse.program.buffers import Buffer, view, whole
from dse.program.planning.membership import with_posts
from dse.program.post import Post
from dse.program.statements import Copy, Statement

Staging = Literal["none", "reductions", "collectives", "all"]
LEVELS: tuple[Staging, ...] = get_args(Staging)  # Each stages what those before it do, and more.


def least_staging(kind: TransferKind) -> Staging:
    """The first level that stages it. Libraries fail soonest on reductions and on windows."""
    if kind.family == "message":
        return "all"
    return "reductions" if "op" in kind.arguments or kind.family == "one-sided" else "collectives"


def is_staged(kind: TransferKind, staging: Staging) -> bool:
    return LEVELS.index(staging) >= LEVELS.index(least_staging(kind))


def stage(statements: Sequence[Statement], staging: Staging) -> list[Statement]:
    """Add a copy to the host before each post, and one to the device after each wait."""
    mirrors = {
        each: _mirrored(each.action)
        for each in statements
        if isinstance(each.action, Post) and is_staged(each.action.kind, staging)
    }
    mirrored = dict(zip(statements, with_posts(statements, mirrors), strict=True))
    staged: list[Statement] = []
    # The copies go around a blocking call, whose posts and waits must stay in a row.
    for _, in_a_row in groupby(statements, _call_of):
        call = list(in_a_row)
        copies = [
            copy for each in call for copy in _copies(each.op, each.post, mirrored[each].post)
        ]
        staged += [copy for copy in copies if copy.writes[0].host]
        staged += [mirrored[each] for each in call]
        staged += [copy for copy in copies if not copy.writes[0].host]
    return staged


def _call_of(statement: Statement) -> object:
    return (statement.op.message, statement.op.when) if statement.op.blocking else statement


def _mirrored(post: Post) -> Post:
    source = _mirror(post, "send")
    target = source if post.in_place else _mirror(post, "receive")
    return replace(post, source=source, target=target)


def _copies(op: Op, post: Post | None, mirror: Post | None) -> Iterator[Statement]:
    if post is None or mirror is None:
        return
    if op.kind == "post":
        yield from _copy(op, "to_host", post.source, mirror.source)
        if post.window is post.target:
            # Only the peers know which cells they put, so all of the window goes there and back.
            yield from _copy(op, "window_to_host", post.window, mirror.window)
        return
    # The cells that nothing arrives in must keep their values.
    has_runs = post.kind.family != "collective" and "receive" in post.kind.split
    runs = [(run.start, run.length) for run in post.runs] if has_runs and not post.fills else None
    yield from _copy(op, "to_device", mirror.target, post.target, runs)


def _mirror(post: Post, side: Side) -> Buffer | None:
    buffer = post.buffers.get(side)
    if buffer is None or buffer.host:
        return buffer
    # A rank that takes no part gets an empty mirror, and its copy does nothing.
    needed = post.uses(side) or (post.in_place and bool(post.members))
    mirror = Buffer(f"{buffer.name} (pinned)", buffer.shape if needed else (0,), buffer.dtype, True)
    # A window that never changes is copied once, at set-up.
    if buffer is post.window and not post.kind.fenced:
        initial = whole(buffer).initial
        return mirror if initial is None else replace(mirror, initial=view(buffer, initial))
    return mirror


def _copy(
    beside: Op,
    way: str,
    source: Buffer | None,
    target: Buffer | None,
    runs: Sequence[tuple[int, int]] | None = None,
) -> list[Statement]:
    if source is None or target is None or source is target:
        return []
    if target.host and target.initial is not None:
        return []
    family = beside.group or ""
    scope, _, transfer = family.rpartition(f"{beside.kind}_")
    group = f"{scope}{way}_{transfer}"
    name = group + beside.name.removeprefix(family)
    return [added_copy(Op(name, "copy", group=group), beside, Copy(source, target, runs))]


def added_copy(op: Op, beside: Op, copy: Copy) -> Statement:
    """One of dse's own, which stands and falls with the user's op that it serves."""
    op = replace(op, when=beside.when, iteration=beside.iteration, source=beside.source)
    return Statement(replace(op, bytes=float(copy.nbytes), staging=True), copy)
