"""Which cells of which buffers a schedule is judged by: all that ops write, less any workspace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from dse.core.schedule import Assignment
from dse.core.structure import holds
from dse.measure.checking.regions import Box, box_of, is_unplaced, joined, without
from dse.program.buffers import Buffer, overlap, whole
from dse.program.planning.plan import Plan
from dse.program.statements import Expectation, Statement

_NAMES_SHOWN = 6
_CHOICES_KEPT = 64


@dataclass(frozen=True, eq=False)
class Check(Expectation):
    """With no `reference`, the buffer is compared with the answer key's."""

    exempt: Sequence[Box] = ()
    results: Sequence[Box] = ()  # The cells that ops write, if no op then reads them all.
    overwriter: str = ""  # The op before which it is made. By default it is made at the end.
    extra_rtol: float = 0.0  # On top of the tolerance that `rtol` and `atol` give.
    extra_atol: float = 0.0

    @property
    def name(self) -> tuple[str, str]:
        return self.buffer.name, self.overwriter

    @property
    def is_of_a_result(self) -> bool:
        """As against what only passes from one op to another."""
        is_state = whole(self.buffer).initial is not None
        return bool(self.results) or is_state

    def unreferenced(self) -> "Check":
        """For other inputs than the reference's. Both answers may be off by its tolerance."""
        if self.reference is None:
            return self
        extra = {"extra_rtol": 2 * (self.rtol or 0), "extra_atol": 2 * (self.atol or 0)}
        return replace(self, reference=None, rtol=None, atol=None, **extra)  # type: ignore[arg-type]


@dataclass
class _Use:
    """What one iteration does with a buffer that it writes."""

    buffer: Buffer
    written: list[Box] = field(default_factory=list)
    unread: list[Box] = field(default_factory=list)

    @property
    def consumed(self) -> list[Box]:
        """The cells that only carry a value from one op to another."""
        return [] if self.buffer.initial is not None else without(self.written, self.unread)


class Checks:
    """Against the answer key, which is the program under the choices `key`."""

    def __init__(self, plan: Plan, key: Assignment | None = None) -> None:
        self._plan = plan
        defaults = plan.structure.split(plan.structure.complete())[0]
        self._key = tuple(defaults.items()) if key is None else key
        self._key_statements = self._active(self._key)
        self._key_uses = _uses(self._key_statements)
        self._stated = [
            Check(**vars(each), results=[box_of(each.buffer)]) for each in plan.draft.expectations
        ]
        self.of = lru_cache(_CHOICES_KEPT)(self._of)

    def summary(self, comm: Any) -> str:
        """Collective. One line for the report, which speaks for all ranks."""
        mine = [(each.reference is not None, each.buffer.name) for each in self.of(self._key)]
        found = [each for ranks in comm.allgather(mine) for each in ranks]
        parts = [
            f"{_listed(names)} against {what}"
            for stated, what in ((True, "the given reference"), (False, "the program as written"))
            if (names := [name for kind, name in found if kind == stated])
        ]
        parts.append("that ops change only what they declare, and need no other edge")
        line = f"Checked: {'; '.join(parts)}."
        if unchecked := [each.buffer.name for each in self._plan.draft.workspaces]:
            line += f" Workspace, not compared: {_listed(unchecked)}."
        return line

    def _of(self, choices: Assignment) -> list[Check]:
        chosen, draft = dict(choices), self._plan.draft
        stated = [each for each in self._stated if holds(each.when, chosen)]
        workspaces = [each.buffer for each in draft.workspaces if holds(each.when, chosen)]
        statements = self._active(choices)
        exempt = _boxes_by_buffer([*workspaces, *(each.buffer for each in stated)])
        checks = list(self._at_the_end(statements, choices, has_references=bool(stated)))
        found = [replace(c, exempt=[*c.exempt, *exempt.get(c.buffer, ())]) for c in checks]
        found = [each for each in found if without([box_of(each.buffer)], each.exempt)]
        if statements == self._key_statements:
            found += self._overwritten(statements, choices, workspaces)
        return [*stated, *found]

    def _active(self, choices: Assignment) -> list[Statement]:
        chosen = dict(choices)
        active = (each for each in self._plan.draft.statements if holds(each.op.when, chosen))
        return [each for each in active if each.op.kind != "sync"]

    def _at_the_end(
        self, statements: list[Statement], choices: Assignment, has_references: bool
    ) -> Iterator[Check]:
        same_ops = statements == self._key_statements
        uses = self._key_uses if same_ops else _uses(statements)
        count = self._plan.structure.iterations
        same_count = count(choices) == count(self._key)
        for name, use in uses.items():
            key, results = self._key_uses.get(name), use.written if use.unread else ()
            if same_ops:
                yield Check(use.buffer, results=results)
            elif key is None:
                continue
            elif use.buffer.shape != key.buffer.shape:
                if use.unread and key.unread and not has_references:
                    yield Check(use.buffer, results=results)  # It fails, and names both shapes.
            elif use.buffer is key.buffer and same_count:
                # An alternative may do without a step's intermediate, or have one more.
                exempt = without(key.consumed, use.written) + without(use.consumed, key.written)
                yield Check(use.buffer, exempt=exempt, results=results)
            elif without(key.written, exempt := use.consumed + key.consumed):
                # It is declared anew in each alternative, or iterations take turns with it.
                yield Check(use.buffer, exempt=exempt, results=results)
        declared = {d.buffer for d in self._plan.draft.buffers if holds(d.when, dict(choices))}
        for name, key in self._key_uses.items():
            if name not in uses and key.buffer in declared and without(key.written, key.consumed):
                yield Check(key.buffer, exempt=key.consumed, results=key.unread)

    def _overwritten(
        self, statements: list[Statement], choices: Assignment, workspaces: list[Buffer]
    ) -> Iterator[Check]:
        """What a rival or a tuned kernel leaves, where the end of the step no longer shows it."""
        tuned = {op.name for op in self._plan.structure.active_ops(choices) if op.parameters}
        left: dict[Buffer, list[Buffer]] = {}
        for statement in statements:
            for part in statement.writes:
                parts = left.setdefault(whole(part), [])
                if statement.fills and not any(overlap(part, each) for each in statement.reads):
                    for lost in [each for each in parts if overlap(part, each)]:
                        parts.remove(lost)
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
                use.unread = without(use.unread, [box_of(part)])
        for part in statement.writes if not post or post.uses("receive") else ():
            use = uses.setdefault(whole(part).name, _Use(whole(part)))
            use.written = joined(use.written, box_of(part))
            use.unread = joined(use.unread, box_of(part))
    return uses


def _boxes_by_buffer(parts: Sequence[Buffer]) -> dict[Buffer, list[Box]]:
    boxes: dict[Buffer, list[Box]] = {}
    for part in parts:
        boxes[whole(part)] = joined(boxes.get(whole(part), []), box_of(part))
    return boxes


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    shown, more = ", ".join(names[:_NAMES_SHOWN]), len(names) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
