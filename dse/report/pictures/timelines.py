"""Two schedules, one above the other on one time scale.

Within a lane, an op steps down a row wherever its name would run into another's.
"""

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
_ROW, _LANE_GAP, _PAD, _LONGEST_NAME = 16, 8, 3, 200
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
    text: str
    left: float  # In pixels along the axis, as are the next two.
    start: float  # With `end`, the room that the name and its bars take together.
    end: float


class _Layout(NamedTuple):
    """Heights are in pixels from the top."""

    lanes: dict[str, float]
    tops: dict[Span, float]
    names: dict[Span, _Name]
    height: float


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
    figure = canvas.new_figure(_LEGEND + sum(_ABOVE + each.height + _BELOW for each in layouts))
    top = float(_LEGEND)
    for line, layout in zip(lines, layouts, strict=True):
        axes = canvas.add_axes(figure, _LEFT, top + _ABOVE, _ACROSS, layout.height)
        role, seconds = titles[line.trial]
        axes.set_title(f"{role}: trial {line.trial}, {duration(seconds)}")
        _panel(axes, line, layout, longest)
        top += _ABOVE + layout.height + _BELOW
    used = {_look(line, span) for line in lines for span in line.spans}
    keys = [Patch(**look) for activity, look in _LOOKS.items() if activity in used]
    canvas.add_legend(figure, [*keys, Patch(label="critical path", **_CRITICAL)])

    sentences = [f"These timelines are {source(lines[0])}."]
    if lines[0].traced:
        sentences.append(
            "Stamps around every step make a trace slower than the timed loop. It is the slowest "
            "rank's, and a message is drawn from its post to the end of its wait."
        )
    else:
        sentences.append(f"Its platform is {findings.platform}.")
    sentences.append(f"The times in the titles are {findings.record.header.provenance}.")
    if any(len(layout.names) == _MOST_NAMES for layout in layouts):
        sentences.append(f"Only the {_MOST_NAMES} longest ops and messages are named.")
    return Drawing(heading, figure, " ".join(sentences))


def _panel(axes: Axes, line: Timeline, layout: _Layout, longest: float) -> None:
    name, unit = time_unit(longest)
    word = "traced" if line.traced else "predicted"
    axes.set(xlim=(0, longest / unit), ylim=(layout.height, 0))
    axes.set_xlabel(f"{word} time, {name}: {length(line)} in all")
    axes.set_yticks([top + _ROW / 2 for top in layout.lanes.values()], list(layout.lanes))
    axes.grid(axis="x")
    borders = [top - _LANE_GAP / 2 for top in layout.lanes.values()]
    axes.hlines(borders[1:], 0, longest / unit, canvas.GREY, linewidth=0.5)

    def bars(spans: Sequence[Span], **look: Any) -> None:
        corners = []
        for span in spans:
            left, right = span.start / unit, max(span.end, span.start + longest / _ACROSS) / unit
            top, bottom = layout.tops[span] + 1, layout.tops[span] + _ROW - 1
            corners.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        axes.add_collection(PolyCollection(corners, **look), autolim=False)

    for activity, look in _LOOKS.items():
        spans = [span for span in line.spans if _look(line, span) == activity]
        bars(spans, **{"edgecolor": canvas.FAINT, "linewidth": 0.4, **look})
    bars(line.critical, **_CRITICAL)
    for span, label in layout.names.items():
        left = label.left / _ACROSS * longest / unit
        axes.text(left, layout.tops[span] + _ROW - 4, label.text, size=SMALL)


def _layout(line: Timeline, pixels_per_second: float) -> _Layout:
    # A step may have several spans in a lane, which share a row and a name.
    steps: dict[tuple[str, int], list[Span]] = {}
    for span in line.spans:
        if line.classify(span)[1]:
            steps.setdefault((span.lane, span.step), []).append(span)
    by_length = sorted(steps.values(), key=lambda spans: sum(s.start - s.end for s in spans))
    named = [(_name(spans, pixels_per_second), spans) for spans in by_length[:_MOST_NAMES]]
    named.sort(key=lambda pair: pair[0].start)

    lanes, tops, height = {}, {}, 0.0
    for lane in lanes_of(line.spans):
        lanes[lane] = height
        own = [(name, spans) for name, spans in named if spans[0].lane == lane]
        with_names = {span for _, spans in own for span in spans}
        # Launches and waits have no names, and get the lane's first row to themselves.
        if others := {span for span in line.spans if span.lane == lane} - with_names:
            tops.update(dict.fromkeys(others, height))
            height += _ROW
        rows = stacked((name.start, name.end) for name, _ in own)
        for (_, spans), row in zip(own, rows, strict=True):
            tops.update(dict.fromkeys(spans, height + row * _ROW))
        height += _ROW * (max(rows, default=-1) + 1) + _LANE_GAP
    return _Layout(lanes, tops, {spans[0]: name for name, spans in named}, height)


def _name(spans: Sequence[Span], pixels_per_second: float) -> _Name:
    """Inside the bar if it fits, else after it, else before it."""
    start = min(span.start for span in spans) * pixels_per_second
    end = max(span.end for span in spans) * pixels_per_second
    text = canvas.fitted(spans[0].label.removeprefix("message after "), _LONGEST_NAME, SMALL)
    room = canvas.text_width(text, SMALL) + 2 * _PAD
    if room <= end - start:
        return _Name(text, (start + end - room) / 2 + _PAD, start, end)
    if end + room <= _ACROSS:
        return _Name(text, end + _PAD, start, end + room + _PAD)
    return _Name(text, start - room + _PAD, start - room - _PAD, end)


def _look(line: Timeline, span: Span) -> str:
    return "delays" if span.waiting else line.classify(span)[0]
