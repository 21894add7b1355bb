"""Route transfers through pinned memory, where MPI cannot be given device buffers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from dse.core.structure import Op
from dse.core.transfers import Side
from dse.errors import ProgramError
from dse.program.buffers import Buffer, view, whole
from dse.program.statements import Copy, Post, Statement, Wait

Staging = Literal["none", "collectives", "all"]


def stage(statements: Iterable[Statement], staging: Staging) -> list[Statement]:
    """Add a copy to the host before each post, and one to the device after each wait."""
    staged: list[Statement] = []
    replaced: dict[Statement, Statement] = {}
    for statement in statements:
        action = statement.action
        if (
            isinstance(action, Post)
            and staging != "none"
            and (staging == "all" or action.kind.family != "message")
        ):
            source = _mirror(action, "send")
            target = source if action.in_place else _mirror(action, "receive")
            staged += _copy(statement.op, "to_host", action.source, source)
            if action.target is not target and action.kind.family != "collective":
                staged += _keep_rest(statement, action, target)
            mirrored = replace(action, source=source, target=target)
            replaced[statement] = Statement(statement.op, mirrored, mirrored.reads, mirrored.writes)
            staged.append(replaced[statement])
        elif isinstance(action, Wait) and action.post in replaced:
            post = replaced[action.post]
            staged.append(Statement(statement.op, Wait(post), post.reads, post.writes))
            for mirror, buffer in zip(post.writes, statement.writes, strict=True):
                staged += _copy(statement.op, "to_device", mirror, buffer)
        else:
            staged.append(statement)
    return staged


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


def _keep_rest(statement: Statement, post: Post, mirror: Buffer | None) -> list[Statement]:
    """The whole mirror is copied back, so it must hold the cells that the transfer leaves."""
    if post.target is post.window:
        return _copy(statement.op, "window_to_host", post.target, mirror)
    if post.runs and not post.fills:
        raise ProgramError(
            f"{statement} cannot be staged through host memory, since some of its runs come from "
            f"nobody. Give each peer a transfer of its own, into a part() of the buffer."
        )
    return []


def _copy(beside: Op, way: str, source: Buffer | None, target: Buffer | None) -> list[Statement]:
    if source is None or target is None or source is target:
        return []
    if target.host and target.initial is not None:
        return []
    family = beside.group or ""
    scope, _, transfer = family.rpartition(f"{beside.kind}_")
    group = f"{scope}{way}_{transfer}"
    op = Op(
        group + beside.name.removeprefix(family),
        "copy",
        beside.when,
        group=group,
        bytes=float(min(source.nbytes, target.nbytes)),
        source=beside.source,
        staging=True,
        iteration=beside.iteration,
    )
    return [Statement(op, Copy(source, target), (source,), (target,))]
