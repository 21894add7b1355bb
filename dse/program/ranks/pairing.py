"""Make sure that the ranks' transfers fit together, before any of them can hang."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import networkx as nx

from dse.core.structure import Op, compatible
from dse.errors import ProgramError
from dse.program.buffers import Buffer
from dse.program.post import Post
from dse.program.statements import Statement


class Transfer(NamedTuple):
    """One rank's post, with no data and no communicator in it, so that it can be sent."""

    op: Op
    rank: int
    post: Post  # Its `comm` is the number of the first transfer that has the same one.

    @property
    def dtype(self) -> str:
        return next((str(buffer.dtype) for buffer in self.post.buffers.values()), "")

    @property
    def sent(self) -> str:
        return self.post.buffers["send"].name

    def __str__(self) -> str:
        return f"{self.op.name} ({self.op.source})"


def transfers_of(statements: Iterable[Statement], rank: int) -> list[Transfer]:
    transfers: list[Transfer] = []
    first_use = {id(None): -1}
    for statement in statements:
        if isinstance(post := statement.action, Post):
            bare = {b: Buffer(b.name, b.shape, b.dtype) for b in post.buffers.values()}
            source, target = (buffer and bare[buffer] for buffer in (post.source, post.target))
            comm = first_use.setdefault(id(post.comm), len(transfers))
            bare_post = replace(post, source=source, target=target, comm=comm)
            transfers.append(Transfer(statement.op, rank, bare_post))
    return transfers


def check_transfers(ranks: Sequence[Sequence[Transfer]]) -> None:
    """The ranks are known to have the same ops."""
    columns = list(zip(*ranks, strict=True))
    by_message = defaultdict(list)
    for column in columns:
        by_message[column[0].op.message, column[0].op.transfer].append(column)
        _check_ranks(column)
    places = {column[0].op: place for place, column in enumerate(columns)}
    for column in columns:
        op = column[0].op
        for partners in by_message[op.message, op.transfer_kind.partner]:
            if compatible(partners[0].op.when, dict(op.when)):
                _check_message(column, partners)
                both_block = op.blocking in ("Send", "Recv") and partners[0].op.blocking
                if both_block and places[op] < places[partners[0].op]:
                    _check_no_ring(column, partners[0])
        if op.transfer_kind.family == "one-sided":
            _check_window(column)
        elif op.transfer_kind.family == "collective":
            # One rank speaks for each communicator.
            for ours in {each.post.members: each for each in column}.values():
                _check_collective(ours, [column[member] for member in ours.post.members])
    for transfers in ranks:
        _check_order(transfers, ranks)


def _check_order(ours: Sequence[Transfer], ranks: Sequence[Sequence[Transfer]]) -> None:
    """Like calls pair by their place, so two that a rank swaps would mix unrelated buffers."""
    pairs = [
        (ranks[each.post.members[0]][place], each)
        for place, each in enumerate(ours)
        if each.post.members and (each.post.reduction or not each.post.kind.has_send_buffer)
    ]
    if sorted(first.sent for first, _ in pairs) == sorted(own.sent for _, own in pairs):
        for first, own in pairs:
            if first.sent != own.sent:
                raise ProgramError(
                    f"The ranks disagree on the order of collectives: where {first} on rank "
                    f"{first.rank} takes '{first.sent}', {own} on rank {own.rank} takes "
                    f"'{own.sent}'."
                )


def _check_ranks(column: Sequence[Transfer]) -> None:
    if not any(transfer.post.members for transfer in column):
        raise ProgramError(
            f"The communicator of {column[0]} is null on every rank. Do not free it, since the "
            f"transfers run after the program is built."
        )
    for ours in column:
        for run in ours.post.runs:
            if not 0 <= run.peer < len(column):
                raise ProgramError(
                    f"{ours} on rank {ours.rank} names rank {run.peer}, but the ranks are 0 to "
                    f"{len(column) - 1}. Pass None for no peer."
                )


def _check_message(column: Sequence[Transfer], partners: Sequence[Transfer]) -> None:
    expected = [{run.peer: run.length for run in each.post.runs} for each in partners]
    for ours in column:
        for peer, _, count, _ in ours.post.runs:
            _check_counts(
                "a message", ours, count, partners[peer], expected[peer].get(ours.rank, 0)
            )


def _check_counts(what: str, ours: Transfer, count: int, theirs: Transfer, expected: int) -> None:
    if (count, ours.dtype) != (expected, theirs.dtype):
        raise ProgramError(
            f"The ranks disagree on {what}: {ours} on rank {ours.rank} has {count} {ours.dtype} "
            f"for rank {theirs.rank}, but {theirs} there has {expected} {theirs.dtype} for rank "
            f"{ours.rank}."
        )


def _check_no_ring(first: Sequence[Transfer], second: Transfer) -> None:
    """A blocking call may last until its peer is past the same call, and in the second one."""
    waits_for = nx.DiGraph((each.rank, run.peer) for each in first for run in each.post.runs)
    if ring := next(nx.simple_cycles(waits_for), None):
        raise ProgramError(
            f"{first[0]} can block for ever: rank {min(ring)} waits in it, in a ring of peers that "
            f"have all yet to reach {second}. Use exchange(..., blocking=True)."
        )


def _check_window(column: Sequence[Transfer]) -> None:
    puts = "send" in column[0].post.kind.split
    spans = defaultdict(list)
    for rank, ours in enumerate(column):
        for peer, _, length, offset in ours.post.runs:
            window = column[peer].post.buffers["receive" if puts else "send"]
            if offset + length > window.size or column[peer].dtype != ours.dtype:
                raise ProgramError(
                    f"{ours} on rank {rank} wants {length} {ours.dtype} at offset {offset} of rank "
                    f"{peer}'s window, but {column[peer]} there has {window.size} {window.dtype}."
                )
            spans[peer].append((offset, offset + length, rank))
    if not puts:
        return
    for peer, written in spans.items():
        for (_, end, first), (start, _, second) in pairwise(sorted(written)):
            if start < end:
                raise ProgramError(
                    f"{column[first]} on rank {first} and {column[second]} on rank {second} both "
                    f"put element {start} of rank {peer}'s window, which MPI leaves undefined."
                )


def _check_collective(ours: Transfer, members: Sequence[Transfer]) -> None:
    for other in members:
        if (ours.post.members, ours.post.comm) != (other.post.members, other.post.comm):
            raise ProgramError(
                f"The ranks disagree on a communicator: that of {ours} on rank {ours.rank} "
                f"includes rank {other.rank}, but {other} there is given another."
            )
    for other in members:
        if _terms(other) != _terms(first := members[0]):
            raise ProgramError(
                f"The ranks disagree on {first}: rank {first.rank} has {_terms(first)}, and rank "
                f"{other.rank} has {_terms(other)} at {other.op.source}."
            )
    for each in members:
        for problem in _size_problems(each.post):
            raise ProgramError(f"On rank {each.rank}, {each} {problem}.")
    if ours.post.kind.varying:
        for sender, receiver in product(members, members):
            if sender.post.uses("send") and receiver.post.uses("receive"):
                sent = _count(sender.post, "send", receiver.post.rank)
                expected = _count(receiver.post, "receive", sender.post.rank)
                _check_counts("counts", sender, sent, receiver, expected)


def _terms(transfer: Transfer) -> str:
    """What all ranks of a collective must have alike."""
    post, kind = transfer.post, transfer.post.kind
    details = [
        post.reduction,
        f"root {post.root}" if kind.at_root else "",
        "in place" if post.in_place and not kind.at_root else "",
    ]
    size = transfer.dtype if kind.varying else f"{post.count} {transfer.dtype}"
    if kind.split and not kind.varying:
        size += " for each rank"
    listed = ", ".join(filter(None, details))
    return f"{size} ({listed})" if listed else size


def _count(post: Post, side: str, rank: int) -> int:
    return post.counts[side][rank] if side in post.kind.split else post.count


def _size_problems(post: Post) -> Iterator[str]:
    """How a collective's buffers and counts fail to suit the size of its communicator."""
    kind, ranks = post.kind, len(post.members)
    if post.root >= ranks:
        yield f"has root {post.root} of {ranks} ranks"
    for side, buffer in post.buffers.items():
        if not (post.uses(side) or post.in_place):
            continue
        if side not in kind.split:
            if not kind.split and buffer.size != post.count:
                yield f"needs {post.count} elements in '{buffer.name}', which has {buffer.size}"
            continue
        counts = post.counts.get(side, ()) if kind.varying else [post.count] * ranks
        if len(counts) != ranks:
            yield f"needs a count for each of {ranks} ranks, but has {len(counts)}"
        if sum(counts) != buffer.size:
            runs = f"runs of {list(counts)}" if kind.varying else f"{ranks} runs of {post.count}"
            yield f"needs {runs} in '{buffer.name}', which has {buffer.size} elements"
    if post.in_place and len(set(post.counts.values())) > 1:
        yield "works in place, so it must send each rank as much as it receives from it"
