"""What a report opens with: the edits to the user's own schedule, and the recipe."""

from collections.abc import Iterator

from dse.analysis.findings import Findings
from dse.analysis.route import Route
from dse.report.answer import timed
from dse.report.blocks import Block, Item, Items, Paragraph, Picture
from dse.report.reasons import decisions
from dse.report.words import count, duration

_MOST_SPELT_OUT = 240  # Characters, of a schedule that stands in for the user's.


def edits(findings: Findings) -> Iterator[Block]:
    way, best, record = findings.route, findings.best, findings.record
    if way is None or best is None:
        return
    start = f"{_start(findings, way)} takes {duration(way.seconds)}"
    if way.tie:
        others = len(findings.times) > 1
        yield Paragraph(f"{start}, which ties with the best. Change nothing." if others else start)
        return
    if not way.edits:
        more = " Resume with a larger --budget to try more." * bool(record.header.strategy)
        yield Paragraph(f"{start}. No edit of it that was timed gains more than the noise.{more}")
        return
    yield Paragraph(f"{start}. Each time is {timed(record.header)} with the edits above it:")
    lines = [": ".join(filter(None, (edit.where, edit.text))) for edit in way.edits]
    times = [duration(edit.seconds) for edit in way.edits]
    yield Items([Item(f"{line} → {time}") for line, time in zip(lines, times, strict=True)], True)
    notes = [f"The best schedule found takes {duration(best.seconds)}."]
    if len(record.trials[way.start].schedule.order) > 1:
        place = "right after the op that it is for" if way.early_records else "there too"
        notes += [
            f"Keep only the syncs that are needed: wait just before the op that needs it, and "
            f"record the event {place}, unless an edit says otherwise.",
            "dse export --trial edit1 gives the code after edit 1.",
        ]
    yield Paragraph(" ".join(notes))
    yield Picture("edits")


def _start(findings: Findings, way: Route) -> str:
    record = findings.record
    if way.start == record.baseline:
        return "Your baseline" if way.start == record.users_baseline else "The program as written"
    schedule = record.trials[way.start].schedule
    order = f"{', '.join(schedule.order)}, on {count(schedule.stream_count, 'stream')}"
    shape = "; ".join(filter(None, (decisions(schedule), order * (len(schedule.order) > 1))))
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
    if not found.tested:
        text += " It was picked to fit those, and no fresh one has tested it."
    yield Paragraph(text)
    yield Items([Item(line) for line in found.lines])
