"""Which cells of which buffers a schedule is judged by: all that ops write, less any workspace."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dse import mpi
from dse.core.schedule import Assignment
from dse.core.structure import holds
from dse.measure.checking.cells import NO_CELLS, Cells, cells_of, is_unplaced
from dse.program.buffers import Buffer, overlap, whole
from dse.program.planning.plan import Plan
from dse.program.statements import Expectation, Statement

_NAMES_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Check(Expectation):
    """With no `reference`, the buffer is compared with the answer key's."""

    exempt: Cells = NO_CELLS
    results: Cells = NO_CELLS  # The cells that ops write, if no op then reads them all.
    overwriter: str = ""  # The op before which it is made. By default it is made at the end.
    extra_rtol: float = 0.0  # On top of the tolerance that `rtol` and `atol` give.
    extra_atol: float = 0.0

    @property
    def name(self) -> tuple[str, str]:
        return self.buffer.name, self.overwriter

    @cached_property
    def identity(self) -> Hashable:
        """Checks that are alike in this pass the same values, whatever choices they are for."""
        tolerances = self.rtol, self.atol, self.extra_rtol, self.extra_atol
        return self.buffer, self.overwriter, id(self.reference), tolerances, *self.exempt.boxes

    @property
    def is_of_a_result(self) -> bool:
        """As against what only passes from one op to another."""
        return bool(self.results) or whole(self.buffer).initial is not None

    def unreferenced(self) -> "Check":
        """For other inputs than the reference's. Both answers may be off by its tolerance."""
        if self.reference is None:
            return self
        plain = replace(self, reference=None, rtol=None, atol=None)
        return replace(plain, extra_rtol=2 * (self.rtol or 0), extra_atol=2 * (self.atol or 0))


@dataclass
class _Use:
    """What one iteration does with a buffer that it writes."""

    buffer: Buffer
    written: Cells = NO_CELLS
    unread: Cells = NO_CELLS

    @property
    def consumed(self) -> Cells:
        """The cells that only carry a value from one op to another."""
        return self.written - self.unread if self.buffer.initial is None else NO_CELLS


def checks_of(plan: Plan, choices: Assignment, key: Assignment) -> list[Check]:
    """For the program under `choices`, whose answer key is the program under the choices `key`."""
    chosen = dict(choices)
    stated = [
        Check(**vars(each), results=Cells([tuple(map(range, each.buffer.shape))]))
        for each in plan.draft.expectations
        if holds(each.when, chosen)
    ]
    workspaces = [each.buffer for each in plan.draft.workspaces if holds(each.when, chosen)]
    exempt: dict[Buffer, Cells] = defaultdict(Cells)
    for part in (*workspaces, *(each.buffer for each in stated)):
        exempt[whole(part)] |= cells_of(part)
    checks = list(stated)
    for check in _at_the_end(plan, choices, key, has_references=bool(stated)):
        check = replace(check, exempt=check.exempt | exempt[check.buffer])
        if cells_of(check.buffer) - check.exempt:
            checks.append(check)
    if _statements(plan, choices) == _statements(plan, key):
        checks += _before_overwrites(plan, choices, workspaces)
    return checks


def summary(plan: Plan, comm: mpi.Comm) -> str:
    """Collective. One line for the report, which speaks for all ranks."""
    written = tuple(plan.structure.split(plan.structure.complete())[0].items())
    mine = [(c.reference is not None, c.buffer.name) for c in checks_of(plan, written, written)]
    found = [each for of_a_rank in comm.allgather(mine) for each in of_a_rank]
    parts = []
    if names := [name for has_reference, name in found if has_reference]:
        parts.append(f"{_listed(names)} against the given reference")
    if names := [name for has_reference, name in found if not has_reference]:
        parts.append(f"{_listed(names)} against the program as written")
    parts.append("that ops change only what they declare; that no edge is missing")
    line = f"Checked: {'; '.join(parts)}."
    if unchecked := [each.buffer.name for each in plan.draft.workspaces]:
        line += f" Workspace, not compared: {_listed(unchecked)}."
    return line


def _statements(plan: Plan, choices: Assignment) -> list[Statement]:
    """As the user wrote them, with no copies for staging."""
    chosen = dict(choices)
    return [s for s in plan.draft.statements if holds(s.op.when, chosen) and s.op.kind != "sync"]


def _at_the_end(
    plan: Plan, choices: Assignment, key: Assignment, has_references: bool
) -> Iterator[Check]:
    uses, key_uses = _uses(_statements(plan, choices)), _uses(_statements(plan, key))
    same_count = plan.structure.iterations(choices) == plan.structure.iterations(key)
    declared = {each.buffer for each in plan.draft.buffers if holds(each.when, dict(choices))}
    for name, theirs in key_uses.items():
        if (ours := uses.get(name)) is None:
            if theirs.buffer in declared and theirs.written - theirs.consumed:
                yield Check(theirs.buffer, exempt=theirs.consumed, results=theirs.unread)
            continue
        check = Check(ours.buffer, results=ours.written if ours.unread else NO_CELLS)
        if ours.buffer.shape != theirs.buffer.shape:
            if ours.unread and theirs.unread and not has_references:
                yield check  # It fails, and names both shapes.
        elif ours.buffer is theirs.buffer and same_count:
            # An alternative may do without a step's intermediate, or have one more.
            exempt = (theirs.consumed - ours.written) | (ours.consumed - theirs.written)
            yield replace(check, exempt=exempt)
        elif theirs.written - (exempt := ours.consumed | theirs.consumed):
            # It is declared anew in each alternative, or iterations take turns with it.
            yield replace(check, exempt=exempt)


def _before_overwrites(
    plan: Plan, choices: Assignment, workspaces: list[Buffer]
) -> Iterator[Check]:
    """What a rival or a tuned kernel leaves, where the end of the step no longer shows it."""
    tuned = {op.name for op in plan.structure.active_ops(choices) if op.parameters}
    left: dict[Buffer, list[Buffer]] = defaultdict(list)
    for statement in _statements(plan, choices):
        for part in statement.writes:
            if statement.fills and not any(overlap(part, each) for each in statement.reads):
                for lost in [each for each in left[whole(part)] if overlap(part, each)]:
                    left[whole(part)].remove(lost)
                    yield Check(lost, overwriter=statement.op.name)
        if statement.has_rivals or statement.op.name in tuned:
            for part in statement.writes:
                if not any(overlap(part, each) for each in workspaces):
                    left[whole(part)].append(part)


def _uses(statements: Sequence[Statement]) -> dict[str, _Use]:
    uses: dict[str, _Use] = {}
    for statement in statements:
        post = statement.post
        for part in statement.reads:
            use = uses.get(whole(part).name)
            # Only its ops know the cells of a promised part, and only the peers those of a window.
            if use and not is_unplaced(part) and not (post and part is post.window):
                use.unread -= cells_of(part)
        for part in statement.writes if not post or post.uses("receive") else ():
            use = uses.setdefault(whole(part).name, _Use(whole(part)))
            use.written |= cells_of(part)
            use.unread |= cells_of(part)
    return uses


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    shown, more = ", ".join(names[:_NAMES_SHOWN]), len(names) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
