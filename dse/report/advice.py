"""What a report opens with: the edits to the user's own schedule, and the recipe."""

from collections.abc import Iterator

from dse.core.record import Record
from dse.findings.findings import Findings
from dse.findings.route import Route
from dse.report.answer import timed
from dse.report.blocks import Block, Item, Items, Paragraph, Picture
from dse.report.reasons import decisions
from dse.report.words import count, duration, listing
from dse.rulebook.learning import FEWEST_TRIALS

_MOST_SPELT_OUT = 240  # Characters, of a schedule that stands in for the user's.
_HIDDEN = 1.1  # A tie between times that are further apart shows only that they are noisy.


def edits(findings: Findings) -> Iterator[Block]:
    way, best, record = findings.route, findings.best, findings.record
    if way is None or best is None:
        return
    start = f"{_start(findings, way)} takes {duration(way.seconds)}"
    if way.tie:
        unclear = way.seconds > _HIDDEN * best.seconds
        verdict = (
            "The noise could hide a gain, so try idle nodes." if unclear else "Change nothing."
        )
        if len(findings.times) < FEWEST_TRIALS:
            verdict = "Too few schedules have a time to advise from."
        tie = f", which ties with the best. {verdict}" if len(findings.times) > 1 else "."
        yield Paragraph(start + tie)
        return
    if not way.edits:
        budget = " with a larger --budget" * (findings.progress.state == "finished")
        more = f" Resume{budget} to try more." * bool(record.header.strategy)
        yield Paragraph(f"{start}. No edit of it that was timed gains more than the noise.{more}")
        return
    yield Paragraph(f"{start}. Each time is {timed(record.header)} with the edits above it:")
    lines = [": ".join(filter(None, (edit.where, edit.text))) for edit in way.edits]
    times = [duration(edit.seconds) for edit in way.edits]
    yield Items([Item(f"{line} → {time}") for line, time in zip(lines, times, strict=True)], True)
    notes = [f"The best schedule found takes {duration(best.seconds)}."]
    if not findings.is_tuning:
        notes += [
            *_conventions(record, way),
            "With --trial edit1, dse export gives the code after edit 1.",
        ]
    yield Paragraph(" ".join(notes))
    yield Picture("edits")


def _conventions(record: Record, way: Route) -> Iterator[str]:
    """What the edits leave unsaid."""
    schedules = [record.trials[index].schedule for index in (way.start, *way.trials)]
    if any(set(schedule.order) - set(schedules[0].order) for schedule in schedules):
        yield "A new op follows the one that is written before it, on the first stream."
    if any(schedule.stream_count for schedule in schedules):
        early = [op for op in schedules[0].order if op in way.early]
        place = f"there too, but for {listing(early, 3)} right after it" if early else "there too"
        if way.early >= {op.name for op in record.header.structure.ops if op.on_stream}:
            place = "right after its op"
        yield (
            f"Keep only the syncs that are needed. Unless an edit says otherwise, wait just before "
            f"the op that needs it, and record the event {place}."
        )


def _start(findings: Findings, way: Route) -> str:
    record = findings.record
    if way.start == record.baseline:
        return "Your baseline" if way.start == record.users_baseline else "The program as written"
    schedule = record.trials[way.start].schedule
    order = f"{', '.join(schedule.order)}, on {count(schedule.stream_count, 'stream')}"
    shape = "; ".join(
        filter(None, (decisions(findings, way.start), order * (len(schedule.order) > 1)))
    )
    shape = f": {shape}" if 0 < len(shape) <= _MOST_SPELT_OUT else ""
    return f"The plainest schedule of the recording (trial {way.start}{shape})"


def recipe(findings: Findings) -> Iterator[Block]:
    found, word = findings.recipe, timed(findings.record.header)
    if found is None:
        return
    span = " to ".join(dict.fromkeys(map(duration, (found.times[0], found.times[-1]))))
    which = count(len(found.times), "fresh schedule" if found.tested else f"{word} schedule")
    text = f"For code written afresh. {which} that follow{'s' * (len(found.times) == 1)} it took "
    text += f"{span}."
    if failed := len(found.trials) - len(found.times):
        text += f" Another {failed} did not work."
    if (way := findings.route) and not way.tie and found.seconds >= way.seconds:
        text += " That is no gain over the schedule that the edits start from."
    elif findings.best and found.seconds > _HIDDEN * findings.best.seconds:
        text += f" The best ({duration(findings.best.seconds)}) needs more than these conditions."
    if not found.tested:
        text += " It was picked to fit those, and no fresh one has tested it."
    yield Paragraph(text)
    yield Items([Item(line) for line in found.lines])
