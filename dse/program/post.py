"""The start of a transfer: what one rank gives to MPI, and which of its cells take part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from dse.core.transfers import KINDS, Side, TransferKind
from dse.core.wiring import IN_PLACE
from dse.program.buffers import Buffer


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
