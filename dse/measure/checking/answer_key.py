"""An answer key: one set of decisions, whose results others are held to. All is collective."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, lru_cache, partial
from typing import TypeVar

import numpy as np

from dse.core.schedule import Assignment
from dse.execute.memory import Values
from dse.measure.checking.cells import cells_of, differing_bytes
from dse.measure.checking.compared import Check, checks_of
from dse.measure.checking.comparison import Result, Start, poisoned
from dse.measure.checking.orders import Order
from dse.measure.checking.other_inputs import Inputs, displaced_inputs, uneven_inputs
from dse.measure.checking.serial import Serial, Watch
from dse.measure.checking.tolerance import Field, epsilon_of, measure_terms
from dse.measure.ranks import Ranks, TrialFailedError
from dse.program.buffers import fields_of, whole

_CHOICES_KEPT = 64
_Fetched = TypeVar("_Fetched")


class AnswerKey:
    """For schedules that are unrolled `repeats` times as far as these decisions.

    Runs are judged from two starts. The first is the user's. The second has another poison, and
    other values where the first would hide an op that does nothing, or that takes the wrong cell.
    """

    def __init__(self, ranks: Ranks, made: Assignment, repeats: int) -> None:
        self.made, self.repeats = made, repeats
        self._ranks, self._memory = ranks, ranks.memory
        self.choices = tuple(ranks.structure.split(dict(made))[0].items())
        self._checks = lru_cache(_CHOICES_KEPT)(partial(checks_of, ranks.plan, key=self.choices))
        self.first, self.second = Start(ranks), Start(ranks, zeroed=True)
        self.blanks = ""  # Words on the cells of results that hold no number.
        self._is_taken = False  # If not, only the user's references count.

    @cached_property
    def serial(self) -> Serial:
        return Serial(self._ranks, self.made)

    def checks(self, choices: Assignment, start: Start) -> list[Check]:
        if start is self.second and self._is_taken:
            return [each.unreferenced() for each in self._checks(choices)]
        return self._checks(choices)

    def take(self) -> None:
        """Run it, and keep what it leaves."""
        self._keep_answer(self.first)
        self._is_taken = True
        uneven = uneven_inputs(self._ranks)
        displaced = displaced_inputs(self.serial, uneven)
        self.second.inputs = uneven | displaced
        try:
            self._keep_answer(self.second)
        except TrialFailedError:  # An op refuses those values.
            self.second.inputs = {}
            self._keep_answer(self.second)
        else:
            if self._ranks.any(displaced):
                self._spare_unwritten(displaced)
        self._note_blanks()

    def run(
        self, serial: Serial, start: Start, order: Order | None = None, watch: Watch | None = None
    ) -> tuple[list[Result], str]:
        """On memory as it is. Gives the results not known to pass, and the first error."""
        fetched, error = _run(serial, self.checks(serial.choices, start), start.fetch, order, watch)
        return [each for each in fetched.values() if each], error

    def judge(self, start: Start, results: list[Result]) -> str:
        """What is wrong with the results, on the first rank where anything is."""
        self._ranks.heartbeat.beat("checking the answer")
        while True:
            mismatches = [each for each in map(start.mismatch, results) if each]
            certain = (each.words for each in mismatches if not each.epsilon)
            if problem := self._ranks.first(next(certain, "")):
                return problem
            of_ranks = self._ranks.comm.allgather({each.epsilon for each in mismatches})
            if not any(of_ranks):
                return ""
            for epsilon in sorted(set().union(*of_ranks)):
                self._measure_rounding(start, epsilon)

    def _own_results(
        self, checks: list[Check], inputs: Inputs, zeroed: bool
    ) -> tuple[dict[Check, Values], str]:
        def download(check: Check) -> Values:
            return self._memory.download(check.buffer)

        with self._memory.altered(inputs, zeroed):
            results, error = _run(self.serial, checks, download)
            for _ in range(self.repeats - 1):
                error = self.serial.run() or error
                # An iteration's own buffer has the answer of the first run.
                results |= {c: download(c) for c in checks if "@" not in whole(c.buffer).name}
        self._memory.repair()
        return results, error

    def _keep_answer(self, start: Start) -> None:
        checks = [each for each in self.checks(self.choices, start) if each.reference is None]
        results, error = self._own_results(checks, start.inputs, start.zeroed)
        if error:
            raise TrialFailedError(error)
        for check, values in results.items():
            known = self.first.answer.get(check.name, values)
            # Mostly both starts lead to one answer, of which one copy will do.
            start.answer[check.name] = values if differing_bytes(known, values).any() else known

    def _spare_unwritten(self, displaced: Inputs) -> None:
        """Cells that no op turned out to write, such as a boundary, get the user's values back."""
        for buffer, given in self._memory.first_values():
            if (values := displaced.get(buffer)) is not None:
                has_moved = differing_bytes(self._memory.download(buffer), values)
                values[...] = np.where(has_moved, values, given)
        self._keep_answer(self.second)

    def _measure_rounding(self, start: Start, epsilon: float) -> None:
        checks = [each for each in self.checks(self.choices, start) if each.atol is None]

        def fields_after(inputs: Inputs) -> dict[Field, Values]:
            results, error = self._own_results(checks, inputs, start.zeroed)
            return {
                (*check.name, field): cells
                for check, values in results.items()
                for field, cells in fields_of(values)
                if epsilon_of(cells.dtype) == epsilon and not error
            }

        start.terms[epsilon] = {}
        if self._is_taken:
            inputs = dict(self._memory.first_values()) | start.inputs
            seed = self._ranks.comm.Get_rank()
            start.terms[epsilon] = measure_terms(fields_after, inputs, epsilon, seed)

    def _note_blanks(self) -> None:
        """A result with no number in it, on any rank, is refused."""
        words, all_blank, checks = [], {}, self._checks(self.choices)
        has_references = any(each.reference is not None for each in checks)
        for check in (each for each in checks if each.results and each.name in self.first.answer):
            first, second = self.first.answer[check.name], self.second.answer[check.name]
            counted = (check.results - check.exempt).mask(check.buffer.shape)
            blank, total = _count_blanks(first, second, counted)
            # Beside references, a buffer that no op writes may be there only to make edges.
            is_token = has_references and not differing_bytes(second, np.zeros_like(second)).any()
            if total:
                all_blank[check.buffer.name] = blank == total and not is_token
            if blank:
                words.append(
                    f"{blank:,} of the {total:,} checked cells of '{check.buffer.name}' are "
                    f"NaN or never written in the program as written."
                )
        self.blanks = self._ranks.first(" ".join(words[:2]))
        of_ranks = self._ranks.comm.allgather(all_blank)
        for name in dict.fromkeys(name for each in of_ranks for name in each):
            if all(each.get(name, True) for each in of_ranks):
                raise TrialFailedError(
                    f"The program as written leaves nothing but NaN or never-written cells in "
                    f"'{name}', so no schedule could be checked against it. "
                    f"{self._ranks.first(self._first_blank_write())}"
                    f"If nothing needs that buffer, pass it to workspace()."
                )

    def _first_blank_write(self) -> str:
        """The earliest op that leaves no number, since later ones only hand its NaNs on."""
        for statement in self.serial.statements:
            for part in statement.writes:
                name = whole(part).name, ""
                if name not in self.first.answer:
                    continue
                counted = cells_of(part).mask(whole(part).shape)
                answers = self.first.answer[name], self.second.answer[name]
                blank, total = _count_blanks(*answers, counted)
                if total and blank == total:
                    return (
                        f"It starts in '{part.name}', after {statement.op.name} "
                        f"({statement.op.source}). An op must write into its outputs, as what it "
                        f"returns is ignored, and must declare all that it reads. "
                    )
        return ""


def _count_blanks(first: Values, second: Values, counted: Values) -> tuple[int, int]:
    """How many of the counted cells hold no number, and how many there are."""
    blank = total = 0
    for (_, cells), (_, again) in zip(fields_of(first), fields_of(second), strict=True):
        is_blank = poisoned(cells, zeroed=False)
        if cells.dtype.kind not in "fc":  # An integer may equal one poison by chance.
            is_blank &= poisoned(again, zeroed=True)
        blank += int(np.count_nonzero(is_blank[counted]))
        total += is_blank[counted].size
    return blank, total


def _run(
    serial: Serial,
    checks: list[Check],
    fetch: Callable[[Check], _Fetched],
    order: Order | None = None,
    watch: Watch | None = None,
) -> tuple[dict[Check, _Fetched], str]:
    """Run, and fetch what each check needs at the time when it is due."""
    fetched = {}
    early = [each for each in checks if each.overwriter and order is None]

    @contextmanager
    def fetching(op: int) -> Iterator[None]:
        name = serial.statements[op].op.name
        fetched.update({each: fetch(each) for each in early if each.overwriter == name})
        with watch(op) if watch else nullcontext():
            yield

    error = serial.run(order, fetching if early else watch)
    return fetched | {each: fetch(each) for each in checks if not each.overwriter}, error
