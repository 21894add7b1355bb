"""Why the best schedule takes the time that it does."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from dse.findings.findings import Findings
from dse.findings.timelines import Link, Timeline
from dse.report.blocks import Block, Details, Item, Items, Paragraph, Table
from dse.report.words import count, duration, factor, listing, percent

_MOST_STEPS = 30  # That are worth reading as a sentence.
_MOST_LINKS = 10


def best_schedule(findings: Findings) -> Iterator[Block]:
    best = findings.best
    if best is None or findings.is_tuning:
        return
    schedule = findings.record.trials[best.trial].schedule
    if len(schedule.steps) <= _MOST_STEPS:
        yield Paragraph(f"In order: {'; '.join(map(str, schedule.steps))}.")
    else:
        steps = Items([Item(str(step)) for step in schedule.steps], numbered=True)
        streams = count(schedule.stream_count, "stream")
        yield Details(f"Its {len(schedule.steps):,} steps, on {streams}", [steps], mention=True)
    if findings.timelines:
        fast, *slow = findings.timelines
        yield Paragraph(f"Its critical path, {source(fast)}: {critical_path(fast)}")
        for line in slow:
            yield Paragraph(f"That of a slow schedule (trial {line.trial}): {critical_path(line)}")
    if best.finalists:
        rows = [[str(best.trial), duration(best.seconds), "", "best"]]
        for rival in best.finalists:
            verdict = "tie" if rival.tie else "slower"
            rows.append([str(rival.trial), duration(rival.seconds), factor(rival.value), verdict])
        yield Details("The play-off", [Table(["Trial", "Time", "Over the best", "Result"], rows)])


def decisions(findings: Findings, trial: int) -> str:
    return ", ".join(f"{name} = {value}" for name, value in findings.decisions(trial).items())


def source(timeline: Timeline) -> str:
    if timeline.traced:
        return "from a traced run outside the timer"
    return "predicted by the timeline model"


def length(timeline: Timeline) -> str:
    if timeline.iterations == 1:
        return duration(timeline.seconds)
    return f"{duration(timeline.seconds)} for {timeline.iterations} iterations"


def critical_path(timeline: Timeline) -> str:
    named = (link for link in timeline.path if link.name)
    links = [
        Link(activity, name, sum(part.seconds for part in parts))
        for (activity, name), parts in groupby(named, key=lambda link: link[:2])
    ]
    if len(links) <= _MOST_LINKS:
        chain = " → ".join(f"{link.name} ({duration(link.seconds)})" for link in links)
    else:
        families: dict[str, list[Link]] = defaultdict(list)
        for link in links:
            op = timeline.ops.get(link.name)
            families[(op.group or op.name) if op else "message"].append(link)
        totals = {
            f"{len(f)} x {name}" if len(f) > 1 else f[0].name: sum(link.seconds for link in f)
            for name, f in families.items()
        }
        longest = sorted(totals, key=lambda name: -totals[name])[: _MOST_LINKS // 2]
        parts = [f"{name} ({duration(totals[name])})" for name in longest]
        chain = f"{len(links)} ops and messages, chiefly {listing(parts)}"
    shares = [
        f"{percent(seconds / timeline.seconds)} {activity}"
        for activity, seconds in timeline.activities.items()
        if seconds >= 0.01 * timeline.seconds
    ]
    return f"{chain or 'no op lies on it'}. Its {length(timeline)} are {listing(shares)}."
