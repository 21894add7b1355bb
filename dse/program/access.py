"""What stands in `args` to say how a call uses a buffer, and on which rows it works."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from dse.program.buffers import Buffer, check_buffer
from dse.program.parameters import Parameter, substituted
from dse.program.user_code import refusal

Mode = Literal["reads", "writes", "updates", "accumulates", "atomic"]


class Range:
    """The rows from `start` up to `stop` that a kernel works on. dse may launch it on pieces.

    `start`, `stop` and `size` stand for those of the piece, in `args` and in launch sizes.
    """

    def __init__(self, start: int, stop: int) -> None:
        try:
            self.rows = range(start, stop)
        except TypeError:
            raise refusal(f"A Range takes two whole numbers, not {start!r} and {stop!r}.") from None
        if not 0 <= start <= stop < 2**63:
            raise refusal(f"A Range needs 0 <= start <= stop < 2**63, but has {start} and {stop}.")
        self.base, self.margin = self, 0

    def widened(self, rows: int) -> "Range":
        """With so many more rows at each end, as a stencil reads."""
        if not hasattr(rows, "__index__") or rows < 0:
            raise refusal(f"widened takes a whole number from 0, not {rows!r}.")
        wider = Range(self.rows.start, self.rows.stop)
        wider.base, wider.margin = self.base, self.margin + operator.index(rows)
        return wider

    @property
    def start(self) -> Parameter:
        return RangeNumber(f"{self}.start", self, "start")

    @property
    def stop(self) -> Parameter:
        return RangeNumber(f"{self}.stop", self, "stop")

    @property
    def size(self) -> Parameter:
        return RangeNumber(f"{self}.size", self, "size")

    def around(self, piece: range) -> range:
        """Its rows while the kernel works on `piece`."""
        return range(piece.start - self.margin, piece.stop + self.margin)

    def __repr__(self) -> str:
        plain = f"Range({self.rows.start}, {self.rows.stop})"
        return f"{plain}.widened({self.margin})" if self.margin else plain


@dataclass(frozen=True, repr=False)
class RangeNumber(Parameter):
    """The start, stop or size of whichever piece is launched."""

    of: Range
    which: Literal["start", "stop", "size"]

    def __repr__(self) -> str:
        return self.name


def on_piece(value: Any, piece: range | None = None) -> Any:
    """The same, with numbers for the start, stop and size of a piece, or else of all the rows."""

    def number(each: Any) -> Any:
        if not isinstance(each, RangeNumber):
            return each
        rows = each.of.around(each.of.rows if piece is None else piece)
        return rows.stop - rows.start if each.which == "size" else getattr(rows, each.which)

    return substituted(value, number)


Cells = Range | slice | tuple[Range | slice, ...] | None


@dataclass(frozen=True, eq=False)
class Access:
    """One use of a buffer by an op."""

    mode: Mode
    given: Buffer  # What the function gets.
    index: tuple[slice, ...] | None = None  # Of the cells that it touches, if not all.
    rows: Range | None = None  # Set if the first slice follows the kernel's piece.

    @property
    def reads(self) -> bool:
        return self.mode != "writes"

    @property
    def writes(self) -> bool:
        return self.mode != "reads"

    @property
    def adds(self) -> bool:
        """Whether its order among others that add is free."""
        return self.mode in ("accumulates", "atomic")

    @cached_property
    def cells(self) -> Buffer:
        if self.index is None:
            return self.given
        box = self.given.part("", self.index).box or ()
        bounds = ", ".join(f"{axis.start}:{axis.stop}" for axis in box[: len(self.index)])
        return replace(self.given.part(bounds, self.index), named=False)

    def on(self, piece: range | None) -> "Access":
        """The use while the kernel works on `piece`. None leaves it as it is."""
        if self.rows is None or self.index is None or piece is None:
            return self
        rows = self.rows.around(piece) if piece else piece
        return replace(self, index=(slice(rows.start, rows.stop), *self.index[1:]))


@dataclass(frozen=True, eq=False)
class ByValue:
    """A host buffer's one cell, which the function gets as a number."""

    buffer: Buffer


def reads(buffer: Buffer, cells: Cells = None) -> Access:
    """In `args`: the function gets the whole buffer here, and reads `cells` of it.

    `args` is then the whole call in its own order, less the stream. `cells` is an index of plain
    slices, of which the first may be a `Range`.
    """
    return _access("reads", buffer, cells)


def writes(buffer: Buffer, cells: Cells = None) -> Access:
    """As `reads`, for cells that the function overwrites."""
    return _access("writes", buffer, cells)


def updates(buffer: Buffer, cells: Cells = None) -> Access:
    """As `reads`, for cells that the function both reads and writes."""
    return _access("updates", buffer, cells)


def atomic(buffer: Buffer, cells: Cells = None) -> Access:
    """As `updates`, for atomic updates in any order. Such ops may run at the same time."""
    return _access("atomic", buffer, cells)


def value(buffer: Buffer) -> ByValue:
    """In `args`: a host buffer of one cell, passed by value as it is when the call is issued."""
    check_buffer("dse.value", buffer)
    if not buffer.host:
        raise refusal(
            f"dse.value needs a host buffer, but '{buffer.name}' is in device memory. Pass it "
            f"with dse.reads, or copy() it to a buffer with host=True."
        )
    if buffer.size != 1:
        raise refusal(
            f"dse.value needs a buffer of one cell, but '{buffer.name}' has {buffer.size:,}. "
            f"Name the cell with part()."
        )
    return ByValue(buffer)


def _access(mode: Mode, buffer: Buffer, cells: Cells) -> Access:
    check_buffer(f"dse.{mode}", buffer)
    if cells is None:
        return Access(mode, buffer)
    index: tuple[Any, ...] = cells if isinstance(cells, tuple) else (cells,)
    access = Access(mode, buffer, index)
    if index and isinstance(given := index[0], Range):
        rows, length = given.around(given.rows), buffer.shape[0] if buffer.shape else 0
        if given.rows and (rows.start < 0 or rows.stop > length):
            hint = " A widened range needs ghost rows at both ends." if rows != given.rows else ""
            raise refusal(
                f"{given} covers the rows {rows.start}:{rows.stop}, but '{buffer.name}' has only "
                f"0:{length}.{hint}"
            )
        access = replace(access, rows=given).on(given.rows)
    buffer.part("", access.index)  # A bad index is refused on its own line.
    return access
