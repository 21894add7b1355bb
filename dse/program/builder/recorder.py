"""Take down the builder's statements, under the sub-program and alternatives that enclose them."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dse.core.schedule import Assignment
from dse.core.structure import DELETED, KEPT, Decision, Op, OpKind, compatible
from dse.program.buffers import Array, Buffer, whole
from dse.program.builder import arguments
from dse.program.statements import (
    Constraint,
    Declaration,
    Draft,
    Post,
    Request,
    Statement,
    Sync,
    Wait,
)
from dse.program.user_code import caller, refusal

MAX_STATEMENTS = 20_000
_Buffers = tuple[Buffer, ...]


class Recorder:
    def __init__(self, name: str) -> None:
        self.draft = Draft(arguments.checked_name(name))
        self.known: set[Buffer] = set()
        self.scope = ""
        self.when: Assignment = ()
        self.iteration: int | None = None
        self._loops: list[tuple[int, Assignment, str]] = []
        self._sync_choices: dict[str, str] = {}  # By the line of the syncs.
        self._sync_counts: Counter[str] = Counter()  # By sub-program and iteration.

    def named(self, name: str) -> str:
        return self.scope + arguments.checked_name(name)

    def numbered(self, name: str) -> str:
        """The name of an op, a message or a buffer, of which each iteration has its own."""
        return self.named(name) + ("" if self.iteration is None else f"@{self.iteration}")

    def declare(
        self, name: str, shape: Any, dtype: Any, host: bool, initial: Array, borrowed: Array = None
    ) -> Buffer:
        name = self.numbered(name)
        shape, dtype = arguments.checked_shape(name, shape), arguments.checked_dtype(name, dtype)
        buffer = Buffer(name, shape, dtype, bool(host), initial, borrowed=borrowed)
        self.draft.buffers.append(Declaration(buffer, self.when, caller()))
        self.known.add(buffer)
        return buffer

    def decide(self, decision: Decision) -> Decision:
        if self.draft.decisions.setdefault(decision.name, decision) != decision:
            raise refusal(f"{decision.name} was already declared in another way.")
        return decision

    def unroll(self, count: int) -> None:
        if self.iteration is not None:
            raise refusal("A loop over iterations() cannot be inside another.")
        for other, when, source in self._loops:
            if other != count and compatible(when, dict(self.when)):
                raise refusal(
                    f"This loop has {count} iterations, but the one at {source} has {other}. Times "
                    f"are per iteration, so all loops of a schedule need one count."
                )
        self._loops.append((count, self.when, caller()))

    def constrain(self, ops: tuple[str, ...], stream: int | None = None) -> None:
        names = tuple(map(arguments.checked_name, ops))
        if self.iteration is not None:
            taken = {
                s.op.name for s in self.draft.statements if compatible(s.op.when, dict(self.when))
            }
            names = tuple(
                name
                if "@" in name or {name, self.named(name)} & taken
                else f"{name}@{self.iteration}"
                for name in names
            )
        self.draft.constraints.append(Constraint(names, self.scope, self.when, caller(), stream))

    def op(
        self, name: str, kind: OpKind, group: str | None, flops: float | None, size: float | None
    ) -> Op:
        if group is None and self.iteration is not None:
            group = name
        return Op(
            self.numbered(name),
            kind,
            self.when,
            group=None if group is None else self.named(group),
            flops=arguments.checked_amount(f"The flops of {name}", flops),
            bytes=arguments.checked_amount(f"The bytes of {name}", size),
            source=caller(),
            iteration=self.iteration or 0,
        )

    def post(self, name: str, comm: Any, post: Post, blocking: str | None) -> Request:
        if comm is not None and not hasattr(type(comm), "Get_group"):
            raise refusal(f"comm must be a communicator, not {comm!r}.")
        group, suffix = f"post_{post.transfer}", f"_{name}" if name != "" else ""
        message = self.numbered(("message" if post.kind.partner else post.transfer) + suffix)
        op = self.op(group + suffix, "post", group, None, None)
        op = replace(op, message=message, transfer=post.transfer, blocking=blocking)
        # Where both sides of a message block, the first one's wait must follow the second's post.
        statements = self.draft.statements
        follows = blocking and statements and _waits_for_other_side(statements[-1].op, op)
        waits = [statements.pop()] if follows else []
        posted = self.add(op, replace(post, comm=comm), post.reads, post.writes)
        statements += waits
        if blocking:
            self.wait(posted)
        return Request(posted)

    def synchronize(self) -> None:
        """The syncs of one line are kept or deleted together, as an edit of that line would."""
        self._sync_counts[self.numbered("sync")] += 1
        count = self._sync_counts[self.numbered("sync")]
        name = "sync" if count == 1 else f"sync_{count}"
        choice = self._sync_choices.setdefault(caller(), self.named(name))
        self.decide(Decision(choice, "choice", (KEPT, DELETED), KEPT, of_syncs=True))
        op = self.op(name, "sync", None, None, None)
        self.add(replace(op, when=(*op.when, (choice, KEPT))), Sync(), (), ())

    def wait(self, post: Statement) -> None:
        group = f"{(post.op.group or '').rpartition('post_')[0]}wait_{post.op.transfer}"
        name = group + post.op.name.removeprefix(post.op.group or "")
        if not compatible(post.op.when, dict(self.when)):
            raise refusal(f"{name} waits for {post}, which belongs to a rival alternative.")
        when = tuple(dict.fromkeys(post.op.when + self.when))
        op = replace(post.op, name=name, kind="wait", group=group, when=when, source=caller())
        self.add(op, Wait(post), post.reads, post.writes)

    def add(self, op: Op, action: Any, reads: _Buffers, writes: _Buffers) -> Statement:
        return self.append(Statement(op, action, reads, writes))

    def append(self, statement: Statement) -> Statement:
        if len(self.draft.statements) == MAX_STATEMENTS:
            raise refusal(f"A program may have {MAX_STATEMENTS:,} ops over all its alternatives.")
        for buffer in map(whole, statement.writes):
            if isinstance(buffer.borrowed, np.ndarray) and not buffer.borrowed.flags.writeable:
                raise refusal(
                    f"{statement.op.name} writes '{buffer.name}', whose memory is read-only."
                )
        self.draft.statements.append(statement)
        return statement


def _waits_for_other_side(last: Op, post: Op) -> bool:
    same_message = (last.message, last.when) == (post.message, post.when)
    is_other_side = last.transfer == post.transfer_kind.partner
    return last.kind == "wait" and bool(last.blocking) and same_message and is_other_side
