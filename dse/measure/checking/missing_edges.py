"""Find by experiment the edges that a DAG lacks. Every method is collective."""

from collections.abc import Iterator
from functools import cached_property, partial

from dse.measure.checking.answer_key import AnswerKey
from dse.measure.checking.comparison import Result, Start
from dse.measure.checking.hidden_state import HiddenState
from dse.measure.checking.orders import Order, deciding_pair
from dse.measure.checking.other_inputs import Inputs, varied
from dse.measure.checking.serial import Serial, Watch
from dse.program.buffers import whole
from dse.program.statements import Statement

_REMEDY = (
    "List what they share in their reads and writes (borrow() makes a buffer of any array), or fix "
    "their order with order()."
)
_SUSPECTS_NAMED = 3


class MissingEdges:
    """Make it before the ops have run, since some state shows only until it is first set."""

    def __init__(self, serial: Serial, key: AnswerKey) -> None:
        self._serial, self._key = serial, key
        self._ranks, self._memory = serial.ranks, serial.memory
        self._reversals = list(serial.orders.reversals())
        self._spoils = True
        if self._reversals:
            self._hidden = HiddenState(serial)
            self._memory.poison()
            self._first_ever = key.run(serial, key.first, self._reversals[0])
            self._memory.repair()

    def find(self) -> str:
        """Words on one missing edge. The ops must be known to be right in the order written."""
        if not self._reversals:
            return ""
        self._run(self._key.first)
        self._hidden.survey(self._decoy)
        try:
            found = self._by_order() or self._by_first_run()
        finally:
            self._hidden.restore()
        return found or self._by_clash()

    def _by_order(self) -> str:
        """One op takes something from another: the answer then depends on their order."""
        written, interleaved = list(self._serial.orders.written), self._serial.orders.interleaved()
        usual = self._outcome(written)
        if usual and self._ranks.any(self._hidden.can_spoil):
            self._spoils = False  # An op relies on what it left, such as a workspace of zeros.
            usual = self._outcome(written)
        is_new = interleaved not in [written, *self._reversals]
        for order in [*self._reversals, interleaved] if is_new else self._reversals:
            if bool(outcome := self._outcome(order)) != bool(usual):
                pair = deciding_pair(order, lambda each: bool(self._outcome(each)) != bool(usual))
                first, second = map(self._to_order, pair)
                return (
                    f"{first} and {second} depend on each other, but no edge orders them: the "
                    f"answer changes when they swap. {_REMEDY} {outcome or usual}"
                )
        if usual:
            return (
                f"An op keeps something from the run before, which dse cannot restore: the answer "
                f"changes after a run on other inputs. borrow() that state, and list it under the "
                f"op's updates. {usual}"
            )
        return ""

    def _to_order(self, op: int) -> Statement:
        """Data may arrive during any call of its message, but only its wait makes sure of it."""
        statements = self._serial.statements
        found = statements[op]
        waits = (each for each in statements if each.op.kind == "wait" and each.writes)
        return next((each for each in waits if each.op.message == found.op.message), found)

    def _by_first_run(self) -> str:
        """One op sets up for another what is the same in every run, and so is there ever after."""
        results, error = self._first_ever
        outcome = error or self._key.judge(self._key.first, results)
        if not outcome:
            return ""
        pairs = self._ranks.comm.allgather(list(self._swapped_writers(results))[:_SUSPECTS_NAMED])
        return (
            f"An op needs another to have run once, but no edge orders them. The first run had "
            f"{', and '.join(next(filter(None, pairs), ['another order']))}. {_REMEDY} {outcome}"
        )

    def _swapped_writers(self, results: list[Result]) -> Iterator[str]:
        """The ops that wrote wrong results, each with those that it overtook, nearest first."""
        statements = self._serial.statements
        wrong = {whole(each.check.buffer) for each in results if self._key.first.mismatch(each)}
        places = {op: place for place, op in enumerate(self._reversals[0])}
        computing = [op for op, each in enumerate(statements) if each.op.kind in ("kernel", "host")]
        for op in computing:
            if not wrong or not wrong.isdisjoint(map(whole, statements[op].writes)):
                for other in reversed(computing):
                    if other < op and places[other] > places[op]:
                        yield f"{statements[op]} before {statements[other]}"

    def _by_clash(self) -> str:
        """Two ops use one workspace. Any order is right then, and only an overlap is wrong."""
        for start in self._starts:
            if clash := self._hidden.clash(partial(self._run, start)):
                return f"{clash}, and no edge keeps them from running at the same time. {_REMEDY}"
        return ""

    def _outcome(self, order: Order) -> str:
        """What is wrong with a run in this order, when no earlier run has left the right values."""
        for start in self._starts:
            self._hidden.restore()
            self._decoy()
            self._hidden.notice()
            if self._spoils:
                self._hidden.spoil()
            with start.in_memory():
                results, error = self._key.run(self._serial, start, order)
            self._hidden.notice()
            self._hidden.restore()
            self._memory.repair()
            if problem := error or self._key.judge(start, results):
                return problem
        return ""

    def _run(self, start: Start, watch: Watch | None = None) -> None:
        with start.in_memory():
            self._serial.run(watch=watch)

    def _decoy(self) -> None:
        """A run on other inputs, for what it leaves behind. Its answer and errors mean nothing."""
        with self._memory.altered(self._other_inputs):
            self._serial.run()

    @cached_property
    def _other_inputs(self) -> Inputs:
        read = {whole(part) for each in self._serial.statements for part in each.reads}
        return {
            buffer: other
            for buffer, values in self._memory.first_values()
            if buffer in read and (other := varied(values)) is not values
        }

    @cached_property
    def _starts(self) -> list[Start]:
        """The second adds nothing here, unless it has other inputs."""
        key = self._key
        return [key.first, key.second] if self._ranks.any(key.second.inputs) else [key.first]
