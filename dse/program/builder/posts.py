"""From the arguments of the builder's MPI calls to a `Post`. Errors name the user's line."""

import operator
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dse.core.transfers import KINDS
from dse.program.buffers import Buffer, has_gaps, whole
from dse.program.builder import arguments
from dse.program.post import Post, Run
from dse.program.user_code import refusal

Comm = Any  # mpi4py's, or a stand-in. None is for the one that the program was given.
Peers = int | Mapping[int, int] | None
Runs = int | Iterable[tuple[int, int, int]] | None
Counts = Iterable[int] | None

# The kinds of dtype that MPI has each for.
_REDUCTIONS = {
    **dict.fromkeys(("sum", "prod"), "iufc"),
    **dict.fromkeys(("min", "max"), "iuf"),
    **dict.fromkeys(("land", "lor"), "biu"),
    **dict.fromkeys(("band", "bor", "bxor"), "iu"),
}


def constant(name: str, otherwise: Any = None) -> Any:
    """One of mpi4py's, if it is loaded. Loading it would start MPI."""
    return getattr(sys.modules.get("mpi4py.MPI"), name, otherwise)


def proc_null() -> int:
    return int(constant("PROC_NULL", -1))


def message(transfer: str, buffer: Buffer, peers: Peers) -> Post:
    kind = KINDS[transfer]
    arguments.check_movable(kind.noun, buffer)
    counts = peers.items() if isinstance(peers, Mapping) else [(peers, buffer.size)]
    if len(counts) > 1 and has_gaps(buffer):
        raise refusal(f"'{buffer.name}' has gaps, so give each peer a part() of its own.")
    form = f"a rank, None or {{rank: count}}, not {peers!r}"
    runs = _runs(kind.noun, buffer, ((peer, 0, count) for peer, count in counts), form)
    source, target = (buffer, None) if "send" in kind.split else (None, buffer)
    return Post(transfer, source, target, runs=runs)


def one_sided(transfer: str, source: Buffer, target: Buffer, runs: Runs) -> Post:
    arguments.check_pair(transfer, source, target, alike=False)
    _check_no_gaps(transfer, source, target)
    local = source if "send" in KINDS[transfer].split else target
    listed = runs if isinstance(runs, Iterable) else [(runs, 0, local.size)]
    form = "a rank, None or a list of (rank, offset, count)"
    return Post(transfer, source, target, runs=_runs(transfer, local, listed, form))


def collective(
    transfer: str,
    source: Any,
    target: Any,
    op: Any = "",
    root: int = 0,
    sent: Counts = None,
    received: Counts = None,
) -> Post:
    kind, in_place = KINDS[transfer], constant("IN_PLACE", object())
    if transfer == "barrier":
        return Post(transfer, None, None)
    if source is in_place or target is in_place or _same(source, target):
        source = target = target if source is in_place else source
        arguments.check_movable(kind.noun, source)
    else:
        if kind.at_root == "send" and source is None:
            source = _nothing(kind.noun, target)
        if kind.at_root == "receive" and target is None:
            target = _nothing(kind.noun, source)
        alike = not kind.split and not kind.at_root
        remedy = " A collective works in place if it is given one buffer twice."
        arguments.check_pair(kind.noun, source, target, alike, remedy)
    _check_no_gaps(kind.noun, source, target)
    reduction = _reduction(kind.noun, op, source.dtype) if "op" in kind.arguments else ""
    root = arguments.checked_count("The root", root)
    given = {"send": sent, "receive": received}
    counts = {side: _counts(transfer, each) for side, each in given.items() if each is not None}
    return Post(transfer, source, target, reduction=reduction, root=root, counts=counts)


def check_can_block(post: Post) -> None:
    if post.kind.family == "one-sided":
        raise refusal(f"MPI has no blocking {post.kind.noun}. Pass what it returns to wait().")
    peers = [run.peer for run in post.runs if run.length]
    if len(peers) > 1:
        raise refusal(
            f"A blocking {post.kind.noun} has one peer, not {len(peers)}. Write a call for "
            f"each, on a part() of the buffer."
        )


def _check_no_gaps(noun: str, *buffers: Buffer) -> None:
    for buffer in filter(has_gaps, buffers):
        raise refusal(
            f"{noun} cannot move '{buffer.name}', which has gaps. Only a send, a receive and a "
            f"copy can, so pack it with copy()."
        )


def _same(first: Any, second: Any) -> bool:
    if not isinstance(first, Buffer) or not isinstance(second, Buffer):
        return False
    return whole(first) is whole(second) and (first.name, first.box) == (second.name, second.box)


def _nothing(noun: str, like: Buffer) -> Buffer:
    """An empty buffer in place of None, so that all ranks get the same staging copies."""
    arguments.check_movable(noun, like)
    return Buffer("None", (0,), like.dtype, like.host)


def _runs(noun: str, buffer: Buffer, given: Iterable[Any], form: str) -> tuple[Run, ...]:
    runs, start = [], 0
    try:
        for peer, offset, count in given:
            rank = proc_null() if peer is None else peer
            runs.append(Run(*map(operator.index, (rank, start, count, offset))))
            start += runs[-1].length
    except (TypeError, ValueError):
        raise refusal(f"{noun} takes {form}.") from None
    if any(run.offset < 0 for run in runs):
        raise refusal(f"The offsets of {noun} must be from 0, not {min(r.offset for r in runs)}.")
    if any(run.length < 0 for run in runs) or start != buffer.size:
        counts = {run.peer: sum(r.length for r in runs if r.peer == run.peer) for run in runs[:8]}
        raise refusal(
            f"The counts of {noun}, {counts}, must add up to the {buffer.size} elements of "
            f"'{buffer.name}'."
        )
    return tuple(run for run in runs if run.peer != proc_null())


def _counts(transfer: str, counts: Any) -> tuple[int, ...]:
    if isinstance(counts, Mapping) or not isinstance(counts, Iterable):
        raise refusal(f"{transfer} takes a list with a count for each rank, not {counts!r}.")
    return tuple(arguments.checked_count(f"A count of {transfer}", count) for count in counts)


def _reduction(noun: str, op: Any, dtype: np.dtype[Any]) -> str:
    name = next((n for n in _REDUCTIONS if op is constant(n.upper(), n) or op == n), None)
    if name is None:
        raise refusal(f"{noun} can do {', '.join(_REDUCTIONS)}, but not {op!r}.")
    if dtype.kind not in _REDUCTIONS[name]:
        suitable = "integers or reals" if "f" in _REDUCTIONS[name] else "integers"
        raise refusal(f"MPI has no {name} of {dtype}. Use a buffer of {suitable}.")
    return name
