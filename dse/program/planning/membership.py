"""Tell each post where this rank stands in its communicator, and how much each peer sends it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dse.core.schedule import Assignment
from dse.core.structure import Op, compatible
from dse.errors import ProgramError
from dse.program.buffers import whole
from dse.program.post import Post
from dse.program.statements import Draft, Statement, Wait, written_by

# By message and sender: the count that this rank is sent, under each alternative.
_Incoming = Mapping[tuple[str | None, int], list[tuple[Assignment, int]]]


def placed(draft: Draft, comm: Any) -> Draft:
    """Collective. `comm` is the one that the program was given. None is for a lone rank."""
    rank, size = (0, 1) if comm is None else (comm.Get_rank(), comm.Get_size())
    members: dict[int, Sequence[int]] = {id(None): range(size)}  # By communicator.
    written, posts = written_by(draft.statements), {}
    for statement in draft.statements:
        if isinstance(post := statement.action, Post):
            post = replace(post, comm=None) if post.comm is comm else post
            if id(post.comm) not in members:
                members[id(post.comm)] = _members(statement, post.comm, comm)
            if post.kind.unfenced and whole(post.buffers["send"]) not in written:
                post = replace(post, transfer=post.kind.unfenced)
            posts[statement] = _placed(statement, post, members[id(post.comm)], rank)
    incoming = _incoming(posts, comm, size)
    posts = {each: _as_it_moves(each.op, post, incoming) for each, post in posts.items()}
    return replace(draft, statements=with_posts(draft.statements, posts))


def with_posts(statements: Sequence[Statement], posts: Mapping[Statement, Post]) -> list[Statement]:
    """With these transfers in place of those that the statements start. The waits follow suit."""
    changed: dict[Statement, Statement] = {}
    for statement in statements:
        start = statement.action.post if isinstance(statement.action, Wait) else statement
        if post := posts.get(start):
            own = post.comm is not None and post.kind.family == "collective"
            op = replace(
                statement.op, transfer=post.transfer, bytes=float(post.nbytes), own_comm=own
            )
            changed[statement] = Statement(op, post if start is statement else Wait(changed[start]))
    return [changed.get(each, each) for each in statements]


def _incoming(posts: Mapping[Statement, Post], comm: Any, size: int) -> _Incoming:
    outgoing: list[list[Any]] = [[] for _ in range(size)]
    for statement, post in posts.items():
        for run in post.runs if post.transfer == "send" else ():
            if 0 <= run.peer < size:
                outgoing[run.peer].append((statement.op.message, statement.op.when, run.length))
    incoming = defaultdict(list)
    for sender, sends in enumerate(outgoing if comm is None else comm.alltoall(outgoing)):
        for message, when, count in sends:
            incoming[message, sender].append((when, count))
    return incoming


def _as_it_moves(op: Op, post: Post, incoming: _Incoming) -> Post:
    """Without its empty runs. A receive with room to spare takes only what is sent."""
    runs = []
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


def _placed(statement: Statement, post: Post, members: Sequence[int], rank: int) -> Post:
    """With its peers as ranks of the whole program, and this rank's place among the members."""
    if not members:
        return replace(post, members=members, runs=())
    runs = []
    for run in post.runs:
        if post.comm is None:
            runs.append(run)
        elif 0 <= run.peer < len(members):
            runs.append(run._replace(peer=members[run.peer]))
        elif run.length:
            raise ProgramError(
                f"{statement} names rank {run.peer}, but the ranks of its communicator are 0 to "
                f"{len(members) - 1}. Pass None for no peer."
            )
    return replace(post, members=members, rank=members.index(rank), runs=tuple(runs))
