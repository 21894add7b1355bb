"""What rank 0 writes down when its watchdog is about to end the job."""

from collections.abc import Sequence

from dse.cluster.alarms import Alarm
from dse.cluster.watchdog import numbered
from dse.core.journal import Crash, Interrupt
from dse.core.trial import Trial
from dse.exploration.search import Search

_RANKS_NAMED = 4


class JournalFaultLog:
    def __init__(self, search: Search, group_size: int) -> None:
        self._search = search
        self._group_size = group_size

    def interrupted(self, reason: str) -> None:
        # The launcher may kill this process next, and that must not count as a crash.
        self._search.write(Interrupt(reason))

    def last_words(self, alarms: Sequence[Alarm]) -> str:
        search, first = self._search, alarms[0]
        group = first.rank // self._group_size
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
        members = [alarm for alarm in alarms if alarm.rank // self._group_size == group]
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
