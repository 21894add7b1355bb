"""The top of a report: what was run, what to beware of, and the answer."""

from collections.abc import Iterable, Iterator
from statistics import median
from textwrap import shorten

from dse.core.structure import DELETED
from dse.findings.carry_over import carry_over
from dse.findings.finalists import Best, Speedup
from dse.findings.findings import LARGE_LAUNCH_SHARE, Findings
from dse.report.blocks import Block, Document, Item, Picture, Warn
from dse.report.words import count, cut_kernels, duration, factor, listing, percent, trials

_ENDINGS = {
    "budget": "The budget is spent.",
    "settled": "The search ended once its answer had settled.",
    "exhausted": "That is every schedule in the space.",
}


def opening(findings: Findings, blocks: Iterable[Block]) -> Document:
    """The title and what was run, and then these blocks."""
    header = findings.record.header
    ranks = "" if header.ranks is None else f"{count(header.ranks, 'rank')} and "
    on = "" if findings.is_tuning else f" on {ranks}{count(header.streams, 'stream')}"
    sentences = (
        f"{count(len(findings.record.trials), 'schedule')}{on}. Times are {header.provenance}.",
        _ENDINGS.get(findings.progress.reason),
        header.environment.get("checked"),
    )
    overview = " ".join(filter(None, sentences))
    return Document(f"Design rules for {header.structure.name}", [overview, *blocks])


def warnings(findings: Findings) -> Iterator[Warn]:
    record, progress, noise = findings.record, findings.progress, findings.noise
    if wrong := findings.with_status("wrong"):
        yield Warn(
            f"WRONG ANSWER from {count(len(wrong), 'schedule')} ({trials(wrong)}), never ranked. "
            f"Trial {wrong[0]}: {shorten(record.trials[wrong[0]].message, 500)}",
            grave=True,
        )
    if suspects := findings.with_status("suspect"):
        yield Warn(
            f"WITHDRAWN: {count(len(suspects), 'schedule')} that passed may share the cause of a "
            f"wrong answer, and will not be advised or exported. dse could not find that cause. "
            f"Look for memory that two ops use and do not declare.",
            grave=True,
        )
    done = f"{len(record.trials):,}"
    done += f" of {progress.budget:,} schedules" if progress.budget else " schedules"
    if progress.state == "unfinished":
        yield Warn(
            f"This run is unfinished, after {done}: it is still going, or it was killed. "
            f"If it is not running, the same command resumes it."
        )
    elif progress.state == "stopped":
        why = f" ({progress.detail.rstrip('.')})" if progress.detail else ""
        yield Warn(f"This run stopped early{why}, after {done}. The same command resumes it.")
    doubts = dict.fromkeys(t.message for t in record.trials if t.seconds and t.message)
    yield from map(Warn, (*list(doubts)[:3], *noise.disagreements, *findings.warnings))
    if noise.is_loud:
        drift = f" and drifted by up to {percent(noise.drift)}" if noise.drift else ""
        yield Warn(
            f"The machine was noisy: the same schedule's time scattered by "
            f"{percent(noise.scatter or 0)}{drift}. "
            f"Smaller effects are hidden. Use idle nodes, with a core for each rank."
        )
    if (share := findings.launch_share or 0) >= LARGE_LAUNCH_SHARE:
        yield Warn(
            f"Python's launch overhead is {percent(share)} of the best schedule's traced time. "
            f"C++ launches cost less, so these rules may not carry over to it. A larger problem, "
            f"or the native executor, lowers the share."
            if record.header.executor != "native"
            else f"This run times little but launches: they and the event calls are "
            f"{percent(share)} of the best schedule's traced time. If your real problem is "
            f"larger, explore it at that size."
        )
    elif findings.fits_in_cache:
        yield Warn(
            "This run's buffers all fit in the GPU's cache, so its kernels are short beside their "
            "launches. If your real problem is larger, explore it at that size."
        )
    if ops := findings.called_back:
        yield Warn(
            f"Python was called back for {listing(ops)}, at a cost of microseconds each that "
            f"compiled code would not have."
        )


def result(findings: Findings) -> Iterator[Block]:
    if findings.best:
        yield " ".join(_verdict(findings, findings.best))
        if carried := carry_over(findings.record):
            yield carried.sentence
    elif findings.record.trials:
        yield "No schedule has run correctly, so there is no best one."
    else:
        yield "No schedule has been timed yet."


def answer(findings: Findings) -> Iterator[Block]:
    yield from result(findings)
    if findings.best:
        yield _spread(findings)
    if findings.leading:
        yield "What matters most, and its average cost:"
    for number, effect in enumerate(findings.leading, 1):
        cost = f"otherwise {duration(effect.seconds)} ({percent(effect.share)}) slower"
        followers = f"{effect.followed:,} of {effect.followed + effect.ignored:,} schedules"
        yield Item(effect.advice, [f"{cost}; followed by {followers}"], number)
    yield Picture("times")
    yield Picture("timelines")


def _spread(findings: Findings) -> str:
    times = sorted(findings.times.values())
    if len(times) == 1:
        return "Only one schedule has a time, so there is nothing to compare it with."
    span = f"from {duration(times[0])} to {duration(times[-1])} (median {duration(median(times))})"
    spread = f"The times run {span}, a ratio of {factor(times[-1] / times[0])}"
    if not findings.book.rules:
        return f"{spread}, but no rule accounts for that."
    # The extremes of many timings owe something to noise, and so may a rule of one or two.
    stated = [rule.seconds for rule in findings.book.rules if rule.support >= 3]
    if len(stated) < 2:
        return f"{spread}."
    return f"{spread}. The rules account for {factor(max(stated) / min(stated))}."


def _verdict(findings: Findings, best: Best) -> Iterator[str]:
    where = " in the play-off" if best.rounds else ""
    yield f"The best schedule (trial {best.trial}) takes {duration(best.seconds)}{where}."
    yield from _decisions_made(findings, best)
    rivals = (("the program as written", best.over_written), ("your baseline", best.over_baseline))
    for name, speedup in rivals:
        if speedup:
            yield f"It is {name}." if speedup.trial == best.trial else _against(name, speedup)
    if any(t.purpose == "written" and t.status != "ok" for t in findings.record.trials):
        yield "The program as written has no time to compare it with: see the problems below."
    elif findings.record.header.backend == "replay" and not best.over_written:
        yield "A recording has no program as written to compare it with."
    ties = f"{trials(best.ties)} {'ties' if len(best.ties) == 1 else 'tie'} with it"
    if best.finalists:
        outcome = ties if best.ties else "it beat every other finalist"
        yield f"Over {count(best.rounds, 'interleaved round')}, {outcome}."
        return
    if best.ties:
        yield f"Within the error of one timing, {ties}."
    if findings.record.header.measured and len(findings.times) > 1:
        yield "No play-off has confirmed it, and the least of many timings flatters."


def _decisions_made(findings: Findings, best: Best) -> Iterator[str]:
    made = findings.decisions(best.trial)
    structure = findings.record.header.structure
    syncs = [made.pop(name) for name in structure.sync_decisions if name in made]
    kernels = cut_kernels(structure)
    values, cuts = [], []
    for name, value in made.items():
        tied = [str(each) for each in findings.tied_values.get(name, ())]
        remark = f" (a tie with {listing(tied, 3)})" if tied else ""
        if kernel := kernels.get(name):
            cuts.append(f"{kernel} {value}{remark}")
        else:
            values.append(f"{name} = {value}{remark}")
    if values:
        yield f"It uses {', '.join(values)}."
    if cuts:
        yield f"It launches {listing(cuts)}."
    if syncs == [DELETED]:
        yield "It deletes your sync."
    elif DELETED in syncs:
        yield f"It deletes {syncs.count(DELETED)} of your {count(len(syncs), 'sync')}."


def _against(name: str, speedup: Speedup) -> str:
    interval = "no interval is known"
    if speedup.interval:
        interval = f"90% interval {' to '.join(map(factor, speedup.interval))}"
    theirs = f"{name} ({duration(speedup.seconds)})"
    if speedup.tie:
        # On a noisy machine the ratio itself can be large, and it would be quoted.
        return f"It ties with {theirs}: no speed-up is proven; {interval}."
    return f"It is {factor(speedup.value)} as fast as {theirs}; {interval}."
