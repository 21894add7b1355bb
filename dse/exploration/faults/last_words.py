"""What rank 0 writes down when its watchdog is about to end the job."""

from collections.abc import Sequence

from dse.core.journal import Crash, Interrupt
from dse.core.schedule import Schedule
from dse.core.trial import Trial
from dse.exploration.faults.alarms import Alarm
from dse.exploration.search import Search

_RANKS_NAMED = 4


def last_words(search: Search, alarms: Sequence[Alarm]) -> str:
    """Store why the job is about to be aborted, and return what to print."""
    first, group_size = alarms[0], search.record.header.ranks or 1
    group = first.rank // group_size
    search.display.close()
    if first.kind == "crash":
        search.write(Crash(group, f"On rank {first.rank}:\n{first.text}"))
        return ""
    if first.kind == "late":
        search.cut_short(first.stop_reason)
        print(search.conclude().report, flush=True)
        stuck = f"Rank {first.rank} made {first.text}."
        return f"dse: stopped early, since {search.stop.reason()}. {stuck}"
    search.write(Interrupt("a schedule hung", hang=True))
    members = [alarm for alarm in alarms if alarm.rank // group_size == group]
    members.sort(key=lambda alarm: (not alarm.in_step, alarm.rank))
    where = " ".join(f"Rank {a.rank} made {a.text}." for a in members[:_RANKS_NAMED])
    advice = "If it was only slow, raise --hang-timeout."
    proposal = search.running.get(group)
    if proposal is None:
        steps = members[0].listing
        return f"dse: a schedule that had worked hung when run again. {where} {advice}{steps}"
    search.finish(proposal, Trial(proposal.schedule, "timeout", message=where), group)
    steps = numbered(proposal.schedule)
    return f"dse: this schedule hung, and a resume will skip it. {advice}{steps}"


def numbered(schedule: Schedule | None) -> str:
    if schedule is None:
        return ""
    steps = [f"{number}. {step}" for number, step in enumerate(schedule.steps, 1)]
    steps += [f"{name} = {value}" for name, value in schedule.decisions.items()]
    return "".join(f"\n  {line}" for line in steps)
