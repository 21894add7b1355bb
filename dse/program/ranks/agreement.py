"""Make sure that all ranks describe one program, and take its fingerprint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product, zip_longest
from typing import Any

import numpy as np

from dse.core.digest import digest
from dse.core.schedule import Assignment
from dse.core.structure import Edge, Op, Structure
from dse.errors import ProgramError
from dse.program.buffers import Buffer, to_numpy, whole
from dse.program.builder.restrictions import check_restrictions
from dse.program.planning.plan import Plan, check_cycles
from dse.program.ranks.pairing import Transfer, check_transfers, transfers_of
from dse.program.ranks.wiring import RankWiring, merged, wiring_of
from dse.program.statements import Expectation, HostCall, Launch, Post

_Check = tuple[str, Assignment, bool]  # The buffer, and whether it has no reference.


@dataclass(frozen=True)
class _Share:
    structure: Structure
    accesses: str  # A digest of all that gives edges, but for the bounds of parts.
    transfers: list[Transfer]
    checks: dict[_Check, str]  # Their sources.
    filled: set[str]  # The buffers that ops change on this rank.
    layout: str
    inputs: str
    wiring: RankWiring


def agree(plan: Plan, comm: Any) -> tuple[Plan, dict[str, str]]:
    """Collective. Returns the plan with every rank's edges and largest costs, and digests."""
    shares = comm.gather(_share(plan), root=0)
    outcome: Any = None
    if comm.Get_rank() == 0:
        try:
            outcome = _merge(shares)
            if len(outcome[0].edges) > len(plan.structure.edges):
                check_cycles(plan.draft, outcome[0])
        except ProgramError as error:
            outcome = error
    outcome = comm.bcast(outcome, root=0)
    if isinstance(outcome, ProgramError):
        raise outcome
    wiring = merged([share.wiring for share in shares]) if shares else None
    structure, digests, checks = outcome
    draft = replace(plan.draft, expectations=_expectations(plan, checks))
    return replace(plan, draft=draft, structure=structure, wiring=wiring), digests


def _share(plan: Plan) -> _Share:
    layout: list[object] = []
    accesses: list[object] = [(each.ops, each.scope, each.when) for each in plan.draft.constraints]
    for statement in plan.statements:
        action = statement.action
        buffers = statement.reads + statement.writes
        # A collective's root may use buffers that the others do not.
        op = statement.op
        if not (op.staging or (op.transfer and op.transfer_kind.at_root)):
            accesses.append((len(statement.reads), [_root_name(each) for each in buffers]))
        layout += [(each.name, each.shape, each.dtype.str) for each in buffers]
        if isinstance(action, Launch | HostCall):
            layout += [str(each) for each in action.arguments if np.isscalar(each)]
        elif isinstance(action, Post):
            layout.append(_terms(action))
    arrays = (each.buffer.initial for each in plan.draft.buffers if each.buffer.initial is not None)
    inputs = digest(np.ascontiguousarray(to_numpy(array)).reshape(-1) for array in arrays)
    return _Share(
        plan.structure,
        digest(accesses),
        transfers_of(plan.statements),
        {_check_of(each): each.source for each in plan.draft.expectations},
        {buffer.name for buffer in _filled(plan)},
        digest(layout),
        inputs,
        wiring_of(plan),
    )


def _check_of(expectation: Expectation) -> _Check:
    return _root_name(expectation.buffer), expectation.when, expectation.reference is None


def _filled(plan: Plan) -> set[Buffer]:
    return {
        whole(buffer)
        for each in plan.draft.statements
        for buffer in each.writes
        if not each.post or each.post.kind.family != "collective" or each.post.uses("receive")
    }


def _expectations(plan: Plan, of_all: Sequence[_Check]) -> list[Expectation]:
    """Where a collective's result is on other ranks only, this one joins the check with nothing."""
    filled = _filled(plan)
    kept = [
        each
        for each in plan.draft.expectations
        if (root := whole(each.buffer)) in filled or root.initial is not None
    ]
    own = set(map(_check_of, kept))
    return kept + [
        Expectation(Buffer(name, (0,), np.dtype(float)), None if bare else 0.0, when=when)
        for name, when, bare in of_all
        if (name, when, bare) not in own
    ]


def _terms(post: Post) -> tuple[object, ...]:
    # Stored runs hold a digest of the first two, which must keep their form.
    size = sum(buffer.size for buffer in (post.reads + post.writes)[:1])
    peers = tuple((run.peer, run.length) for run in post.runs)
    offsets = [run.offset for run in post.runs if run.offset]
    rest = (offsets, dict(post.counts), post.comm is not None and list(post.members))
    return peers, (size, post.reduction, post.root), *filter(None, rest)


def _root_name(buffer: Buffer) -> str:
    # A part may be named for its bounds, which differ between ranks. So is its staged mirror.
    return buffer.name.partition("[")[0]


def _merge(shares: Sequence[_Share]) -> tuple[Structure, dict[str, str], list[_Check]]:
    first = shares[0].structure
    edges: dict[object, Edge] = {}
    for rank, share in enumerate(shares):
        _check_same_ops(first, share.structure, rank)
        # Parts that meet on one rank may be apart or empty on another. One schedule serves both.
        if share.accesses != shares[0].accesses:
            _check_same_edges(first, share.structure, rank)
        for edge in share.structure.edges:
            edges.setdefault((edge.before, edge.after, edge.when), edge)
    check_transfers([share.transfers for share in shares])
    checks = _all_checks(shares)
    ops = tuple(
        replace(
            same[0],
            flops=_largest(op.flops for op in same),
            bytes=_largest(op.bytes for op in same),
            touched=_largest(op.touched for op in same),
            excludes=tuple(sorted({name for op in same for name in op.excludes})),
        )
        for same in zip(*(share.structure.ops for share in shares), strict=True)
    )
    digests = {
        "buffers and arguments": digest(share.layout for share in shares),
        "input data": digest(share.inputs for share in shares),
    }
    # A limit may follow from a rank's own sizes, and all ranks run the same values.
    restrictions = dict.fromkeys(each for share in shares for each in share.structure.restrictions)
    merged = replace(first, ops=ops, edges=tuple(edges.values()), restrictions=tuple(restrictions))
    check_restrictions(merged)
    return merged, digests, checks


def _largest(values: Iterable[float | None]) -> float | None:
    return max((float(value) for value in values if value is not None), default=None)


def _check_same_ops(first: Structure, other: Structure, rank: int) -> None:
    def show(op: Op | None) -> str:
        return "no more ops" if op is None else f"the {op.kind} {op.name} ({op.source})"

    def bare(op: Op | None) -> Op | None:
        return op and replace(op, flops=None, bytes=None, excludes=(), own_comm=False)

    advice = "Every rank must write the same ops; an op may have nothing to do on some."
    for ours, theirs in zip_longest(first.ops, other.ops):
        if bare(ours) != bare(theirs):
            subtly = ", declared differently" if show(ours) == show(theirs) else ""
            raise ProgramError(
                f"The ranks disagree: where rank 0 has {show(ours)}, rank {rank} has "
                f"{show(theirs)}{subtly}.\n{advice}"
            )
    for ours_open, theirs_open in zip_longest(first.decisions, other.decisions):
        if ours_open != theirs_open:
            name = (ours_open or theirs_open).name
            raise ProgramError(f"Ranks 0 and {rank} disagree on the values of {name}.")


def _check_same_edges(first: Structure, other: Structure, rank: int) -> None:
    sources = {op.name: f"{op.name} ({op.source})" for op in first.ops}
    for has, lacks, edges, others in (
        (0, rank, first.edges, other.edges),
        (rank, 0, other.edges, first.edges),
    ):
        known = {(edge.before, edge.after, edge.when) for edge in others}
        for edge in edges:
            if (edge.before, edge.after, edge.when) not in known:
                raise ProgramError(
                    f"The ranks disagree: {sources[edge.before]} must precede "
                    f"{sources[edge.after]} on rank {has} ({edge.reason}), but not on rank {lacks}."
                )


def _all_checks(shares: Sequence[_Share]) -> list[_Check]:
    # Checking against the program as written takes a run, which all ranks must join.
    first: dict[_Check, int] = {}
    for rank, share in enumerate(shares):
        first = dict.fromkeys(share.checks, rank) | first
    for (check, has), (rank, share) in product(first.items(), enumerate(shares)):
        if check not in share.checks and check[0] in share.filled:
            raise ProgramError(
                f"The ranks disagree: rank {has} checks '{check[0]}' ({shares[has].checks[check]}) "
                f"{'without' if check[2] else 'with'} a reference, but rank {rank} does not.\n"
                f"Every rank must call expect() alike; a buffer may be empty on some."
            )
    for check, has in first.items():
        if not any(check[0] in share.filled for share in shares):
            source = shares[has].checks[check]
            raise ProgramError(f"The check at {source} is of '{check[0]}', which no op writes.")
    return list(first)
