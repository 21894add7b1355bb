"""Offer each kernel that has a `Range` in pieces: the rows that messages depend on, and the rest.

Two walks along the program find those rows. One goes back from the posts, and finds what must be
done before a message can start. The other goes on from the waits, and finds what needs a message.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from dse.core.schedule import Assignment
from dse.core.structure import IN_PIECES, WHOLE, Decision, compatible
from dse.program.access import Access
from dse.program.buffers import Buffer, overlap, whole
from dse.program.statements import Draft, Statement, Sweep


class _Depths(NamedTuple):
    """How many rows at the start of a range, and how many at its end."""

    first: int = 0
    last: int = 0


class _Found(NamedTuple):
    """Of one kernel, on one rank."""

    rows: int
    sent: _Depths  # The rows that a post waits for.
    received: _Depths  # The rows that wait for a transfer.


class _Use(NamedTuple):
    """Cells that are used by a transfer, or by an op on the way to one."""

    cells: Buffer
    writes: bool
    adds: bool
    when: Assignment


_Key = tuple[str, Assignment]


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
    op, sweep = kernel.op, kernel.sweep
    if sweep is None or not all((op.name, op.when) in rank for rank in everyones):
        return []
    pieces = []
    for name, rows in _pieces(sweep.rows, [rank[op.name, op.when] for rank in everyones]).items():
        portion = len(rows) / max(len(sweep.rows), 1)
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
        pieces.append(replace(sweep.on(piece, rows), piece_of=kernel))
    return pieces


def _pieces(rows: range, of_ranks: Sequence[_Found]) -> dict[str, range]:
    """By name, in the order that lets messages run beside the inner one."""
    sent = _deepest(each.sent for each in of_ranks)
    first, last = _deepest([sent, *(each.received for each in of_ranks)])
    if not first + last or any(0 < each.rows <= first + last for each in of_ranks):
        return {}
    inner = range(rows.start + first, rows.stop - last) if rows else rows
    before: dict[str, range] = {}
    after: dict[str, range] = {}
    if first:
        (before if sent.first else after)["first"] = range(rows.start, inner.start)
    if last:
        (before if sent.last else after)["last"] = range(inner.stop, rows.stop)
    return before | {"inner": inner} | after


def _deepest(depths: Iterable[_Depths]) -> _Depths:
    return _Depths(*map(max, zip(_Depths(), *depths, strict=True)))


def _found(statements: Sequence[Statement], checked: bool) -> dict[_Key, _Found]:
    if not any(each.sweep for each in statements):
        return {}
    sent, received = _walk(statements[::-1], "post"), _walk(statements, "wait")
    return {
        (each.op.name, each.op.when): _Found(len(each.sweep.rows), sent[each], received[each])
        for each in statements
        if each.sweep and _can_be_cut(each.sweep, checked)
    }


def _can_be_cut(sweep: Sweep, checked: bool) -> bool:
    if any(each.mode == "writes" and each.rows is None for each in sweep.accesses):
        return False  # Each piece would overwrite what the others wrote.
    # An in-place stencil may be right in pieces, as a red-black sweep is. Only a run on an uneven
    # field can tell, and integers cannot be made uneven, since they may be indices.
    pairs = product(sweep.accesses, repeat=2)
    in_place = [writer.touched() for reader, writer in pairs if _reaches_into(reader, writer)]
    return all(checked and buffer.dtype.kind in "fc" for buffer in in_place)


def _reaches_into(reader: Access, writer: Access) -> bool:
    """Whether one piece may read the rows that another writes."""
    if writer.rows is None or not (reader.reads and writer.writes) or reader.adds:
        return False
    keeps_to_its_rows = reader.rows is not None and not reader.rows.margin + writer.rows.margin
    return not keeps_to_its_rows and overlap(reader.touched(), writer.touched())


class _Trail:
    """The uses that the walk has found tied to a transfer."""

    def __init__(self) -> None:
        # By whole buffer. The flag says that the tie goes through the rows of a kernel.
        self._uses: dict[Buffer, dict[object, tuple[_Use, bool]]] = defaultdict(dict)

    def add(self, uses: Iterable[_Use], through_rows: bool) -> None:
        for use in uses:
            known = self._uses[whole(use.cells)]
            key = use.cells.name, use.cells.box, use.writes, use.adds, use.when
            if key not in known or not through_rows:
                known[key] = use, through_rows

    def conflicts(self, use: _Use) -> Iterator[tuple[Buffer, bool]]:
        """The cells that would give an edge."""
        for other, through_rows in self._uses[whole(use.cells)].values():
            ordered = (use.writes or other.writes) and not (use.adds and other.adds)
            meet = overlap(use.cells, other.cells) and compatible(other.when, dict(use.when))
            if ordered and meet:
                yield other.cells, through_rows

    def forget_ties_through_rows(self) -> None:
        for buffer, known in self._uses.items():
            self._uses[buffer] = {key: each for key, each in known.items() if not each[1]}


def _walk(statements: Sequence[Statement], start: str) -> dict[Statement, _Depths]:
    """`start` is the kind of op that the ties begin at."""
    trail, depths = _Trail(), {}
    for statement in statements:
        op = statement.op
        if op.kind == start:
            # Each stencil on the way adds a row. Only the nearest exchange needs to be hidden.
            if op.transfer_kind.family != "collective":
                trail.forget_ties_through_rows()
            trail.add(_uses(statement), through_rows=False)
        elif statement.sweep is not None:
            depths[statement] = _follow(statement.sweep, op.when, trail)
        elif op.transfer is None:
            ties = [tie for use in _uses(statement) for _, tie in trail.conflicts(use)]
            if ties:
                trail.add(_uses(statement), through_rows=all(ties))
    return depths


def _follow(sweep: Sweep, when: Assignment, trail: _Trail) -> _Depths:
    """The rows at each end that are tied to a transfer. Their own uses join the trail."""
    rows, first, last = sweep.rows, 0, 0
    whole_ties = []
    for access in sweep.accesses:
        for cells, through_rows in trail.conflicts(_use(access, rows, when)):
            tied = _rows_that_meet(access, rows, cells)
            from_start, from_end = tied.stop - rows.start, rows.stop - tied.start
            if 2 * from_start <= len(rows):
                first = max(first, from_start)
            elif 2 * from_end <= len(rows):
                last = max(last, from_end)
            else:
                whole_ties.append(through_rows)
    for edge in filter(None, (rows[:first], rows[len(rows) - last :])):
        trail.add((_use(access, edge, when) for access in sweep.accesses), through_rows=True)
    if whole_ties:
        trail.add((_use(access, rows, when) for access in sweep.accesses), all(whole_ties))
    return _Depths(first, last)


def _rows_that_meet(access: Access, rows: range, cells: Buffer) -> range:
    if access.rows is None or not cells.box:
        return rows
    reach = access.rows.around(cells.box[0])
    return range(max(reach.start, rows.start), min(reach.stop, rows.stop))


def _use(access: Access, piece: range, when: Assignment) -> _Use:
    return _Use(access.touched(piece), access.writes, access.adds, when)


def _uses(statement: Statement) -> list[_Use]:
    return [
        _Use(cells, cells in statement.writes, cells in statement.accumulates, statement.op.when)
        for cells in statement.reads + statement.writes
    ]
