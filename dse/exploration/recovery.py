"""Decide what becomes of the trials that an earlier launch started and never finished."""

from dse.core.record import Record
from dse.core.trial import Proposal, Trial
from dse.records.reader import Attempt, Contents

_CRASHES_TO_SKIP = 2


def recover(contents: Contents) -> tuple[list[Proposal], list[Trial]]:
    """The proposals to try again, and a failed trial for each that crashed the job twice."""
    record = contents.record
    orderly = {entry["part"] for kind in ("interrupt", "end") for entry in record.of_kind(kind)}
    crashes = {entry["part"]: entry for entry in record.of_kind("crash")}

    def crashed(attempt: Attempt) -> bool:
        if attempt.part in crashes:
            return bool(crashes[attempt.part]["group"] == attempt.group)
        return attempt.part not in orderly

    again, given_up = [], []
    for attempts in contents.attempts.values():
        proposal = attempts[-1].proposal
        fatal = [attempt for attempt in attempts if crashed(attempt)]
        if len(fatal) < _CRASHES_TO_SKIP:
            again.append(proposal)
            continue
        causes = [crashes[each.part]["message"] for each in fatal if each.part in crashes]
        cause = causes[-1] if causes else "A rank died with no exception; see the job's log."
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
    last = {entry["part"]: entry for entry in record.of_kind("stage")}
    stopped = {entry["part"] for entry in record.of_kind("end")}
    stopped |= {entry["part"] for entry in record.of_kind("interrupt") if not entry.get("hang")}
    deaths = [
        part
        for part, entry in last.items()
        if entry["name"] == stage and not entry["done"] and part not in stopped
    ]
    return len(deaths) >= _CRASHES_TO_SKIP
