"""Tell each post where this rank stands in its communicator, and how much each peer sends it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dse.core.schedule import Assignment
from dse.core.structure import compatible
from dse.errors import ProgramError
from dse.program.buffers import Buffer, whole
from dse.program.statements import Draft, Post, Statement, Wait, written_by

# By message and sender: the count that this rank is sent, under each alternative.
_Incoming = Mapping[tuple[str | None, int], list[tuple[Assignment, int]]]


def placed(draft: Draft, comm: Any) -> Draft:
    """Collective. `comm` is the one that the program was given. None is for a lone rank."""
    posts = _placed_posts(draft, comm)
    incoming = _incoming(posts, comm)
    statements: dict[Statement, Statement] = {}
    for statement in draft.statements:
        action = post = statement.action
        if isinstance(action, Post):
            action = post = _as_it_moves(statement, posts[statement], incoming)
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


def _placed_posts(draft: Draft, comm: Any) -> dict[Statement, Post]:
    written = written_by(draft.statements)
    members: dict[int, Sequence[int]] = {id(None): range(1 if comm is None else comm.Get_size())}
    posts = {}
    for statement in draft.statements:
        if isinstance(post := statement.action, Post):
            post = replace(post, comm=None) if post.comm is comm else post
            if id(post.comm) not in members:
                members[id(post.comm)] = _members(statement, post.comm, comm)
            posts[statement] = _placed(statement, post, members[id(post.comm)], comm, written)
    return posts


def _incoming(posts: Mapping[Statement, Post], comm: Any) -> _Incoming:
    outgoing: list[list[Any]] = [[] for _ in range(1 if comm is None else comm.Get_size())]
    for statement, post in posts.items():
        for run in post.runs if post.transfer == "send" else ():
            if 0 <= run.peer < len(outgoing):
                outgoing[run.peer].append((statement.op.message, statement.op.when, run.length))
    incoming = defaultdict(list)
    for sender, sends in enumerate(outgoing if comm is None else comm.alltoall(outgoing)):
        for message, when, count in sends:
            incoming[message, sender].append((when, count))
    return incoming


def _as_it_moves(statement: Statement, post: Post, incoming: _Incoming) -> Post:
    """Without its empty runs. A receive with room to spare takes only what is sent."""
    op, runs = statement.op, []
    for run in post.runs:
        sent = incoming.get((op.message, run.peer), ()) if post.transfer == "recv" else ()
        counts = [count for when, count in sent if compatible(when, dict(op.when))]
        length = min(run.length, max(counts, default=run.length))
        if length:
            runs.append(run._replace(length=length))
    return replace(post, runs=tuple(runs))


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
        runs = tuple(run for run in runs if run.length or 0 <= run.peer < len(members))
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
