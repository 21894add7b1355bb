"""Watch which cells of the buffers each op changes, against those that it declares."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np

from dse.execute.memory import Values
from dse.measure.checking.cells import Cells, cells_of, differing_bytes, is_unplaced
from dse.measure.checking.serial import Serial
from dse.program.buffers import Buffer, overlap, whole
from dse.program.statements import Statement, Wait, written_by


class LastWriters:
    """The op that last changed each cell of some memory."""

    def __init__(self, serial: Serial, shape: tuple[int, ...]) -> None:
        self._serial, self._ops = serial, np.full(shape, -1, np.int16)

    def racing(self, op: int, changed: Values) -> list[Statement]:
        """Note its changes. Returns the ops that changed those cells too, and may run beside it."""
        earlier = [each for each in np.unique(self._ops[changed]).tolist() if each >= 0]
        self._ops[changed] = op
        serial = self._serial
        return [serial.statements[each] for each in earlier if serial.orders.may_overlap(each, op)]


class WriteWatch:
    """The watch of one serial run. Make it when memory is ready, and ask for a `stray` after.

    Looking at every buffer around every op would take time by their product. So each op's changes
    to its own cells are added up, and must account for all the change in a buffer. Only where they
    do not, a second run with that `suspect` looks at the buffer after every op.
    """

    def __init__(self, serial: Serial, suspect: Buffer | None = None) -> None:
        self._serial, self._memory, self._suspect = serial, serial.memory, suspect
        self.problems: list[str] = []
        self.busy: set[str] = set()  # The ops with rivals that changed something.
        self._in_flight: set[Statement] = set()
        changing = (each for each in self._memory if not self._memory.is_constant(each))
        self._tallies = Counter({buffer: self._memory.tally(buffer) for buffer in changing})
        written = [part for each in serial.statements for part in each.writes]
        promised = {whole(part) for part in written if is_unplaced(part)}
        self._copies = {
            buffer: (self._memory.download(buffer), LastWriters(serial, buffer.shape))
            for buffer in (promised | {suspect} if suspect else promised)
        }

    @contextmanager
    def watch(self, op: int) -> Iterator[None]:
        statement = self._serial.statements[op]
        if isinstance(statement.action, Wait):
            self._in_flight.discard(statement.action.post)
        else:
            self._account(statement, -1)
        own = statement.writes if statement.has_rivals else ()
        before = {part: self._memory.checksum(part) for part in (*self._only_read(statement), *own)}
        yield
        for part in (part for part, was in before.items() if self._memory.checksum(part) != was):
            if part in own:
                self.busy.add(statement.op.name)
            else:
                self._note_trespass(op, part)
        if statement.op.kind == "post":
            self._in_flight.add(statement)  # Its cells are accounted for at the wait.
        else:
            self._account(statement, +1)
        for buffer in self._copies.keys() & {self._suspect, *written_by([statement])}:
            self._look_closely(op, buffer)

    def stray(self, altered: Container[Buffer]) -> Buffer | None:
        """A buffer with changes that no op accounts for.

        This also repairs the constant inputs, but for those that were `altered` for this run.
        """
        tally = self._memory.tally
        strays = self._memory.repair(each for each in self._memory if each not in altered)
        strays += [each for each, due in self._tallies.items() if (tally(each) - due) % 2**64]
        return next(iter(strays), None)

    def _account(self, statement: Statement, sign: int) -> None:
        for buffer in written_by([statement]):
            own = cells_of(*_writes([statement], buffer)) - self._arriving(buffer)
            self._tallies[buffer] += sign * sum(map(self._memory.tally, own.parts_of(buffer)))

    def _arriving(self, buffer: Buffer) -> Cells:
        return cells_of(*_writes(self._in_flight, buffer))

    def _only_read(self, statement: Statement) -> Iterator[Buffer]:
        """These need a checksum, since a tally does not show a change of order."""
        for read in statement.reads:
            if not statement.post and not self._memory.is_constant(read):
                changing = _writes([statement, *self._in_flight], whole(read))
                if read.box is not None:  # A part with no index promises to keep off this one.
                    changing = [each for each in changing if not is_unplaced(each)]
                yield from (cells_of(read) - cells_of(*changing)).parts_of(whole(read))

    def _look_closely(self, op: int, buffer: Buffer) -> None:
        statement, (known, writers) = self._serial.statements[op], self._copies[buffer]
        now, parts = self._memory.download(buffer), _writes([statement], buffer)
        changed = differing_bytes(now, known) & ~self._arriving(buffer).mask(buffer.shape)
        np.copyto(known, now, where=changed)
        own = cells_of(*parts).mask(buffer.shape)
        if buffer is self._suspect and not statement.post and (changed & ~own).any():
            first = np.unravel_index(np.argmax(changed & ~own), buffer.shape)
            cell = Cells([tuple(range(index, index + 1) for index in first)])
            self._note_trespass(op, cell.parts_of(buffer)[0])
        for earlier in writers.racing(op, changed & own):
            if not any(overlap(*pair) for pair in product(parts, earlier.writes)):
                self.problems.append(
                    f"{earlier} and {statement} change the same cells of '{buffer.name}', though "
                    f"parts with different names promise to keep apart. Give the parts one name, "
                    f"or an index."
                )

    def _note_trespass(self, op: int, part: Buffer) -> None:
        statement, name = self._serial.statements[op], whole(part).name
        if any(overlap(part, each) for each in statement.reads):
            words = f"'{name}', which is declared as read. If that is meant, list it under updates."
        elif whole(part) in map(whole, statement.reads + statement.writes):
            words = f"cells of '{name}' outside those that it declares."
        else:
            words = f"'{name}', which it does not declare. List it under writes or updates."
        for number, other in enumerate(self._serial.statements):
            uses_it = any(overlap(part, each) for each in other.reads + other.writes)
            if uses_it and self._serial.orders.are_free(op, number):
                words += f" It would race with {other}."
                break
        self.problems.append(f"{statement} changed {words}")


def _writes(statements: Iterable[Statement], buffer: Buffer) -> list[Buffer]:
    return [part for each in statements for part in each.writes if whole(part) is buffer]
