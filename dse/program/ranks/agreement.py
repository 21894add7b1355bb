"""Make sure that all ranks describe one program."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from dse.core.digest import digest
from dse.core.schedule import Assignment
from dse.core.structure import Edge, Op, Structure
from dse.errors import ProgramError
from dse.program.buffers import Buffer, whole
from dse.program.builder.restrictions import check_restrictions
from dse.program.planning.plan import Plan, check_cycles
from dse.program.ranks.pairing import Transfer, check_transfers, transfers_of
from dse.program.ranks.wiring import RankWiring, merged, wiring_of
from dse.program.statements import Expectation


class _Check(NamedTuple):
    """What all ranks must have alike in a call of `expect`."""

    buffer: str
    when: Assignment
    has_reference: bool


@dataclass(frozen=True)
class _Share:
    """What a rank sends to rank 0."""

    structure: Structure
    accesses: str
    transfers: list[Transfer]
    checks: dict[_Check, str]  # Their sources.
    filled: set[str]  # The buffers that ops change on this rank.
    wiring: RankWiring


def agree(plan: Plan, comm: Any) -> Plan:
    """Collective. The plan with every rank's edges and largest costs. Rank 0's has the wiring."""
    mine = _Share(
        plan.structure,
        _accesses(plan),
        transfers_of(plan.statements, comm.Get_rank()),
        {_check_of(each): each.source for each in plan.draft.expectations},
        {buffer.name for buffer in _filled(plan)},
        wiring_of(plan),
    )
    outcome: Any = None
    if shares := comm.gather(mine, root=0):
        try:
            outcome = _common_structure(plan, shares), _all_checks(shares)
        except ProgramError as error:
            outcome = error
    outcome = comm.bcast(outcome, root=0)
    if isinstance(outcome, ProgramError):
        raise outcome
    structure, checks = outcome
    draft = replace(plan.draft, expectations=_expectations(plan, checks))
    wiring = merged([share.wiring for share in shares]) if shares else None
    return replace(plan, draft=draft, structure=structure, wiring=wiring)


def _accesses(plan: Plan) -> str:
    """A digest of all that gives edges, but for the bounds of parts."""
    found: list[object] = [(each.ops, each.scope, each.when) for each in plan.draft.constraints]
    for statement in plan.statements:
        op, buffers = statement.op, statement.reads + statement.writes
        # A collective's root may use buffers that the others do not.
        if not (op.staging or (op.transfer and op.transfer_kind.at_root)):
            found.append((len(statement.reads), [_root_name(each) for each in buffers]))
    return digest(found)


def _root_name(buffer: Buffer) -> str:
    # A part may be named for its bounds, which differ between ranks. So is its staged mirror.
    return buffer.name.partition("[")[0]


def _common_structure(plan: Plan, shares: Sequence[_Share]) -> Structure:
    first = plan.structure
    edges: dict[object, Edge] = {}
    for rank, share in enumerate(shares):
        _check_same_ops(first, share.structure, rank)
        # Parts that meet on one rank may be apart or empty on another. One schedule serves both.
        if share.accesses != shares[0].accesses:
            _check_has_edges(share.structure, rank, first, 0)
            _check_has_edges(first, 0, share.structure, rank)
        for edge in share.structure.edges:
            edges.setdefault((edge.before, edge.after, edge.when), edge)
    check_transfers([share.transfers for share in shares])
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
    # A limit may follow from a rank's own sizes, and all ranks run the same values.
    restrictions = dict.fromkeys(each for share in shares for each in share.structure.restrictions)
    common = replace(first, ops=ops, edges=tuple(edges.values()), restrictions=tuple(restrictions))
    check_restrictions(common)
    if len(common.edges) > len(first.edges):
        check_cycles(plan.draft, common)
    return common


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


def _check_has_edges(ours: Structure, rank: int, theirs: Structure, peer: int) -> None:
    known = {(edge.before, edge.after, edge.when) for edge in ours.edges}
    sources = {op.name: f"{op.name} ({op.source})" for op in theirs.ops}
    for edge in theirs.edges:
        if (edge.before, edge.after, edge.when) not in known:
            raise ProgramError(
                f"The ranks disagree: {sources[edge.before]} must precede "
                f"{sources[edge.after]} on rank {peer} ({edge.reason}), but not on rank {rank}."
            )


def _check_of(expectation: Expectation) -> _Check:
    has_reference = expectation.reference is not None
    return _Check(_root_name(expectation.buffer), expectation.when, has_reference)


def _filled(plan: Plan) -> set[Buffer]:
    return {
        whole(buffer)
        for each in plan.draft.statements
        for buffer in each.writes
        if not each.post or each.post.kind.family != "collective" or each.post.uses("receive")
    }


def _all_checks(shares: Sequence[_Share]) -> list[_Check]:
    # Checking against the program as written takes a run, which all ranks must join.
    checks = list(dict.fromkeys(check for share in shares for check in share.checks))
    for check in checks:
        first = next(rank for rank, share in enumerate(shares) if check in share.checks)
        source = shares[first].checks[check]
        writers = [rank for rank, share in enumerate(shares) if check.buffer in share.filled]
        if not writers:
            raise ProgramError(f"The check at {source} is of '{check.buffer}', which no op writes.")
        if lacking := [rank for rank in writers if check not in shares[rank].checks]:
            how = "with" if check.has_reference else "without"
            raise ProgramError(
                f"The ranks disagree: rank {first} checks '{check.buffer}' ({source}) {how} a "
                f"reference, but rank {lacking[0]} does not.\n"
                f"Every rank must call expect() alike; a buffer may be empty on some."
            )
    return checks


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
        Expectation(Buffer(name, (0,), np.dtype(float)), 0.0 if has_reference else None, when=when)
        for name, when, has_reference in of_all
        if (name, when, has_reference) not in own
    ]
