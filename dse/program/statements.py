"""A program as the builder took it down: statements in the order written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dse.core.restrictions import Restriction
from dse.core.schedule import Assignment, Step, Value
from dse.core.structure import Decision, Op
from dse.program.access import Access, ByValue
from dse.program.buffers import Array, Buffer, has_gaps, whole
from dse.program.kernels import Extent, Function, Kernel
from dse.program.post import Post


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
