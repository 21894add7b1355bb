"""What stands in `args` to say how a call uses a buffer, and on which rows it works."""

import operator
from dataclasses import dataclass, replace
from typing import Any, Literal

from dse.program.buffers import Buffer
from dse.program.parameters import Parameter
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

    def on(self, piece: range) -> int:
        rows = self.of.around(piece)
        return rows.stop - rows.start if self.which == "size" else int(getattr(rows, self.which))

    def __repr__(self) -> str:
        return self.name


Cells = Range | slice | tuple[Range | slice, ...] | None


@dataclass(frozen=True, eq=False)
class Access:
    """One use of a buffer by a call."""

    mode: Mode
    given: Buffer  # What the function gets.
    rows: Range | None = None  # The first axis of the cells, if it follows the kernel's piece.
    index: tuple[slice, ...] | None = None  # The other axes, or else all.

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

    def touched(self, piece: range | None = None) -> Buffer:
        """The cells that it uses while the kernel works on `piece`, or else on all its rows."""
        if self.index is None:
            return self.given
        index = self.index
        if self.rows is not None:
            piece = self.rows.rows if piece is None else piece
            rows = self.rows.around(piece) if piece else piece
            index = (slice(rows.start, rows.stop), *index)
        box = self.given.part("", index).box or ()
        bounds = ", ".join(f"{axis.start}:{axis.stop}" for axis in box[: len(index)])
        return replace(self.given.part(bounds, index), named=False)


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
    _check_buffer("value", buffer)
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
    _check_buffer(mode, buffer)
    if cells is None:
        return Access(mode, buffer)
    if buffer.parent is not None:
        raise refusal(f"'{buffer.name}' is already a part. Name cells of the whole buffer.")
    index: tuple[Any, ...] = cells if isinstance(cells, tuple) else (cells,)
    rows = index[0] if index and isinstance(index[0], Range) else None
    if rows is None:
        access = Access(mode, buffer, None, index)
    else:
        _check_inside(buffer, rows)
        access = Access(mode, buffer, rows, index[1:])
    access.touched()  # A bad index is refused on its own line.
    return access


def _check_buffer(marker: str, buffer: Any) -> None:
    if not isinstance(buffer, Buffer):
        raise refusal(
            f"dse.{marker} takes one buffer, not a {type(buffer).__name__}. Declare arrays with "
            f"input(), buffer() or borrow()."
        )


def _check_inside(buffer: Buffer, given: Range) -> None:
    rows, length = given.around(given.rows), buffer.shape[0] if buffer.shape else 0
    if given.rows and (rows.start < 0 or rows.stop > length):
        raise refusal(
            f"{given} covers the rows {rows.start}:{rows.stop}, but '{buffer.name}' has only "
            f"0:{length}."
        )
