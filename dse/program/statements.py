"""A program as the builder took it down: statements in the order written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from dse.core.restrictions import Restriction
from dse.core.schedule import Assignment, Step, Value
from dse.core.structure import Decision, Op
from dse.core.transfers import KINDS, Side, TransferKind
from dse.core.wiring import IN_PLACE
from dse.program.access import Access, ByValue
from dse.program.buffers import Array, Buffer, has_gaps, whole
from dse.program.kernels import Extent, Function, Kernel


@dataclass(frozen=True)
class Declaration:
    """Where a buffer is declared, or is named as a workspace."""

    buffer: Buffer
    when: Assignment
    source: str


@dataclass(frozen=True, eq=False)
class Launch:
    """Rival kernels are keyed by the values of `choice`, and a lone one by None."""

    kernels: Mapping[Value | None, Kernel]
    arguments: tuple[Any, ...]
    threads: Extent
    block: Extent
    choice: str
    in_order: bool = False  # The arguments are the function's parameters, less its stream.
    written: frozenset[Buffer] = frozenset()  # Those among the arguments that the op changes.
    accesses: tuple[Access, ...] = ()


@dataclass(frozen=True, eq=False)
class HostCall:
    function: Function
    arguments: tuple[Any, ...]
    in_order: bool = False  # This and the rest are as for a launch.
    written: frozenset[Buffer] = frozenset()
    accesses: tuple[Access, ...] = ()


@dataclass(frozen=True, eq=False)
class Copy:
    source: Buffer
    target: Buffer
    only: Sequence[tuple[int, int]] | None = None  # Runs of (start, count), if not all cells.

    @property
    def runs(self) -> Sequence[tuple[int, int]]:
        # A rank that takes no part in a transfer has an empty mirror.
        return [(0, min(self.source.size, self.target.size))] if self.only is None else self.only

    @property
    def nbytes(self) -> int:
        return sum(count for _, count in self.runs) * self.source.dtype.itemsize

    @property
    def is_plain(self) -> bool:
        """Whether it is of one run of memory, from the start of each side."""
        whole_views = self.only is None and not has_gaps(self.source) and not has_gaps(self.target)
        return whole_views or not self.nbytes


class Sync:
    """The application's own wait for the whole device."""


class Run(NamedTuple):
    """A stretch of a buffer that goes to one peer, or comes from it."""

    peer: int
    start: int
    length: int
    offset: int = 0  # Into the peer's window.


class Stretch(NamedTuple):
    buffer: Buffer
    start: int
    length: int


@dataclass(frozen=True, eq=False)
class Post:
    """Starts a transfer. In place, and for a broadcast, `source` is `target`."""

    transfer: str
    source: Buffer | None
    target: Buffer | None
    comm: Any = None  # None is for the program's own.
    runs: tuple[Run, ...] = ()  # Unless it is a collective.
    reduction: str = ""
    root: int = 0
    counts: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # Of a v form, by side.
    # Known once the program is finished. From then on, `runs` name ranks of the whole program.
    members: Sequence[int] = range(1)  # The ranks of `comm`; none if it leaves this one out.
    rank: int = 0  # Among them.

    @property
    def kind(self) -> TransferKind:
        return KINDS[self.transfer]

    @property
    def in_place(self) -> bool:
        return self.source is not None and self.source is self.target

    @property
    def buffers(self) -> dict[Side, Buffer]:
        sides: dict[Side, Buffer | None] = {"send": self.source, "receive": self.target}
        return {side: buffer for side, buffer in sides.items() if buffer is not None}

    @property
    def local(self) -> Buffer:
        """The buffer that `runs` divide."""
        return self.buffers[self.kind.split[0]]

    @property
    def window(self) -> Buffer | None:
        """The buffer that a get or a put opens to the peers."""
        if self.kind.family != "one-sided":
            return None
        return self.target if "send" in self.kind.split else self.source

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.source,) if self.source is not None and self.kind.has_send_buffer else ()

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return () if self.target is None else (self.target,)

    def uses(self, side: Side) -> bool:
        """Whether this rank's buffer on that side takes part."""
        if side not in self.buffers:
            return False
        if self.kind.family != "collective":
            return bool(self.runs) or side not in self.kind.split
        return bool(self.members) and (self.kind.at_root != side or self.rank == self.root)

    @property
    def fills(self) -> bool:
        """Whether all of this rank's target is overwritten."""
        if self.target is None or not self.uses("receive"):
            return False
        if self.kind.family != "collective":
            covered = sum(run.length for run in self.runs)
            return "receive" in self.kind.split and covered == self.target.size
        keeps = self.kind.split or (self.kind.at_root == "send" and self.rank == self.root)
        return not (self.in_place and keeps)

    @property
    def count(self) -> int:
        """A collective's elements for one rank: for this rank, in a v form."""
        for side, buffer in self.buffers.items():
            if side not in self.kind.split and not (self.in_place and self.kind.split):
                return buffer.size
        for counts in self.counts.values():
            return sum(counts[self.rank : self.rank + 1])
        return 0 if self.source is None else self.source.size // max(len(self.members), 1)

    @property
    def nbytes(self) -> int:
        """What it moves on this rank, in the busier direction."""
        if self.kind.family != "collective":
            return sum(run.length for run in self.runs) * self.local.dtype.itemsize
        return max((b.nbytes for side, b in self.buffers.items() if self.uses(side)), default=0)

    def arguments(self) -> dict[str, Any]:
        """A collective's, by their names in C. A buffer is a `Stretch`, `IN_PLACE` or None."""
        kind = self.kind
        values: dict[str, Any] = {"count": self.count, "root": self.root, "op": self.reduction}
        for side, buffer in self.buffers.items():
            counts = list(self.counts.get(side) or [self.count] * len(self.members))
            offsets = [0, *accumulate(counts)][:-1]
            values |= {"type": buffer, f"{side}_counts": counts, f"{side}_offsets": offsets}
            if self.uses(side):
                values[side] = values["buffer"] = Stretch(buffer, 0, buffer.size)
        values["counts"] = values.get("send_counts")
        if self.in_place and (kind.at_root is None or self.rank == self.root):
            values["receive" if kind.at_root == "send" else "send"] = IN_PLACE
        elif self.in_place and kind.split and self.members:
            # MPI has it only at the root. The others use their own run of the whole buffer.
            own = Stretch(buffer, values[f"{kind.at_root}_offsets"][self.rank], self.count)
            values["send" if kind.at_root == "receive" else "receive"] = own
        return {name: values.get(name) for name in kind.arguments}


@dataclass(frozen=True, eq=False)
class Wait:
    post: "Statement"


@dataclass(frozen=True, eq=False)
class Statement:
    op: Op
    action: Launch | HostCall | Copy | Post | Wait | Sync
    # Of a kernel that can be launched on a piece of `op.rows`: gives that piece's statement.
    on_piece: Callable[[Op, range], "Statement"] | None = None
    piece_of: "Statement | None" = None  # The kernel as it was written, if dse has cut it.

    @cached_property
    def accesses(self) -> list[Access]:
        """A wait repeats those of its post, which hold for as long as it is in flight."""
        match self.post or self.action:
            case Launch() | HostCall() as call:
                values = (each.buffer for each in call.arguments if isinstance(each, ByValue))
                return [*call.accesses, *(Access("reads", each) for each in values)]
            case Copy(source, target):
                return [Access("reads", source), Access("writes", target)]
            case Post() as post:
                reads = [Access("reads", each) for each in post.reads]
                return reads + [Access("writes", each) for each in post.writes]
        return []

    @cached_property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(each.cells for each in self.accesses if each.reads)

    @cached_property
    def writes(self) -> tuple[Buffer, ...]:
        return tuple(each.cells for each in self.accesses if each.writes)

    @property
    def post(self) -> Post | None:
        """The transfer that it starts or completes."""
        action = self.action.post.action if isinstance(self.action, Wait) else self.action
        return action if isinstance(action, Post) else None

    @property
    def fills(self) -> bool:
        """Whether all that it writes is overwritten. A transfer may leave its target as it was."""
        if isinstance(self.action, Copy):
            return self.action.only is None
        return self.post is None or self.post.fills

    @property
    def functions(self) -> list[Any]:
        """What it may call: every rival's version for each backend."""
        if isinstance(self.action, Launch):
            return [each for k in self.action.kernels.values() for each in (k.cpu, k.cuda)]
        return [self.action.function] if isinstance(self.action, HostCall) else []

    @property
    def has_rivals(self) -> bool:
        return isinstance(self.action, Launch) and len(self.action.kernels) > 1

    def __str__(self) -> str:
        return f"{self.op.name} ({self.op.source})"


@dataclass(frozen=True)
class Request:
    """A transfer in flight, to be passed to `Program.wait`."""

    _post: Statement

    def __repr__(self) -> str:
        return f"<request of {self._post.op.name}>"


@dataclass(frozen=True, eq=False)
class Expectation:
    """With no `reference`, the buffer must match what the program as written gives."""

    buffer: Buffer
    reference: Array = None
    rtol: float | None = None
    atol: float | None = None
    when: Assignment = ()
    source: str = ""


@dataclass(frozen=True)
class Constraint:
    """The names that a call of order(), pin() or priority() gives, and where it stands."""

    ops: tuple[str, ...]
    scope: str
    when: Assignment
    source: str


@dataclass(frozen=True)
class MemoryLimit:
    nbytes: float
    when: Assignment
    source: str


@dataclass(frozen=True)
class Baseline:
    steps: tuple[Step, ...]
    decisions: Mapping[str, Value]
    source: str


@dataclass
class Draft:
    name: str
    buffers: list[Declaration] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    decisions: dict[str, Decision] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)  # The calls of order().
    pins: list[tuple[int, Constraint]] = field(default_factory=list)  # With the stream.
    expectations: list[Expectation] = field(default_factory=list)
    workspaces: list[Declaration] = field(default_factory=list)
    priorities: list[tuple[str, Constraint]] = field(default_factory=list)  # With the parameter.
    memory_limits: list[MemoryLimit] = field(default_factory=list)
    restrictions: list[Restriction] = field(default_factory=list)
    baseline: Baseline | None = None

    @property
    def defaults(self) -> dict[str, Value]:
        return {name: decision.default for name, decision in self.decisions.items()}


def written_by(statements: Iterable[Statement]) -> set[Buffer]:
    """The whole buffers of which they write any part."""
    return {whole(buffer) for each in statements for buffer in each.writes}
