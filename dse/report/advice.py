"""What a report opens with: the edits to the user's own schedule, and the recipe."""

from collections.abc import Iterator

from dse.findings.findings import Findings
from dse.findings.route import Route
from dse.report import diffs
from dse.report.blocks import Block, Details, EditCard, Item, Picture
from dse.report.words import count, decisions, duration
from dse.rulebook.learning import FEWEST_TRIALS

_MOST_SPELT_OUT = 240  # Characters, of a schedule that stands in for the user's.
_SHORT_STEP = 20  # Lines.
_CLEARLY = 1.05  # Slower by this factor.
_HIDDEN = 1.1  # A tie between times that are further apart shows only that they are noisy.


def edits(findings: Findings, on_screen: int | None = None) -> Iterator[Block]:
    """With `on_screen`, only so many edits have their diffs, and those are folded."""
    way, best, header = findings.route, findings.best, findings.record.header
    if way is None or best is None:
        return
    start = f"{own_schedule(findings, way.start)} takes {duration(way.seconds)}"
    if not way.edits:
        yield start + _why_no_edit(findings, way, best.seconds)
        return
    yield f"{start} ({header.how_timed}). Make the edits in order:"
    times = [duration(way.seconds), *(duration(edit.seconds) for edit in way.edits)]
    for number, (edit, diff) in enumerate(zip(way.edits, findings.diffs, strict=True), 1):
        summary = ": ".join(filter(None, (diff.where, edit.text)))
        text = f"{summary} ({times[number - 1]} → {times[number]})"
        if findings.is_tuning:
            yield EditCard(number, text)
            continue
        if on_screen is not None and number > on_screen:
            note = "Type it in only from its diff, which is in dse report --full."
            if later := len(way.edits) - number:
                note += f" So is the way on to {times[-1]}, in {count(later, 'more edit')}."
            yield EditCard(number, text, notes=[note])
            break
        if number == 1 and len(diff.lines) <= _SHORT_STEP:
            lines = diffs.whole(diff)  # To be held against the user's code, syncs and all.
        elif on_screen is None:
            lines = diffs.changes(diff)
        else:
            lines = diffs.folded(diff, header.structure)
        yield EditCard(number, text, lines, diff.needs)
        yield Details(f"The whole step, before and after edit {number}", [diffs.side_by_side(diff)])
    if not header.structure.observed:
        yield (
            "Keep the step's other syncs (report.html shows them all). Extra ones can cost "
            "the gain. dse export RUN --format cuda --trial edit1 gives edit 1 as code."
        )
    yield Picture("edits")


def _why_no_edit(findings: Findings, way: Route, best: float) -> str:
    if not way.tie:
        text = ". No edit of it that was timed gains more than the noise."
        how = " with a larger --budget" if findings.progress.state == "finished" else ""
        return f"{text} Resume{how} to try more." if findings.record.header.strategy else text
    if len(findings.times) == 1:
        return "."
    if len(findings.times) < FEWEST_TRIALS:
        return ", which ties with the best. Too few schedules have a time to advise from."
    if way.seconds > _HIDDEN * best or findings.noise.is_loud:
        return ", which ties with the best. The noise could hide a gain, so try idle nodes."
    return ", which ties with the best. Change nothing."


def own_schedule(findings: Findings, trial: int) -> str:
    """The name of the one that the edits start from."""
    record = findings.record
    if trial == record.baseline:
        return "Your baseline" if trial == record.users_baseline else "The program as written"
    schedule = record.trials[trial].schedule
    parts = [decisions(record.header.structure, findings.decisions(trial))]
    if len(schedule.order) > 1:
        parts.append(f"{', '.join(schedule.order)}, on {count(schedule.stream_count, 'stream')}")
    shape = "; ".join(filter(None, parts))
    shape = f": {shape}" if 0 < len(shape) <= _MOST_SPELT_OUT else ""
    return f"The plainest schedule of the recording (trial {trial}{shape})"


def recipe(findings: Findings) -> Iterator[Block]:
    found, way, best = findings.recipe, findings.route, findings.best
    if found is None or best is None:
        return
    span = " to ".join(dict.fromkeys(map(duration, (found.times[0], found.times[-1]))))
    kind = "fresh" if found.tested else findings.record.header.how_timed
    which = count(len(found.times), f"{kind} schedule")
    verb = "follows" if len(found.times) == 1 else "follow"
    text = f"For code written afresh. {which} that {verb} it took {span}."
    if failed := len(found.trials) - len(found.times):
        text += f" Another {failed} did not work."
    if way and way.edits and found.seconds > _CLEARLY * way.edits[-1].seconds:
        text += f" The edits gain more ({duration(way.edits[-1].seconds)})."
    elif found.seconds > _CLEARLY * best.seconds:
        text += f" The best ({duration(best.seconds)}) needs more than these conditions."
    if not found.tested:
        text += " It was picked to fit those, and no fresh one has tested it."
    yield text
    yield from map(Item, found.lines)
