"""Two schedules, one above the other on one time scale.

Within a lane, an op steps down a row wherever its name would run into another's.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from dse.core.spans import Span, lanes_of, stacked
from dse.findings.findings import Findings
from dse.findings.timelines import Timeline
from dse.report.pictures import canvas
from dse.report.pictures.canvas import SMALL, Drawing
from dse.report.reasons import length, source
from dse.report.words import duration, time_unit

_LEFT, _ACROSS = 76, canvas.WIDTH - 96  # Pixels, as are the next.
_ROW, _PAD, _LONGEST_NAME = 17, 3, 200
_LEGEND, _ABOVE, _BELOW = 28, 26, 40
_MOST_NAMES = 200
_LOOKS: dict[str, dict[str, Any]] = {
    "stream work": {"facecolor": "#9cc7ee", "label": "kernel or copy"},
    "host work": {"facecolor": "#cdbdea", "label": "host op"},
    "MPI": {"facecolor": "#f5cf82", "label": "MPI call or message"},
    "launches and syncs": {"facecolor": "#c3c9d1", "label": "launch or event call"},
    "delays": {"facecolor": "white", "hatch": "////", "edgecolor": "#aab1ba", "label": "waiting"},
}
_CRITICAL: dict[str, Any] = {"facecolor": "none", "edgecolor": canvas.RED, "linewidth": 1.3}


class _Name(NamedTuple):
    start: float  # With `end`, the pixels along the axis that it and its bars take together.
    end: float
    left: float  # Of the text.
    text: str
    spans: Sequence[Span]  # A step may have several in a lane.


def before_and_after(findings: Findings) -> Drawing | None:
    lines, way = findings.before_and_after, findings.route
    if not lines or not way:
        return None
    last = way.edits[-1]
    titles = {way.start: ("Before", way.seconds), last.trial: ("After", last.seconds)}
    return _drawing(findings, "Before and after the edits", lines, titles)


def best_and_slow(findings: Findings) -> Drawing | None:
    lines, best = findings.timelines, findings.best
    if not lines or not best:
        return None
    titles = {line.trial: ("Slow", findings.times[line.trial]) for line in lines}
    titles[best.trial] = "Best", best.seconds
    return _drawing(findings, "Timelines", lines, titles)


def _drawing(
    findings: Findings,
    heading: str,
    lines: Sequence[Timeline],
    titles: Mapping[int, tuple[str, float]],
) -> Drawing:
    longest = 1.005 * max(line.seconds for line in lines)
    layouts = [_layout(line, _ACROSS / longest) for line in lines]
    heights = [_ROW * len(set(rows.values())) for rows, _ in layouts]
    figure = canvas.new_figure(_LEGEND + sum(_ABOVE + height + _BELOW for height in heights))
    top = _LEGEND
    for line, (rows, names), height in zip(lines, layouts, heights, strict=True):
        axes = canvas.add_axes(figure, _LEFT, top + _ABOVE, _ACROSS, height)
        role, seconds = titles[line.trial]
        axes.set_title(f"{role}: trial {line.trial}, {duration(seconds)}")
        _panel(axes, line, rows, names, longest)
        top += _ABOVE + height + _BELOW
    used = {_look(line, span) for line in lines for span in line.spans}
    keys = [Patch(**look) for activity, look in _LOOKS.items() if activity in used]
    canvas.add_legend(figure, [*keys, Patch(label="critical path", **_CRITICAL)])

    caption = f"These timelines are {source(lines[0])}."
    if lines[0].traced:
        caption += " Stamps around every step make a trace slower than the timed loop. It is the"
        caption += " slowest rank's, and a message is drawn from its post to the end of its wait."
    else:
        caption += f" Its platform is {findings.platform}."
    caption += f" The times in the titles are {findings.record.header.provenance}."
    if any(len(names) == _MOST_NAMES for _, names in layouts):
        caption += f" Only the {_MOST_NAMES} longest ops and messages are named."
    return Drawing(heading, figure, caption)


def _panel(
    axes: Axes, line: Timeline, rows: Mapping[Span, int], names: Sequence[_Name], longest: float
) -> None:
    unit_name, unit = time_unit(longest)
    pixel = longest / unit / _ACROSS
    axes.set(xlim=(0, longest / unit), ylim=(max(rows.values()) + 0.5, -0.5))
    word = "traced" if line.traced else "predicted"
    axes.set_xlabel(f"{word} time, {unit_name}: {length(line)} in all")
    axes.grid(axis="x")
    tops = {lane: min(rows[s] for s in rows if s.lane == lane) for lane in lanes_of(rows)}
    axes.set_yticks(list(tops.values()), list(tops))
    axes.hlines([top - 0.5 for top in tops.values() if top], 0, longest / unit, canvas.GREY, lw=0.5)

    def bar(span: Span) -> list[tuple[float, float]]:
        left, top, bottom = span.start / unit, rows[span] - 0.4, rows[span] + 0.4
        right = max(span.end / unit, left + pixel)
        return [(left, top), (right, top), (right, bottom), (left, bottom)]

    for activity, look in _LOOKS.items():
        bars = [bar(span) for span in line.spans if _look(line, span) == activity]
        axes.add_collection(PolyCollection(bars, **{"edgecolor": canvas.FAINT, **look}, lw=0.4))
    axes.add_collection(PolyCollection(list(map(bar, line.critical)), **_CRITICAL))
    for name in names:
        axes.text(name.left * pixel, rows[name.spans[0]] + 0.22, name.text, size=SMALL)


def _layout(line: Timeline, pixels_per_second: float) -> tuple[dict[Span, int], list[_Name]]:
    """The row of each span, and the names."""
    steps = defaultdict(list)
    for span in line.spans:
        if line.classify(span)[1]:
            steps[span.lane, span.step].append(span)
    by_length = sorted(steps.values(), key=lambda spans: sum(s.start - s.end for s in spans))
    names = sorted(_name(spans, pixels_per_second) for spans in by_length[:_MOST_NAMES])
    lanes = lanes_of(line.spans)
    # Launches and waits have no names, and get their lane's first row to themselves.
    places = {span: (lanes.index(span.lane), -1) for span in line.spans}
    for number, lane in enumerate(lanes):
        own = [name for name in names if name.spans[0].lane == lane]
        for name, row in zip(own, stacked((name.start, name.end) for name in own), strict=True):
            places |= dict.fromkeys(name.spans, (number, row))
    used = sorted(set(places.values()))
    return {span: used.index(place) for span, place in places.items()}, names


def _name(spans: Sequence[Span], pixels_per_second: float) -> _Name:
    """Inside the bar if it fits, else after it, else before it."""
    start = min(span.start for span in spans) * pixels_per_second
    end = max(span.end for span in spans) * pixels_per_second
    text = canvas.fitted(spans[0].label.removeprefix("message after "), _LONGEST_NAME, SMALL)
    room = canvas.text_width(text, SMALL) + 2 * _PAD
    if room <= end - start:
        return _Name(start, end, (start + end - room) / 2 + _PAD, text, spans)
    if end + room <= _ACROSS:
        return _Name(start, end + room + _PAD, end + _PAD, text, spans)
    return _Name(start - room - _PAD, end, start - room + _PAD, text, spans)


def _look(line: Timeline, span: Span) -> str:
    return "delays" if span.waiting else line.classify(span)[0]
