"""Route transfers through pinned memory, where MPI cannot be given device buffers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal, get_args

from dse.core.structure import Op
from dse.core.transfers import Side, TransferKind
from dse.program.buffers import Buffer, view, whole
from dse.program.statements import Copy, Post, Statement, Wait

Staging = Literal["none", "reductions", "collectives", "all"]
LEVELS: tuple[Staging, ...] = get_args(Staging)  # Each stages what those before it do, and more.


def least_staging(kind: TransferKind) -> Staging:
    """The first level that stages it. Libraries fail soonest on reductions and on windows."""
    if kind.family == "message":
        return "all"
    return "reductions" if "op" in kind.arguments or kind.family == "one-sided" else "collectives"


def is_staged(kind: TransferKind, staging: Staging) -> bool:
    return LEVELS.index(staging) >= LEVELS.index(least_staging(kind))


def stage(statements: Iterable[Statement], staging: Staging) -> list[Statement]:
    """Add a copy to the host before each post, and one to the device after each wait."""
    staged: list[Statement] = []
    replaced: dict[Statement, Statement] = {}
    # The copies go around a blocking call, whose posts and waits must stay in a row.
    for _, call in groupby(statements, _call_of):
        before, own, after = [], [], []
        for statement in call:
            action = statement.action
            if isinstance(action, Post) and is_staged(action.kind, staging):
                mirror = _mirrored(action)
                replaced[statement] = Statement(statement.op, mirror, mirror.reads, mirror.writes)
                before += _to_host(statement.op, action, mirror)
                own.append(replaced[statement])
            elif isinstance(action, Wait) and action.post in replaced:
                post = replaced[action.post]
                own.append(Statement(statement.op, Wait(post), post.reads, post.writes))
                after += _to_device(statement, post)
            else:
                own.append(statement)
        staged += before + own + after
    return staged


def _call_of(statement: Statement) -> object:
    return (statement.op.message, statement.op.when) if statement.op.blocking else statement


def _mirrored(post: Post) -> Post:
    source = _mirror(post, "send")
    target = source if post.in_place else _mirror(post, "receive")
    return replace(post, source=source, target=target)


def _to_host(op: Op, post: Post, mirror: Post) -> list[Statement]:
    copies = _copy(op, "to_host", post.source, mirror.source)
    if post.window is not None and post.window is post.target:
        # Only the peers know which cells they put, so all of the window goes there and back.
        copies += _copy(op, "window_to_host", post.target, mirror.target)
    return copies


def _to_device(wait: Statement, mirrored: Statement) -> list[Statement]:
    post = wait.post
    assert post is not None
    if post.target is None:
        return []
    # The cells that nothing arrives in must keep their values.
    has_runs = post.kind.family != "collective" and "receive" in post.kind.split
    runs = [(run.start, run.length) for run in post.runs] if has_runs and not post.fills else None
    return _copy(wait.op, "to_device", mirrored.writes[0], post.target, runs)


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
    copy = Copy(source, target, runs)
    family = beside.group or ""
    scope, _, transfer = family.rpartition(f"{beside.kind}_")
    group = f"{scope}{way}_{transfer}"
    op = Op(
        group + beside.name.removeprefix(family),
        "copy",
        beside.when,
        group=group,
        bytes=float(copy.nbytes),
        source=beside.source,
        staging=True,
        iteration=beside.iteration,
    )
    return [Statement(op, copy, (source,), (target,))]
