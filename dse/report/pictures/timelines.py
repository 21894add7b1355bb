"""Two schedules side by side, on one time scale."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from dse.core.spans import Span, lanes_of, stacked
from dse.findings.findings import Findings
from dse.findings.timelines import Timeline
from dse.report.pictures.svg import FULL, HALF, Figure, Scale, Svg, text_width, x_axis
from dse.report.reasons import length, source
from dse.report.words import duration, time_unit

_LEFT, _TOP, _BAR, _NOTE = 68, 34, 22, 13
_MESSAGE_LANE = 66  # The most pixels that overlapping messages may take.
_MOST_STEPS = 60
_STYLES = {
    "stream work": ("work", "kernel or copy"),
    "host work": ("hostwork", "host op"),
    "MPI": ("mpi", "MPI call or message"),
    "launches and syncs": ("call", "launch or event call"),
    "delays": ("wait", "waiting"),
}


class _Lane(NamedTuple):
    top: float
    height: float
    notes: int  # Rows under it, for the names that do not fit in their bars.


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


def before_and_after(findings: Findings) -> Figure | None:
    if not (lines := findings.before_and_after) or not (way := findings.route):
        return None
    last = way.edits[-1]
    titles = {way.start: ("Before", way.seconds), last.trial: ("After", last.seconds)}
    return _side_by_side(findings, "Before and after the edits", lines, titles)


def best_and_slow(findings: Findings) -> Figure | None:
    if not (lines := findings.timelines) or not (best := findings.best):
        return None
    titles = {line.trial: ("Slow", findings.times[line.trial]) for line in lines}
    return _side_by_side(
        findings, "Timelines", lines, titles | {best.trial: ("Best", best.seconds)}
    )


def _side_by_side(
    findings: Findings,
    heading: str,
    lines: Sequence[Timeline],
    titles: Mapping[int, tuple[str, float]],
) -> Figure:
    # Hundreds of steps need the page's whole width, and leave no room for notes.
    crowded = any(len(line.schedule.steps) > _MOST_STEPS for line in lines)
    lanes, top = {}, float(_TOP)
    for name in lanes_of(span for line in lines for span in line.spans):
        rows = max(max(_rows(_on(line, name)), default=0) for line in lines) + 1
        height = min(_BAR * rows, _MESSAGE_LANE) if name == "messages" else _BAR
        lanes[name] = _Lane(top, height, 0 if crowded or name == "messages" else 2)
        top += height + lanes[name].notes * _NOTE + 8
    longest = max(line.seconds for line in lines)
    width = FULL if crowded or len(lines) == 1 else HALF
    panels = []
    for line in lines:
        role, seconds = titles[line.trial]
        title = f"{role}: trial {line.trial}, {duration(seconds)}"
        panels.append(_panel(Svg(width, top + 36, title), title, line, lanes, longest))
    used = {_style(line, span) for line in lines for span in line.spans}
    legend = [*(pair for pair in _STYLES.values() if pair[0] in used), ("rule", "critical path")]
    detail = (
        "Stamps around every step make a trace slower than the timed loop. It is the slowest "
        "rank's, and a message is drawn from its post to the end of its wait."
        if lines[0].traced
        else f"Its platform is {findings.platform}."
    )
    caption = (
        f"These timelines are {source(lines[0])}. {detail} "
        f"The times in the titles are {findings.record.header.provenance}."
    )
    return Figure(heading, panels, legend, caption)


def _panel(
    svg: Svg, title: str, line: Timeline, lanes: Mapping[str, _Lane], longest: float
) -> Markup:
    unit, size = time_unit(longest)
    x = Scale(0, longest / size * 1.01, _LEFT, svg.width - 8)
    svg.text(0, 14, title, "title")
    word = "traced" if line.traced else "predicted"
    svg.text(svg.width - 8, 14, f"{word}: {length(line)}", "end faint")
    x_axis(svg, x, _TOP - 6, svg.height - 36, f"{word} time, {unit}")
    boxes: dict[Span, _Box] = {}
    for name, lane in lanes.items():
        svg.text(0, lane.top + 15, name, room=_LEFT)
        spans = _on(line, name)
        rows = _rows(spans) if name == "messages" else [0] * len(spans)
        height = min(_BAR, lane.height / (max(rows, default=0) + 1))
        for span, row in zip(spans, rows, strict=True):
            left, right = x(span.start / size), x(span.end / size)
            boxes[span] = box = _Box(left, lane.top + row * height, max(right - left, 0.8), height)
            style = f"bar {_style(line, span)}{' slim' * (box.width < 5)}"
            tip = f"{span.label}: {duration(span.end - span.start)}"
            svg.add("rect", style, tip, **box._asdict())
    path, clock = [], 0.0
    for span in line.critical:
        path += [(x(time / size), boxes[span].y) for time in (max(clock, span.start), span.end)]
        clock = span.end
    svg.line(path, "critical slim")
    for stretch in zip(path[::2], path[1::2], strict=True):
        svg.line(stretch, "critical")
    for name, lane in lanes.items():
        # A step may have several spans in a lane, and its name goes on the longest.
        by_length = sorted(_on(line, name), key=lambda span: span.end - span.start)
        named = {span.step: span for span in by_length if line.classify(span)[1]}
        _name_bars(svg, {span: boxes[span] for _, span in sorted(named.items())}, lane.notes)
    return svg.markup()


def _name_bars(svg: Svg, boxes: Mapping[Span, _Box], note_rows: int) -> None:
    free = [0.0] * note_rows  # Where each row of notes has room again.
    for span, (left, top, width, height) in boxes.items():
        label = span.label.removeprefix("message after ")
        room = text_width(label) * 0.9
        start = min(left, svg.width - room)
        note = next((row for row, edge in enumerate(free) if edge <= start), None)
        if room + 4 <= width and height > _NOTE:
            svg.text(left + width / 2, top + height / 2 + 5, label, "middle small")
        elif note is not None:
            free[note], y = start + room + 5, top + height + _NOTE * (note + 1) - 1
            svg.line([(left, top + height), (left, y - 9)], "edge")
            svg.text(start, y, label, "small")


def _on(line: Timeline, lane: str) -> list[Span]:
    return sorted((span for span in line.spans if span.lane == lane), key=lambda span: span.start)


def _rows(spans: Sequence[Span]) -> list[int]:
    return stacked((span.start, span.end) for span in spans)


def _style(line: Timeline, span: Span) -> str:
    return "wait" if span.waiting else _STYLES[line.classify(span)[0]][0]
