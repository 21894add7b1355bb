"""An answer key: one set of decisions, whose results others are held to. All is collective."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property

import numpy as np

from dse.core.schedule import Value
from dse.execute.memory import Values
from dse.measure.checking.answers import Answers, Result, Snapshot, poisoned
from dse.measure.checking.checks import Check, Checks
from dse.measure.checking.closeness import nudged
from dse.measure.checking.orders import Order
from dse.measure.checking.regions import differing_bytes, mask_of
from dse.measure.checking.serial import Ranks, Serial, TrialFailedError, Watch
from dse.measure.checking.starts import Start, displaced, roughened, varied, written_unread
from dse.program.buffers import Buffer, fields_of, whole
from dse.program.statements import written_by

_NUDGES = 8
_Take = Callable[[list[Check]], object]


class AnswerKey:
    """For schedules that are unrolled `repeats` times as far as these decisions.

    Runs are judged from two starts. The first is the user's. The second has another poison, and
    other values where the first would hide an op that does nothing, or that takes the wrong cell.
    """

    def __init__(self, ranks: Ranks, made: Mapping[str, Value], repeats: int) -> None:
        self.made, self.repeats = made, repeats
        self._ranks, self._memory = ranks, ranks.binder.memory
        self.choices = tuple(ranks.binder.plan.structure.split(made)[0].items())
        self.checks = Checks(ranks.binder.plan, self.choices)
        self.first, self.second = self._answers(Start()), self._answers(Start(zeroed=True))
        self.is_taken = False  # If not, only the user's references count.
        self.blanks = ""  # Words on the cells of results that hold no number.
        self._unreferenced = cache(Check.unreferenced)

    @cached_property
    def serial(self) -> Serial:
        return Serial(self._ranks, self.made)

    def take(self) -> None:
        """Run it, and keep what it leaves."""
        self._keep_or_fail(self.first)
        self.is_taken = True
        rough = self._roughened_inputs()
        displacing = self._displaced_inputs(rough)
        self.second.start = Start(self._enlivened_zeros() | rough | displacing, zeroed=True)
        if self._keep(self.second):  # An op refuses those values.
            self.second.start = Start(zeroed=True)
            self._keep_or_fail(self.second)
        elif self._ranks.any(displacing):
            self._spare_unwritten(displacing)
        self._note_blanks()

    def checks_of(self, serial: Serial, answers: Answers) -> list[Check]:
        checks = self.checks.of(serial.choices)
        if answers is self.second and self.is_taken:
            checks = list(map(self._unreferenced, checks))
        return checks

    def results(
        self,
        serial: Serial,
        answers: Answers,
        order: Order | None = None,
        watch: Watch | None = None,
    ) -> tuple[list[Result], str]:
        """Run on memory as it is. Gives the results not known to pass, and the first error."""
        found: list[Result] = []
        checks = self.checks_of(serial, answers)
        error = _run(
            serial, checks, lambda due: found.extend(answers.unfamiliar(due)), order, watch
        )
        return found, error

    def judge(self, answers: Answers, results: list[Result]) -> str:
        """What is wrong with the results, on the first rank where anything is."""
        self._ranks.heartbeat.beat("checking the answer")
        results = [each for each in results if answers.can_compare(each.check)]
        while True:
            verdicts = [(each, *answers.mismatch(each)) for each in results]
            certain = next((text for _, text, doubts in verdicts if text and not doubts), "")
            doubtful = {epsilon for *_, doubts in verdicts for epsilon in doubts}
            everyones = self._ranks.comm.allgather((bool(certain), doubtful))
            if any(is_wrong for is_wrong, _ in everyones):
                return self._ranks.first(certain)
            asked = sorted(set().union(*(each for _, each in everyones)))
            if not asked:
                return ""
            results = [each for each, _, doubts in verdicts if doubts]
            for epsilon in asked:
                self._measure_rounding(answers, epsilon)

    def _answers(self, start: Start) -> Answers:
        return Answers(self._memory, self._ranks.binder.backend, start)

    def _run_repeated(self, answers: Answers, inputs: Mapping[Buffer, Values], take: _Take) -> str:
        checks = self.checks_of(self.serial, answers)
        with self._memory.altered(inputs, answers.start.zeroed):
            error = _run(self.serial, checks, take)
            if self.repeats > 1:
                for _ in range(self.repeats - 1):
                    error = self.serial.run() or error
                # An iteration's own buffer has the answer of the first run.
                take([each for each in checks if "@" not in whole(each.buffer).name])
        self._memory.repair()
        return error

    def _keep(self, answers: Answers) -> str:
        def take(checks: list[Check]) -> None:
            for check in (each for each in checks if each.reference is None):
                values = self._memory.download(check.buffer)
                known = self.first.key.get(check.name, values)
                # Mostly both starts lead to one answer, of which one copy will do.
                answers.key[check.name] = values if differing_bytes(known, values).any() else known

        return self._run_repeated(answers, answers.start.inputs, take)

    def _keep_or_fail(self, answers: Answers) -> None:
        if error := self._keep(answers):
            raise TrialFailedError(error)

    def _displaced_inputs(self, rough: Mapping[Buffer, Values]) -> dict[Buffer, Values]:
        """Other values for the cells that may hold their answer already. Call it after a run."""
        masks = written_unread(self.serial.statements)
        by_rivals = written_by(each for each in self.serial.statements if each.has_rivals)
        found = {}
        for buffer, given in self._memory.first_values():
            if buffer in by_rivals and not self._has_moved(buffer, given).any():
                found[buffer] = displaced(given)
            elif buffer in masks:
                found[buffer] = np.where(masks[buffer], displaced(given), rough.get(buffer, given))
        return found

    def _spare_unwritten(self, displacing: dict[Buffer, Values]) -> None:
        """Cells that no op turned out to write, such as a boundary, get the user's values back."""
        for buffer, given in self._memory.first_values():
            if buffer in displacing:
                values = displacing[buffer]
                values[...] = np.where(self._has_moved(buffer, values), values, given)
        self._keep_or_fail(self.second)

    def _has_moved(self, buffer: Buffer, start: Values) -> Values:
        return differing_bytes(self._memory.download(buffer), start)

    def _enlivened_zeros(self) -> dict[Buffer, Values]:
        """Real inputs that are all zero hide whatever is added or multiplied."""
        reals = self._free_reals()
        return {buffer: varied(values) for buffer, values in reals.items() if not values.any()}

    def _roughened_inputs(self) -> dict[Buffer, Values]:
        """Where a field is flat, an old value passes for a new one, and one row for another."""
        plan = self._ranks.binder.plan
        choices = [each for each in plan.structure.decisions if each.kind == "choice"]
        # The user's rivals may rely on what the inputs are like, but dse's own cuts must not.
        if not any(each.cuts for each in choices) and not all(each.of_syncs for each in choices):
            return {}
        written = written_by(plan.statements)
        swept = {whole(part) for each in plan.statements if each.piece_of for part in each.reads}
        found = {}
        for buffer, values in self._free_reals().items():
            cells = values.ravel(order="K")
            alike = cells[1:] == cells[:-1]
            if buffer in written:  # An in-place stencil also leaves a straight slope as it is.
                hides = alike.any() or buffer in swept
            else:  # It may be a mask, unless it holds one value.
                hides = buffer in swept and alike.all()
            if hides:
                found[buffer] = roughened(values, self._ranks.comm.Get_rank())
        return found

    def _free_reals(self) -> dict[Buffer, Values]:
        """The real inputs, if each can be changed without the others."""
        declared = self._ranks.binder.plan.draft.buffers
        common = {each.buffer for each in declared if not each.when}
        # An input of one alternative, or a staged copy, may have been worked out from another.
        if any(each.when and each.buffer.initial is not None for each in declared):
            return {}
        inputs = dict(self._memory.first_values())
        if not inputs.keys() <= common:
            return {}
        return {buffer: values for buffer, values in inputs.items() if values.dtype.kind in "fc"}

    def _note_blanks(self) -> None:
        """A result with no number in it, on any rank, is refused."""
        words, all_blank, checks = [], {}, self.checks.of(self.choices)
        has_references = any(each.reference is not None for each in checks)
        for check in checks:
            if check.results and check.name in self.first.key:
                counted = mask_of(check.buffer.shape, check.results)
                counted &= ~mask_of(check.buffer.shape, check.exempt)
                blank, total = self._count_blanks(check, counted)
                # Beside references, a buffer that no op writes may be there only to make edges.
                again = self.second.key[check.name]
                is_token = has_references and not differing_bytes(again, np.zeros_like(again)).any()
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
                    f"'{name}', so no schedule could be checked against it. Does an op skip it, or "
                    f"read it without saying so? If nothing needs it, pass it to workspace()."
                )

    def _count_blanks(self, check: Check, counted: Values) -> tuple[int, int]:
        again, blank, total = dict(fields_of(self.second.key[check.name])), 0, 0
        for field, cells in fields_of(self.first.key[check.name]):
            is_blank = poisoned(cells, zeroed=False)
            if cells.dtype.kind not in "fc":  # An integer may equal one poison by chance.
                is_blank &= poisoned(again[field], zeroed=True)
            blank += int(np.count_nonzero(is_blank[counted]))
            total += is_blank[counted].size
        return blank, total

    def _measure_rounding(self, answers: Answers, epsilon: float) -> None:
        """See how far each cell moves when the real inputs change in their last bits."""
        answers.nudged.add(epsilon)
        rng = np.random.default_rng(self._ranks.comm.Get_rank())

        def snapshot(inputs: Mapping[Buffer, Values]) -> Snapshot:
            taken: Snapshot = {}
            error = self._run_repeated(
                answers, inputs, lambda checks: taken.update(answers.snapshot(checks, epsilon))
            )
            return {} if error else taken

        def nudged_runs() -> Iterator[Snapshot]:
            for _ in range(_NUDGES):
                yield snapshot({b: nudged(values, epsilon, rng) for b, values in answers.inputs()})

        if self.is_taken:
            answers.learn(snapshot(answers.start.inputs), nudged_runs())


def _run(
    serial: Serial,
    checks: list[Check],
    take: _Take,
    order: Order | None = None,
    watch: Watch | None = None,
) -> str:
    """Run, and pass each check to `take` at the time when it is due."""
    due: dict[str, list[Check]] = {"": []}
    for check in checks:
        due.setdefault(check.overwriter, []).append(check)

    @contextmanager
    def taking(op: int) -> Iterator[None]:
        take(due.get(serial.statements[op].op.name, []))
        with watch(op) if watch else nullcontext():
            yield

    error = serial.run(order, taking if len(due) > 1 and order is None else watch)
    take(due[""])
    return error
