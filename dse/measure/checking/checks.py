"""Which cells of which buffers make up a program's answer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dse.core.schedule import Assignment
from dse.core.structure import holds
from dse.measure.checking.regions import Box, box_of, cut_to, is_unplaced, without
from dse.program.buffers import Buffer, whole
from dse.program.planning.plan import Plan
from dse.program.statements import Expectation, Statement, written_by

_NAMES_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Check(Expectation):
    exempt: Sequence[Box] = ()  # Scratch cells, which alternatives use in their own ways.
    written: Sequence[Box] | None = None  # The cells that should hold a number; by default, all.


@dataclass
class _Use:
    """What one iteration does with a buffer that it writes."""

    buffer: Buffer
    statements: list[Statement] = field(default_factory=list)
    written: list[Box] = field(default_factory=list)
    unread: list[Box] = field(default_factory=list)
    unread_parts: set[str] = field(default_factory=set)  # Those with no index.
    ends_read: bool = False

    @property
    def is_result(self) -> bool:
        return bool(self.unread or self.unread_parts) or self.buffer.initial is not None

    @property
    def consumed(self) -> list[Box]:
        if self.unread_parts or self.buffer.initial is not None:
            return []
        return without(self.written, self.unread)

    def read(self, part: Buffer, consumed: bool) -> None:
        self.ends_read = True
        if not consumed:
            return
        if is_unplaced(part):
            self.unread_parts.discard(part.name)
            return
        self.unread = without(self.unread, [box_of(part)])
        if box_of(part) == box_of(self.buffer):
            self.unread_parts.clear()

    def write(self, part: Buffer) -> None:
        self.ends_read = False
        self.written += without([box_of(part)], self.written)
        if is_unplaced(part):
            self.unread_parts.add(part.name)
        else:
            self.unread += without([box_of(part)], self.unread)


class Checks:
    """What `expect` names. If it names nothing, every buffer in which cells are left unread."""

    def __init__(self, plan: Plan, as_written: Assignment | None = None) -> None:
        self._plan = plan
        defaults = plan.structure.split(plan.structure.complete())[0]
        self.as_written = tuple(defaults.items()) if as_written is None else as_written
        self._first = self._uses(self.as_written)
        self._stated = [Check(**vars(each)) for each in plan.draft.expectations]
        self._defaults: dict[tuple[Statement, ...], list[Check]] = {}

    def of(self, choices: Assignment) -> list[Check]:
        if stated := self._stated_under(choices):
            return stated
        statements = tuple(self._active(choices))
        if statements not in self._defaults:
            self._defaults[statements] = list(self._results(choices))
        return self._defaults[statements]

    def need_the_written_answer(self, choices: Assignment) -> bool:
        """The same on every rank."""
        stated = self._stated_under(choices)
        return not stated or any(each.reference is None for each in stated)

    def to_be_filled(self, choices: Assignment) -> list[Buffer]:
        """Scratch whose readers cannot tell which rival wrote it, so that none may skip cells.

        An op may declare all of a buffer and read one row, which hides the rest from the results.
        """
        if self._stated_under(choices):
            return []
        tuned = self._tuned(choices)
        return [
            use.buffer
            for name, use in self._uses(choices).items()
            if not use.is_result
            # A short integer may equal its poison by chance.
            and use.buffer.dtype.kind in ("fc" if use.buffer.dtype.itemsize < 4 else "fciu")
            and name in self._first
            and use.statements == self._first[name].statements
            and not any(use.buffer in map(whole, each.reads) for each in tuned)
        ]

    def written_by_rivals(self, choices: Assignment) -> set[Buffer]:
        return written_by(self._tuned(choices))

    def lack_a_match(self, choices: Assignment) -> bool:
        """Whether ops write buffers that the program as written lacks. The same on every rank."""
        ours, theirs = (
            {whole(buffer).name for each in self._active(made) for buffer in each.writes}
            for made in (choices, self.as_written)
        )
        return self.need_the_written_answer(choices) and not ours <= theirs

    def summary(self, comm: Any) -> str:
        """Collective. One line for the report, which speaks for all ranks."""
        found = [each for ranks in comm.allgather(list(self._coverage())) for each in ranks]
        results = {name for kind, name in found if kind != "scratch"}

        def listed(kind: str) -> str:
            names = [name for each, name in found if each == kind]
            return _listed([name for name in names if kind != "scratch" or name not in results])

        kinds = {"given": "the given reference", "written": "the program as written"}
        checked = [f"{listed(kind)} against {what}" for kind, what in kinds.items() if listed(kind)]
        line = f"Checked: {'; '.join([*checked, 'that no op changes what it only reads'])}."
        for kind, words in (("left", "Not checked"), ("scratch", "Scratch, not checked itself")):
            line += f" {words}: {listed(kind)}." if listed(kind) else ""
        return line

    def _coverage(self) -> Iterator[tuple[str, str]]:
        checks = self.of(self.as_written)
        for check in checks:
            yield "written" if check.reference is None else "given", check.buffer.name
        for name, use in self._first.items():
            boxes = [box_of(each.buffer) for each in checks if whole(each.buffer) is use.buffer]
            if without(use.written, boxes):
                yield "left" if use.is_result else "scratch", "the rest of " * bool(boxes) + name
        others = (whole(b).name for each in self._plan.draft.statements for b in each.writes)
        known = {whole(each.buffer).name for each in self._stated} | self._first.keys()
        yield from (("scratch", name) for name in others if name not in known)

    def _stated_under(self, choices: Assignment) -> list[Check]:
        return [each for each in self._stated if holds(each.when, dict(choices))]

    def _active(self, choices: Assignment) -> Iterator[Statement]:
        chosen = dict(choices)
        return (each for each in self._plan.draft.statements if holds(each.op.when, chosen))

    def _tuned(self, choices: Assignment) -> list[Statement]:
        """Those with rival kernels or parameters."""
        names = {op.name for op in self._plan.structure.active_ops(choices) if op.parameters}
        return [each for each in self._active(choices) if each.op.name in names or each.has_rivals]

    def _uses(self, choices: Assignment) -> dict[str, _Use]:
        uses: dict[str, _Use] = {}
        for statement in self._active(choices):
            touched = []
            for part in statement.reads:
                if use := uses.get(whole(part).name):
                    # Only the peers know which cells of a window they take.
                    use.read(part, consumed=not statement.post or part is not statement.post.window)
                    touched.append(use)
            for part in _filled_by(statement):
                touched.append(uses.setdefault(whole(part).name, _Use(whole(part))))
                touched[-1].write(part)
            for use in touched:
                use.statements.append(statement)
        return uses

    def _results(self, choices: Assignment) -> Iterator[Check]:
        uses = self._uses(choices)
        for name, use in uses.items():
            first = self._first.get(name)
            if first is None or not first.is_result:
                if use.is_result:
                    yield Check(use.buffer)  # Nothing to compare it with, as `Answers` finds.
            elif use.statements == first.statements or use.buffer.shape != first.buffer.shape:
                yield Check(use.buffer, written=use.written)
            elif without(first.written, exempt := use.consumed + first.consumed):
                yield Check(use.buffer, exempt=exempt, written=use.written)
        declared = {
            each.buffer for each in self._plan.draft.buffers if holds(each.when, dict(choices))
        }
        for first in self._first.values():
            # An op that exists only to leave a result was dropped. A workspace is not missed.
            fruits = {whole(each).name for each in first.statements[-1].writes}
            if first.buffer in declared and not first.ends_read and fruits.isdisjoint(uses):
                yield Check(first.buffer, written=first.written)


def only_read(statement: Statement, in_flight: Iterable[Statement]) -> Iterator[tuple[str, Buffer]]:
    """The pieces that must come out of an op as they went in, under the names it declares."""
    changing = [part for each in (statement, *in_flight) for part in each.writes]
    for read in statement.reads:
        holes = [
            box_of(part)
            for part in changing
            if whole(part) is whole(read) and not (is_unplaced(part) and read.box is not None)
        ]
        yield from ((read.name, cut_to(read, box)) for box in without([box_of(read)], holes))


def _filled_by(statement: Statement) -> tuple[Buffer, ...]:
    return () if statement.post and not statement.post.uses("receive") else statement.writes


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
