"""Tell each post where this rank stands in its communicator, once the program is finished."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dse.errors import ProgramError
from dse.program.buffers import Buffer, whole
from dse.program.statements import Draft, Post, Statement, Wait, written_by


def placed(draft: Draft, comm: Any) -> Draft:
    """`comm` is the one that the program was given. None is for a lone rank."""
    written = written_by(draft.statements)
    members: dict[int, Sequence[int]] = {id(None): range(1 if comm is None else comm.Get_size())}
    statements: dict[Statement, Statement] = {}
    for statement in draft.statements:
        action = post = statement.action
        if isinstance(action, Post):
            action = replace(action, comm=None) if action.comm is comm else action
            if id(action.comm) not in members:
                members[id(action.comm)] = _members(statement, action.comm, comm)
            action = post = _placed(statement, action, members[id(action.comm)], comm, written)
        elif isinstance(action, Wait) and action.post in statements:
            action = Wait(statements[action.post])
            post = action.post.action
        statements[statement] = statement
        if isinstance(post, Post):
            own = post.comm is not None and post.kind.family == "collective"
            op = replace(
                statement.op, transfer=post.transfer, bytes=float(post.nbytes), own_comm=own
            )
            statements[statement] = replace(statement, op=op, action=action)
    return replace(draft, statements=list(statements.values()))


def _members(statement: Statement, part: Any, comm: Any) -> Sequence[int]:
    if not part:
        return ()
    try:
        ranks = tuple(part.Get_group().Translate_ranks(None, comm.Get_group()))
    except (TypeError, AttributeError):  # A real communicator, beside a stand-in.
        ranks = (-1,)
    if min(ranks) < 0:
        raise ProgramError(
            f"The communicator of {statement} does not come from the one that the program is "
            f"given. Make it from that one, by Split, Dup or Create_cart."
        )
    return ranks


def _placed(
    statement: Statement, post: Post, members: Sequence[int], comm: Any, written: set[Buffer]
) -> Post:
    rank = members.index(0 if comm is None else comm.Get_rank()) if members else 0
    runs = post.runs if members else ()
    if post.comm is not None:
        for run in runs:
            if not 0 <= run.peer < len(members):
                raise ProgramError(
                    f"{statement} names rank {run.peer}, but the ranks of its communicator are 0 "
                    f"to {len(members) - 1}. Pass None for no peer."
                )
        runs = tuple(run._replace(peer=members[run.peer]) for run in runs)
    transfer = post.transfer
    if post.kind.unfenced and whole(post.buffers["send"]) not in written:
        transfer = post.kind.unfenced
    return replace(post, transfer=transfer, members=members, rank=rank, runs=runs)
