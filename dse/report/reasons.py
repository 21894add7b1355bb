"""Why the best schedule takes the time that it does."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from dse.findings.findings import Findings
from dse.findings.timelines import Timeline
from dse.report.blocks import Block, Details, Item, Table
from dse.report.words import count, duration, factor, listing, percent

_MOST_STEPS = 30  # That are worth reading as a sentence.
_MOST_LINKS = 10
_LEAST_SHARE = 0.01  # Of a critical path. What takes less is not worth naming.


def best_schedule(findings: Findings) -> Iterator[Block]:
    best = findings.best
    if best is None or findings.is_tuning:
        return
    schedule = findings.record.trials[best.trial].schedule
    if len(schedule.steps) <= _MOST_STEPS:
        yield f"In order: {'; '.join(map(str, schedule.steps))}."
    else:
        steps = [Item(str(step), number=n) for n, step in enumerate(schedule.steps, 1)]
        streams = count(schedule.stream_count, "stream")
        yield Details(f"Its {len(steps):,} steps, on {streams}", steps, mention=True)
    for line in findings.timelines:
        if line.trial == best.trial:
            yield f"Its critical path, {source(line)}: {_critical_path(line)}"
        else:
            yield f"That of a slow schedule (trial {line.trial}): {_critical_path(line)}"
    if best.finalists:
        rows = [[str(best.trial), duration(best.seconds), "", "best"]]
        for rival in best.finalists:
            verdict = "tie" if rival.tie else "slower"
            rows.append([str(rival.trial), duration(rival.seconds), factor(rival.value), verdict])
        yield Details("The play-off", [Table(["Trial", "Time", "Over the best", "Result"], rows)])


def source(line: Timeline) -> str:
    traced = "from a traced run outside the timer"
    return traced if line.traced else "predicted by the timeline model"


def length(line: Timeline) -> str:
    covered = f" for {line.iterations} iterations" if line.iterations > 1 else ""
    return duration(line.seconds) + covered


def _critical_path(line: Timeline) -> str:
    least = _LEAST_SHARE * line.seconds
    runs = groupby((link for link in line.path if link.name), key=lambda link: link.name)
    links = [(name, sum(part.seconds for part in parts)) for name, parts in runs]
    is_long = len(links) > _MOST_LINKS
    shown = _longest_families(line, links) if is_long else links
    named = [f"{name} ({duration(seconds)})" for name, seconds in shown if seconds >= least]
    if not named:
        chain = f"no op takes as much as {_LEAST_SHARE:.0%} of it"
    elif is_long:
        chain = f"{len(links)} ops and messages, chiefly {listing(named)}"
    else:
        chain = " → ".join(named)
    shares = [
        f"{percent(seconds / line.seconds)} {activity}"
        for activity, seconds in line.activities.items()
        if seconds >= least
    ]
    return f"{chain}. Its {length(line)} are {listing(shares)}."


def _longest_families(line: Timeline, links: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """The links of a group are added up, and so are all messages."""
    families = defaultdict(list)
    for name, seconds in links:
        op = line.ops.get(name)
        families[(op.group or name) if op else "message"].append((name, seconds))
    totals = []
    for family, members in families.items():
        name = f"{len(members)} x {family}" if len(members) > 1 else members[0][0]
        totals.append((name, sum(seconds for _, seconds in members)))
    return sorted(totals, key=lambda total: -total[1])[: _MOST_LINKS // 2]
