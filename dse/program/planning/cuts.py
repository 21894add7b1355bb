"""Offer each kernel that has a `Range` in pieces: the rows that messages depend on, and the rest.

Two walks along the program find those rows. One goes back from the posts, and finds what must be
done before a message can start. The other goes on from the waits, and finds what needs a message.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dse.core.schedule import Assignment
from dse.core.structure import IN_PIECES, WHOLE, Decision, compatible
from dse.program.access import Access
from dse.program.buffers import Buffer, overlap, whole
from dse.program.statements import Draft, Statement

_Depths = tuple[int, int]  # How many rows at the start of a range, and how many at its end.
_Key = tuple[str, Assignment]


class _Found(NamedTuple):
    """Of one kernel, on one rank."""

    rows: int
    sent: _Depths  # The rows that a post waits for.
    received: _Depths  # The rows that wait for a transfer.


def with_cuts(draft: Draft, comm: Any, checked: bool) -> Draft:
    """Collective, unless `comm` is None. Each rank cuts as deep as any of them needs.

    `checked` says that schedules will be run and their answers compared.
    """
    mine = _found(draft.statements, checked)
    everyones = [mine] if comm is None else comm.allgather(mine)
    taken = {each.op.name for each in draft.statements} | draft.decisions.keys()
    statements: list[Statement] = []
    decisions = dict(draft.decisions)
    for statement in draft.statements:
        op = statement.op
        stem = op.name.removesuffix(f"@{op.iteration}")
        choice = f"launch of {stem}"  # One for all iterations.
        pieces = _cut(statement, stem, choice, everyones)
        if not pieces or taken & {choice, *(each.op.name for each in pieces)}:
            statements.append(statement)
            continue
        decisions[choice] = Decision(choice, "choice", (WHOLE, IN_PIECES), WHOLE, cuts=stem)
        uncut = replace(statement, op=replace(op, when=(*op.when, (choice, WHOLE))))
        statements += [uncut, *pieces]
    return replace(draft, statements=statements, decisions=decisions)


def _cut(
    kernel: Statement, stem: str, choice: str, everyones: Sequence[dict[_Key, _Found]]
) -> list[Statement]:
    op, key = kernel.op, (kernel.op.name, kernel.op.when)
    if kernel.on_piece is None or not all(key in rank for rank in everyones):
        return []
    pieces, all_rows = [], _rows(kernel)
    for name, rows in _pieces(all_rows, [rank[key] for rank in everyones]).items():
        portion = len(rows) / max(len(all_rows), 1)
        piece = replace(
            op,
            name=f"{stem}.{name}{op.name.removeprefix(stem)}",
            when=(*op.when, (choice, IN_PIECES)),
            group=op.group if name == "inner" else f"{op.group or stem}.edges",
            flops=op.flops and op.flops * portion,
            bytes=op.bytes and op.bytes * portion,
            rows=(rows.start, rows.stop),
            piece_of=op.name,
            portion=portion,
        )
        pieces.append(replace(kernel.on_piece(piece, rows), piece_of=kernel))
    return pieces


def _pieces(rows: range, of_ranks: Sequence[_Found]) -> dict[str, range]:
    """By name, in the order that lets messages run beside the inner one."""
    sent = [each.sent for each in of_ranks]
    sends_first, sends_last = np.any(sent, axis=0)
    first, last = np.max([*sent, *(each.received for each in of_ranks)], axis=0).tolist()
    if not first + last or any(0 < each.rows <= first + last for each in of_ranks):
        return {}
    inner = range(rows.start + first, rows.stop - last) if rows else rows
    before: dict[str, range] = {}
    after: dict[str, range] = {}
    if first:
        (before if sends_first else after)["first"] = range(rows.start, inner.start)
    if last:
        (before if sends_last else after)["last"] = range(inner.stop, rows.stop)
    return before | {"inner": inner} | after


def _rows(statement: Statement) -> range:
    return range(*statement.op.rows or (0, 0))


def _found(statements: Sequence[Statement], checked: bool) -> dict[_Key, _Found]:
    kernels = [each for each in statements if each.on_piece and _can_be_cut(each, checked)]
    if not kernels:
        return {}
    sent, received = _walk(statements[::-1], "post"), _walk(statements, "wait")
    return {(k.op.name, k.op.when): _Found(len(_rows(k)), sent[k], received[k]) for k in kernels}


def _can_be_cut(kernel: Statement, checked: bool) -> bool:
    if any(each.mode == "writes" and each.rows is None for each in kernel.accesses):
        return False  # Each piece would overwrite what the others wrote.
    # An in-place stencil may be right in pieces, as a red-black sweep is. Only a run on an uneven
    # field can tell, and integers cannot be made uneven, since they may be indices.
    pairs = product(kernel.accesses, repeat=2)
    in_place = [writer.cells for reader, writer in pairs if _reaches_into(reader, writer)]
    return all(checked and buffer.dtype.kind in "fc" for buffer in in_place)


def _reaches_into(reader: Access, writer: Access) -> bool:
    """Whether one piece may read the rows that another writes."""
    if writer.rows is None or not (reader.reads and writer.writes) or reader.adds:
        return False
    keeps_to_its_rows = reader.rows is not None and not reader.rows.margin + writer.rows.margin
    return not keeps_to_its_rows and overlap(reader.cells, writer.cells)


class _Trail:
    """The accesses that the walk has found tied to a transfer."""

    def __init__(self) -> None:
        # By whether the tie goes through the rows of a kernel, and then by whole buffer.
        self.ties: dict[bool, dict[Buffer, dict[object, tuple[Access, Assignment]]]]
        self.ties = {False: defaultdict(dict), True: defaultdict(dict)}

    def add(self, statement: Statement, through_rows: bool, piece: range | None = None) -> None:
        for access in (each.on(piece) for each in statement.accesses):
            key = access.cells.name, access.cells.box, access.mode, statement.op.when
            self.ties[through_rows][whole(access.cells)][key] = access, statement.op.when

    def conflicts(self, access: Access, when: Assignment) -> Iterator[tuple[Buffer, bool]]:
        """The cells that would give an edge."""
        for through_rows, by_buffer in self.ties.items():
            for other, others_when in by_buffer[whole(access.cells)].values():
                ordered = (access.writes or other.writes) and not (access.adds and other.adds)
                meet = overlap(access.cells, other.cells) and compatible(others_when, dict(when))
                if ordered and meet:
                    yield other.cells, through_rows


def _walk(statements: Sequence[Statement], start: str) -> dict[Statement, _Depths]:
    """`start` is the kind of op that the ties begin at."""
    trail, depths = _Trail(), {}
    for statement in statements:
        if statement.op.kind == start:
            # Each stencil on the way adds a row. Only the nearest exchange needs to be hidden.
            if statement.op.transfer_kind.family != "collective":
                trail.ties[True].clear()
            trail.add(statement, through_rows=False)
        elif statement.op.transfer is None:
            depths[statement] = _follow(statement, trail)
    return depths


def _follow(statement: Statement, trail: _Trail) -> _Depths:
    """The rows at each end that are tied to a transfer. Their own accesses join the trail."""
    rows, first, last = _rows(statement), 0, 0
    whole_ties = []
    for access in statement.accesses:
        for cells, through_rows in trail.conflicts(access, statement.op.when):
            if not statement.on_piece or access.rows is None or not cells.box:
                whole_ties.append(through_rows)
                continue
            reach = access.rows.around(cells.box[0])
            from_start = min(reach.stop, rows.stop) - rows.start
            from_end = rows.stop - max(reach.start, rows.start)
            if 2 * from_start <= len(rows):
                first = max(first, from_start)
            elif 2 * from_end <= len(rows):
                last = max(last, from_end)
            else:
                whole_ties.append(through_rows)
    for edge in filter(None, (rows[:first], rows[len(rows) - last :])):
        trail.add(statement, through_rows=True, piece=edge)
    if whole_ties:
        trail.add(statement, all(whole_ties))
    return first, last
