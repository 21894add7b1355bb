"""Watch which cells of the buffers each op changes, against those that it declares."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

from dse.execute.memory import Values
from dse.measure.checking.regions import (
    Box,
    box_of,
    cut_to,
    differing_bytes,
    index_of,
    is_unplaced,
    joined,
    mask_of,
    without,
)
from dse.measure.checking.serial import Serial
from dse.program.buffers import Buffer, overlap, whole
from dse.program.statements import Statement, Wait, written_by


class Writers:
    """The op that last changed each cell of some memory."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._ops = np.full(shape, -1, np.int16)

    def follow(self, op: int, changed: Values) -> list[int]:
        """Note its changes, and return the ops that changed those cells before."""
        earlier = np.unique(self._ops[changed])
        self._ops[changed] = op
        return [int(each) for each in earlier if each >= 0]


class Footprints:
    """The watch of one serial run. Make it when memory is ready, and `conclude` after the run.

    Looking at every buffer around every op would take time by their product. So each op's changes
    to its own cells are added up, and must account for all the change in a buffer. Only where they
    do not, a second run with that `suspect` looks at the buffer around every op.
    """

    def __init__(self, serial: Serial, suspect: Buffer | None = None) -> None:
        self._serial, self._memory, self._suspect = serial, serial.memory, suspect
        self.problem = ""  # The first thing that an op was seen to do wrong.
        self.stray: Buffer | None = None  # Some op changed cells of it that are not its own.
        self.busy: set[str] = set()  # The ops with rivals that changed something.
        self._in_flight: set[Statement] = set()
        changing = (each for each in self._memory if not self._memory.is_constant(each))
        self._tallies = Counter({buffer: self._memory.tally(buffer) for buffer in changing})
        written = [part for each in serial.statements for part in each.writes]
        promised = {whole(part) for part in written if is_unplaced(part)}
        self._promised = {
            buffer: (self._memory.download(buffer), Writers(buffer.shape)) for buffer in promised
        }

    @contextmanager
    def watch(self, op: int) -> Iterator[None]:
        statement = self._serial.statements[op]
        action = statement.action
        if isinstance(action, Wait):
            self._in_flight.discard(action.post)
        else:
            self._account(statement, -1)
        guarded = [] if statement.post else list(self._guarded(statement))
        own = statement.writes if statement.has_rivals else ()
        before = {piece: self._memory.checksum(piece) for piece in (*guarded, *own)}
        cells = self._memory.download(self._suspect) if self._suspect and guarded else None
        yield
        changed = [piece for piece, was in before.items() if self._memory.checksum(piece) != was]
        if any(piece in own for piece in changed):
            self.busy.add(statement.op.name)
        for piece in (each for each in changed if each not in own):
            is_known = cells is not None and whole(piece) is self._suspect
            place = self._first_changed(piece, cells) if is_known else piece
            self.problem = self.problem or self._trespass(op, place)
        if statement.op.kind == "post":
            self._in_flight.add(statement)  # Its cells are accounted for at the wait.
        else:
            self._account(statement, +1)
            for buffer in written_by([statement]) & self._promised.keys():
                self._check_promises(op, buffer)

    def conclude(self, altered: Container[Buffer]) -> None:
        """It also repairs the constant inputs, but for those that were `altered` for this run."""
        tally = self._memory.tally
        strays = self._memory.repair(each for each in self._memory if each not in altered)
        strays += [each for each, due in self._tallies.items() if (tally(each) - due) % 2**64]
        self.stray = next(iter(strays), None)

    def _account(self, statement: Statement, sign: int) -> None:
        for buffer in written_by([statement]):
            boxes: list[Box] = []
            for part in _parts([statement], buffer):
                boxes = joined(boxes, box_of(part))
            for box in without(boxes, map(box_of, _parts(self._in_flight, buffer))):
                self._tallies[buffer] += sign * self._memory.tally(cut_to(buffer, box))

    def _guarded(self, statement: Statement) -> Iterator[Buffer]:
        """The pieces that must come out of an op as they went in."""
        changing = [part for each in (statement, *self._in_flight) for part in each.writes]
        # A tally does not show a change of order, and constants have a checksum of their own.
        reads = [each for each in statement.reads if not self._memory.is_constant(each)]
        for read in [*reads, *filter(None, [self._suspect])]:
            holes = [
                box_of(part)
                for part in changing
                if whole(part) is whole(read) and not (is_unplaced(part) and read.box is not None)
            ]
            yield from (cut_to(read, box) for box in without([box_of(read)], holes))

    def _first_changed(self, piece: Buffer, before: Any) -> Buffer:
        changed = differing_bytes(self._memory.download(whole(piece)), before)
        changed &= mask_of(changed.shape, [box_of(piece)])
        cell = np.unravel_index(changed.argmax(), changed.shape)
        return cut_to(piece, tuple(range(index, index + 1) for index in cell))

    def _trespass(self, op: int, piece: Buffer) -> str:
        statement, name = self._serial.statements[op], whole(piece).name
        if any(overlap(piece, each) for each in statement.reads):
            words = f"changed '{name}', which is declared as read. If that is meant, list it under "
            words += "updates."
        elif whole(piece) in map(whole, statement.reads + statement.writes):
            words = f"changed cells of '{name}' outside those that it declares."
        else:
            words = f"changed '{name}', which it does not declare. List it under writes or updates."
        rivals = (
            other
            for number, other in enumerate(self._serial.statements)
            if self._serial.orders.are_free(op, number)
            and any(overlap(piece, each) for each in other.reads + other.writes)
        )
        victim = next(rivals, None)
        return f"{statement} {words}" + (f" It would race with {victim}." if victim else "")

    def _check_promises(self, op: int, buffer: Buffer) -> None:
        statements, (known, writers) = self._serial.statements, self._promised[buffer]
        now = self._memory.download(buffer)
        changed = differing_bytes(now, known)
        changed &= mask_of(buffer.shape, map(box_of, _parts([statements[op]], buffer)))
        for part in _parts(self._in_flight, buffer):
            changed[index_of(box_of(part))] = False
        np.copyto(known, now, where=changed)
        for earlier in writers.follow(op, changed):
            parts = product(*(_parts([statements[each]], buffer) for each in (earlier, op)))
            declared = any(overlap(ours, theirs) for ours, theirs in parts)
            if not declared and self._serial.orders.may_overlap(earlier, op):
                self.problem = self.problem or (
                    f"{statements[earlier]} and {statements[op]} change the same cells of "
                    f"'{buffer.name}', though parts with different names promise to keep apart. "
                    f"Give the parts one name, or an index."
                )


def _parts(statements: Iterable[Statement], buffer: Buffer) -> list[Buffer]:
    return [part for each in statements for part in each.writes if whole(part) is buffer]
