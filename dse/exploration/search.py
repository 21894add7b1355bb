"""Rank 0's books: the strategy, the budget and the journal, kept in step."""

import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dse import search as strategies
from dse.cluster.stop import Stop
from dse.core.drift import corrected, slowdowns, usual_seconds
from dse.core.journal import End, Line, Part, Stage
from dse.core.record import Record
from dse.core.trial import Attempt, Proposal, Retime, Status, Trial
from dse.errors import DseError, InputError
from dse.exploration.faults.recovery import keeps_dying, recover
from dse.exploration.options import Options
from dse.exploration.progress import Display
from dse.records.codec import Entry
from dse.records.writer import Journal, WriteFailedError
from dse.search.base import Task
from dse.space.size import listed

if TYPE_CHECKING:
    from dse.exploration.advisor import Advisor

# One trial in so many is kept for the edits and the recipe.
_ADVICE_EVERY, _MOST_ADVICE = {"rules": 6, "fastest": 10}, 24
_SHORT_REPLAY = 30  # It keeps none: a recording has no code to edit.
_FAILURES_TO_GIVE_UP = 5
_PROBLEMS_SHOWN = 3  # Of each status; the report has them all.


@dataclass(frozen=True)
class Outcome:
    record: Record
    folder: Path
    report: str = ""  # As text. Empty on ranks other than 0, and where the job printed it itself.
    stopped: str = ""  # Why the run ended early, if it did.


class Search:
    """Only the main thread may `propose`. Any thread may report results."""

    def __init__(self, journal: Journal, task: Task, options: Options, stop: Stop) -> None:
        self.journal = journal
        self.record = journal.record
        self.display = Display(options.progress)
        self.stop = stop
        self.ending = ""  # Why no more is proposed: budget, settled, exhausted, failed or stopped.
        self.refusal = ""
        self.running: dict[int, Proposal] = {}  # By group.
        self._options = options
        self._budget = task.budget
        self._reserve = min(task.budget // _ADVICE_EVERY[options.goal], _MOST_ADVICE)
        if self.record.header.backend == "replay" and task.budget < _SHORT_REPLAY:
            self._reserve = 0
        self._task = replace(task, budget=task.budget - self._reserve)
        self._strategy = strategies.create(options.strategy, self._task)
        self._advisor: Advisor | None = None
        self._settled = False
        self._queued: deque[Proposal] = deque()
        self._outdated = iter(journal.contents.outdated)
        self._issued = {trial.schedule for trial in self.record.trials}
        self._statuses: Counter[str] = Counter()
        self._told: list[Status] = []
        self._scale: float | None = None
        self._began = self._last_result = time.monotonic()

    def begin(
        self, baselines: Sequence[Proposal], hosts: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> None:
        """Open a new part of the run, with what earlier parts left undone first in line."""
        warnings = [*self.journal.warnings, *warnings]
        for warning in warnings:
            self.display.say(f"warning: {warning}")
        options = self._options
        alike = {
            part.part
            for part in self.record.lines(Part)
            if (part.strategy, part.goal) == (options.strategy, options.goal)
        }
        ends = self.record.lines(End)[-1:]
        if options.budget is None and any(e.reason == "settled" and e.part in alike for e in ends):
            self.ending = "settled"
        again, given_up = recover(self.journal.contents)
        asked = (self._budget, options.strategy, options.goal, options.seed, options.groups)
        self.write(Part(socket.gethostname(), os.getpid(), *asked, hosts, warnings, "mean"))
        if self.record.trials:
            self.display.tell(
                f"resuming {self.journal.folder} after {len(self.record.trials)} trials"
            )
        for trial in given_up:
            self._issued.add(trial.schedule)
            self._store_trial(trial)
        self._queued.extend([*baselines, *again])

    @property
    def has_queued(self) -> bool:
        """Whether there are trials left that must run with no other group at work."""
        while self._queued and self._queued[0].schedule in self._issued:
            self._queued.popleft()
        return bool(self._queued)

    def has_work(self) -> bool:
        trials = self.record.trials
        if self.ending:
            return False
        if self.stop.reason() and len(trials) < self._budget:
            self.ending = "stopped"
        elif len(self._issued) >= self._budget:
            self.ending = "budget"
        elif len(trials) >= _FAILURES_TO_GIVE_UP and self.reference is None:
            # A live program is then likely broken, but a recording may just hold many failures.
            self.ending = "" if self.record.header.backend == "replay" else "failed"
        return not self.ending

    def propose(self) -> Proposal | None:
        """None while there is still work means: ask again once every trial has ended."""
        if not self.has_work():
            return None
        proposal = self._queued.popleft() if self.has_queued else self._ask()
        if proposal is not None:
            self._issued.add(proposal.schedule)
        return proposal

    @property
    def reference(self) -> int | None:
        """The trial whose schedule is re-timed to follow drift."""
        return next((i for i, trial in enumerate(self.record.trials) if trial.seconds), None)

    def start(self, proposal: Proposal, group: int) -> None:
        """Write down what is about to run, so that a crash can be laid at its door."""
        self.running[group] = proposal
        self._store(Attempt(proposal, group, self.journal.part))

    def finish(self, proposal: Proposal, trial: Trial, group: int = 0) -> None:
        self.running.pop(group, None)
        self._last_result = time.monotonic()
        trial = replace(trial, purpose=proposal.purpose, notes=proposal.notes)
        self._store_trial(replace(trial, group=group, part=self.journal.part))
        self.display.update(self.record, self._budget)

    def retimed(self, *retimes: Retime) -> None:
        after, part = len(self.record.trials), self.journal.part
        self._store(*(replace(retime, after=after, part=part) for retime in retimes))

    def write(self, line: Line) -> None:
        self._store(replace(line, part=self.journal.part))

    def stage(self, name: str, work: Callable[[], None]) -> bool:
        """Re-time schedules that have worked, unless that keeps ending the job. False if so."""
        if keeps_dying(self.record, name):
            self.display.say(f"warning: {name} hung or crashed the job twice, and is left out")
            return False
        self.write(Stage(name, done=False))
        work()
        self.write(Stage(name, done=True))
        return True

    def cut_short(self, reason: str) -> None:
        self.stop.request(reason)
        self.ending = "stopped"

    def refuse(self, why: str) -> None:
        self.ending, self.refusal = "failed", why

    def conclude(self) -> Outcome:
        """Close this part and write the reports. Raises if no schedule has worked."""
        from dse.report import write_reports  # Only rank 0 should pay for scikit-learn.

        self.display.update(self.record, self._budget, final=True)
        self.display.close()
        unfinished = self.ending == "stopped" or len(self.record.trials) < len(self._issued)
        stopped = self.stop.reason() if unfinished else ""
        elapsed, searching = time.monotonic() - self._began, self._last_result - self._began
        self.write(End("stopped" if stopped else self.ending, stopped, elapsed, searching))
        if self.refusal:
            raise InputError(self.refusal)
        folder = self.journal.folder
        try:
            report = write_reports(self.record, folder)
        except OSError as error:
            report = ""
            stopped = stopped or f"the reports could not be written ({error.strerror})"
        if self.reference is None and not stopped:
            first = self.record.trials[0]
            # Asking again is bad input, which also ends a batch script's requeuing.
            is_bad_input = len(self.record.lines(End)) > 1 or first.cause == "decisions"
            raise (InputError if is_bad_input else DseError)(
                f"No schedule works, of {len(self.record.trials)} tried. The first has status "
                f"'{first.status}'. {first.message}\nOnce that is fixed, start with a new --out; "
                f"{folder} keeps these results."
            )
        return Outcome(self.record, folder, report, stopped)

    def _ask(self) -> Proposal | None:
        self._catch_up()
        if self._options.budget is None and self._strategy.settled():
            self._settled = True
        if self._reserve and (self._settled or len(self._issued) >= self._budget - self._reserve):
            if len(self._issued) > len(self.record.trials):
                return None
            if advice := self._advice():
                return advice
            self._reserve = 0  # What is left of it goes back to the strategy.
        if self._settled:
            self.ending = "settled"
            return None
        if outdated := next((each for each in self._outdated if each not in self._issued), None):
            return Proposal(outdated)
        proposal = self._strategy.ask()
        while proposal is not None and proposal.schedule in self._issued:
            proposal = self._strategy.ask()
        if proposal is None:
            self.ending = "exhausted"
        elif proposal.notes and self._scale:
            # What the strategy predicts is on the scale that it was told times on.
            proposal = replace(proposal, notes={**proposal.notes, "scale": self._scale})
        return proposal

    def _advice(self) -> Proposal | None:
        from dse.exploration.advisor import Advisor  # Only rank 0 should pay for the model.

        whole = listed(self._task.space)
        if whole is not None and len(whole) <= self._budget and not self._settled:
            return None  # Every schedule will have a time anyway.
        if self._advisor is None:
            self._advisor = Advisor(self.record, self._task, self._reserve, self._strategy)
        return self._advisor.ask()

    def _catch_up(self) -> None:
        # A snapshot, since another thread may be adding results.
        record = replace(
            self.record, trials=list(self.record.trials), retimes=list(self.record.retimes)
        )
        self._scale = self._scale or usual_seconds(record)
        factors = slowdowns(record, self._scale)
        statuses = [trial.status for trial in record.trials]
        if statuses[: len(self._told)] != self._told:  # Some were withdrawn, so it starts anew.
            self._strategy, self._told = strategies.create(self._options.strategy, self._task), []
        for index in range(len(self._told), len(record.trials)):
            self._strategy.tell(corrected(record.trials[index], factors[index]))
        self._told = statuses

    def _store_trial(self, trial: Trial) -> None:
        number = len(self.record.trials)
        self._store(trial)
        self._statuses[trial.status] += 1
        if trial.status != "ok" and self._statuses[trial.status] <= _PROBLEMS_SHOWN:
            self.display.say(f"trial {number}: {trial.status.upper()}. {trial.message}")

    def _store(self, *entries: Entry) -> None:
        try:
            self.journal.append(*entries)
        except WriteFailedError as error:
            self.cut_short(str(error))
