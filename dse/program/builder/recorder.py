"""Take down the builder's statements, under the sub-program and alternatives that enclose them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from dse.core.schedule import Assignment
from dse.core.structure import Decision, Op, OpKind
from dse.program.access import on_piece
from dse.program.buffers import Buffer, whole
from dse.program.builder.arguments import checked_amount, checked_name
from dse.program.statements import Draft, Statement
from dse.program.user_code import caller, refusal

MAX_STATEMENTS = 20_000


class Recorder:
    """What all the calls of a `Program` share."""

    def __init__(self, name: str) -> None:
        self._draft = Draft(checked_name(name))
        self._known: set[Buffer] = set()
        self._scope = ""
        self._when: Assignment = ()
        self._iteration: int | None = None
        self._loops: list[tuple[int, Assignment, str]] = []  # The count and place of each.
        self._sync_choices: dict[str, str] = {}  # By the line of the syncs.
        self._sync_counts: Counter[str] = Counter()  # By sub-program and iteration.

    def _named(self, name: str) -> str:
        return self._scope + checked_name(name)

    def _numbered(self, name: str) -> str:
        """The name of an op, a message or a buffer, of which each iteration has its own."""
        return self._named(name) + ("" if self._iteration is None else f"@{self._iteration}")

    def _decide(self, decision: Decision) -> None:
        if self._draft.decisions.setdefault(decision.name, decision) != decision:
            raise refusal(f"{decision.name} was already declared in another way.")

    def _op(
        self,
        name: str,
        kind: OpKind,
        group: str | None = None,
        flops: object = None,
        nbytes: object = None,
    ) -> Op:
        if group is None and self._iteration is not None:
            group = name
        return Op(
            self._numbered(name),
            kind,
            self._when,
            group=None if group is None else self._named(group),
            flops=checked_amount(f"The flops of {name}", on_piece(flops)),
            bytes=checked_amount(f"The bytes of {name}", on_piece(nbytes)),
            source=caller(),
            iteration=self._iteration or 0,
        )

    def _add(self, statement: Statement) -> None:
        name = statement.op.name
        if len(self._draft.statements) == MAX_STATEMENTS:
            raise refusal(f"A program may have {MAX_STATEMENTS:,} ops over all its alternatives.")
        if statement.op.kind != "wait":
            self._check_own(name, statement.reads + statement.writes)
        for buffer in map(whole, statement.writes):
            if isinstance(buffer.borrowed, np.ndarray) and not buffer.borrowed.flags.writeable:
                raise refusal(f"{name} writes '{buffer.name}', whose memory is read-only.")
        self._draft.statements.append(statement)

    def _check_own(self, user: str, buffers: Iterable[Buffer]) -> None:
        for buffer in map(whole, buffers):
            # The empty buffer that stands for a collective's None belongs to no program.
            if buffer.size and buffer not in self._known:
                raise refusal(f"{user} uses '{buffer.name}', which belongs to another program.")
