"""Every schedule's time: sorted and coloured by class, and in the order of the search."""

from bisect import bisect_right
from collections.abc import Callable, Collection
from itertools import accumulate

from dse.findings.findings import Findings
from dse.report.pictures.svg import FULL, Figure, Scale, Svg, class_style, x_axis, y_axis
from dse.report.words import time_unit

_HEIGHT, _LEFT, _TOP, _BOTTOM = 220, 52, 24, 184
_Place = Callable[[float, float], tuple[float, float]]


def sorted_times(findings: Findings) -> Figure | None:
    times, classes, best = findings.times, findings.book.classes, findings.best
    if best is None or len(times) < 2:
        return None
    ranked = sorted(times, key=times.__getitem__)
    svg, place = _plot("Sorted times", len(ranked), times.values(), "schedules, fastest first")
    bounds = [each.high for each in classes[:-1]]
    legend = []
    for index, each in enumerate(classes):
        style = class_style(index, len(classes))
        members = [(n, t) for n, t in enumerate(ranked) if bisect_right(bounds, times[t]) == index]
        svg.dots((place(rank, times[trial]) for rank, trial in members), style)
        legend.append((style, f"{each.name} ({each.count:,})"))
    marks = {"best": best, "as written": best.over_written, "your baseline": best.over_baseline}
    names: dict[int, list[str]] = {}
    for name, mark in marks.items():
        if mark:
            names.setdefault(mark.trial, []).append(name)
    for row, (trial, words) in enumerate(names.items()):
        x, y = place(ranked.index(trial), times[trial])
        rise = (22 + 14 * row) * (-1 if y > _TOP + 60 else 1)
        svg.add("circle", "ring", cx=x, cy=y, r=5.5)
        svg.line([(x, y + (6 if rise > 0 else -6)), (x, y + rise)], "edge")
        side = -1 if x > FULL * 0.8 else 1
        svg.text(x + 4 * side, y + rise + 4, ", ".join(words), "end" if side < 0 else "")
    caption = f"Each dot is one schedule, {findings.record.header.provenance}."
    if best.rounds:
        caption += " These are the search's times; the play-off picked the best afterwards."
    return Figure("Sorted times", [svg.markup()], legend if len(classes) > 1 else [], caption)


def search_progress(findings: Findings) -> Figure | None:
    record, times = findings.record, findings.times
    if len(times) < 2:
        return None
    checks = record.drift_checks
    shown = [*times.values(), *(check.seconds for check in checks)]
    svg, place = _plot("Search progress", len(record.trials), shown, "trial")
    drawn = {index for index in times if record.trials[index].purpose == "holdout"}
    layers: dict[tuple[str, str], list[tuple[float, float]]] = {
        ("plain", "searched"): [place(i, times[i]) for i in times if i not in drawn],
        ("c4", "drawn at random, to test the rules"): [place(i, times[i]) for i in drawn],
        ("c2", "the reference again, uncorrected"): [
            place(check.after - 0.5, check.seconds) for check in checks
        ],
        ("bad", "wrong or failed"): [
            (place(i, shown[0])[0], _TOP - 6) for i in range(len(record.trials)) if i not in times
        ],
    }
    for (style, _), points in layers.items():
        if points:
            svg.dots(points, style)
    indices, lows = list(times), list(accumulate(times.values(), min))
    stairs = [place(indices[0], lows[0])]
    for index, before, low in zip(indices[1:], lows, lows[1:], strict=False):
        if low < before:
            stairs += [place(index, before), place(index, low)]
    svg.line([*stairs, place(len(record.trials) - 1, lows[-1])], "stairs")
    legend = [*(key for key, points in layers.items() if points), ("c0 rule", "best so far")]
    order = "table's rows" if findings.progress.state == "table" else "search"
    caption = f"In the order of the {order}. Times are {record.header.provenance}."
    return Figure("Search progress", [svg.markup()], legend, caption)


def _plot(label: str, count: int, seconds: Collection[float], across: str) -> tuple[Svg, _Place]:
    low, high = min(seconds), max(seconds)
    unit, size = time_unit((low * high) ** 0.5)
    margin = max((high / low) ** 0.06, 1.001)
    svg = Svg(FULL, _HEIGHT, label)
    x = Scale(-0.5 - count / 100, count - 0.5 + count / 100, _LEFT, FULL - 16)
    y = Scale(low / size / margin, high / size * margin, _BOTTOM, _TOP, log=high > 5 * low)
    x_axis(svg, x, _TOP, _BOTTOM, across, whole=True)
    y_axis(svg, y, x, f"time, {unit}")
    return svg, lambda index, time: (x(index), y(time / size))
