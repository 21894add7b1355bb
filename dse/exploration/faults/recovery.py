"""Decide what becomes of the trials that an earlier launch started and never finished."""

from dse.core.journal import Crash, End, Interrupt, Stage
from dse.core.record import Record
from dse.core.trial import Attempt, Proposal, Trial
from dse.records.reader import Contents

_CRASHES_TO_SKIP = 2
_NO_TRACE = "A rank died with no last word, as of SIGKILL when memory runs out. See the job's log."


def recover(contents: Contents) -> tuple[list[Proposal], list[Trial]]:
    """The proposals to try again, and a failed trial for each that crashed the job twice."""
    record = contents.record
    orderly = {line.part for line in (*record.lines(Interrupt), *record.lines(End))}
    crashes = {line.part: line for line in record.lines(Crash)}

    def crashed(attempt: Attempt) -> bool:
        if attempt.part in crashes:
            return crashes[attempt.part].group == attempt.group
        return attempt.part not in orderly

    again, given_up = [], []
    for attempts in contents.attempts.values():
        proposal = attempts[-1].proposal
        fatal = [attempt for attempt in attempts if crashed(attempt)]
        if len(fatal) < _CRASHES_TO_SKIP:
            again.append(proposal)
            continue
        causes = [crashes[each.part].message for each in fatal if each.part in crashes]
        cause = causes[-1] if causes else _NO_TRACE
        given_up.append(
            Trial(
                proposal.schedule,
                "failed",
                message=f"It crashed the job twice. {cause}",
                purpose=proposal.purpose,
                notes=proposal.notes,
                group=fatal[-1].group,
                part=fatal[-1].part,
            )
        )
    return again, given_up


def keeps_dying(record: Record, stage: str) -> bool:
    """Whether two launches hung or crashed in this re-timing of schedules that had worked."""
    last = {line.part: line for line in record.lines(Stage)}
    cut_off = {part for part, line in last.items() if line.name == stage and not line.done}
    return len(cut_off - ended_in_order(record)) >= _CRASHES_TO_SKIP


def ended_in_order(record: Record) -> set[int]:
    """The launches that came to their end, or were told to stop."""
    told = [line for line in record.lines(Interrupt) if not line.hang]
    return {line.part for line in (*record.lines(End), *told)}
