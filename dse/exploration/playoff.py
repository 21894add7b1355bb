"""After the search: a play-off of the finalists, then timelines and the roofline."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from dse.core.drift import corrected_trials
from dse.core.journal import OpAlone, Roof, Traced
from dse.core.place import Place
from dse.core.record import Record
from dse.core.statistic import estimate
from dse.core.trial import Retime, fastest_first
from dse.exploration.ranks.rank_group import RankGroup
from dse.exploration.search import Search
from dse.findings.edits import Way
from dse.findings.finalists import MOST_HEATS, Ranking
from dse.findings.route import route
from dse.measure.bench import LiveBench
from dse.measure.roofline.machine import measure_roofline
from dse.measure.trace import trace

_FINALISTS = 8


def play_off_and_explain(search: Search, rank_group: RankGroup, places: Sequence[Place]) -> None:
    """Does only what the journal lacks, so a resume carries on where it was cut off."""
    record = search.record
    trials = corrected_trials(record)
    ranked = fastest_first(trials)
    if not ranked:
        return
    own = record.users_baseline
    rivals = [i for i in ranked if trials[i].purpose == "written" or i == own]
    edited = _edited_trials(record)
    # The reference takes part, since it ties the play-off to the run's scale.
    entrants = list(dict.fromkeys([*rivals, min(ranked), *edited, *ranked[:_FINALISTS]]))

    def in_doubt() -> bool:
        ranking = Ranking(record)
        claims = [*((rival, ranking.best) for rival in rivals), *pairwise(_edited_trials(record))]
        return any(ranking.in_doubt(fast, than=slow) for slow, fast in claims)

    def play_off() -> None:
        # The fastest of many noisy times is too good to be true, so the leaders are timed afresh.
        for _ in range(MOST_HEATS):
            series = rank_group.do(LiveBench.race, [trials[index].schedule for index in entrants])
            results = zip(entrants, series, strict=True)
            search.retimed(*(Retime(i, "final", estimate(each)[0], each, 0) for i, each in results))
            if search.ending == "stopped" or not in_doubt():
                break

    def timeline(index: int) -> None:
        spans, cost = rank_group.do(trace, trials[index].schedule)
        search.write(Traced(index, spans, cost))

    def roofline(index: int) -> None:
        roof = rank_group.do(measure_roofline, trials[index].schedule, places)
        roof["ops"] = [OpAlone(**op) for op in roof["ops"]]
        search.write(Roof(index, **roof))

    if record.play_off.after != len(trials):
        search.stage("the play-off", play_off)
    best = Ranking(record).best
    traced = {line.trial for line in record.lines(Traced)}
    after = [edit.trial for edit in way.edits[-1:]] if (way := route(record)) else []
    for index in dict.fromkeys([best, ranked[len(ranked) * 9 // 10], *rivals, *after]):
        if index not in traced:
            search.stage(f"the trace of trial {index}", partial(timeline, index))
    if all(line.trial != best for line in record.lines(Roof)):
        search.stage("the roofline", partial(roofline, best))


def _edited_trials(record: Record) -> list[int]:
    """The user's schedule, and the trial after each edit that may gain."""
    if (start := record.baseline) is None:
        return []
    return [start, *(edit.trial for edit in Way(record, Ranking(record), start).edits())]
