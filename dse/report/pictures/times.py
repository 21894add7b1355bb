"""Every schedule's time: sorted and coloured by class, and in the order of the search."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from dse.findings.findings import Findings
from dse.report.pictures import canvas
from dse.report.pictures.canvas import Drawing
from dse.report.words import time_unit
from dse.rules.classes import label

_MOST_DOTS = 1000  # Of one colour. More would only weigh the page down.


def sorted_times(findings: Findings) -> Drawing | None:
    times, classes, best = findings.times, findings.book.classes, findings.best
    if best is None or len(times) < 2:
        return None
    figure, axes, unit = _plot(times.values(), "schedules, fastest first")
    ranked = sorted(times, key=times.__getitem__)
    seconds = np.array([times[trial] for trial in ranked])
    labels = label(seconds, np.array([each.high for each in classes[:-1]]))
    colours = canvas.class_colours(findings.book)
    for index, each in enumerate(classes):
        ranks = np.flatnonzero(labels == index)
        _dots(
            axes, ranks, seconds[ranks] / unit, colours[each.name], f"{each.name} ({each.count:,})"
        )
    # The legend names the marks, since they often lie too close together for labels.
    marks = (
        ("best", "o", best),
        ("as written", "s", best.over_written),
        ("your baseline", "D", best.over_baseline),
    )
    for name, shape, mark in marks:
        if mark:
            place = ranked.index(mark.trial), times[mark.trial] / unit
            axes.plot(*place, shape, markersize=11, color=canvas.INK, fillstyle="none", label=name)
    caption = f"Each dot is one schedule, {findings.record.header.provenance}."
    if best.rounds:
        caption += " These are the search's times; the play-off picked the best afterwards."
    return _finished("Sorted times", figure, caption, len(times))


def search_progress(findings: Findings) -> Drawing | None:
    record, times = findings.record, findings.times
    if len(times) < 2:
        return None
    figure, axes, unit = _plot(times.values(), "trial")
    trials, heights = np.array(list(times)), np.array(list(times.values())) / unit
    drawn = np.array([record.trials[index].purpose == "holdout" for index in times])
    _dots(axes, trials[~drawn], heights[~drawn], canvas.GREY, "searched")
    _dots(axes, trials[drawn], heights[drawn], "#e5812b", "drawn to test the rules")
    moments = [check.after - 0.5 for check in record.drift_checks]
    repeats = [check.seconds / unit for check in record.drift_checks]
    _dots(axes, moments, repeats, "#2a9d8f", "the reference, uncorrected")
    if broken := [index for index in range(len(record.trials)) if index not in times]:
        ticks = broken[:: 1 + len(broken) // _MOST_DOTS]
        top, in_height = [0.97] * len(ticks), axes.get_xaxis_transform()
        axes.plot(ticks, top, "x", color=canvas.RED, label="wrong or failed", transform=in_height)
    lows = np.minimum.accumulate(heights)
    axes.step(trials, lows, where="post", color=canvas.BLUE, label="best so far")
    order = "table's rows" if findings.progress.state == "table" else "search"
    caption = f"In the order of the {order}. Times are {record.header.provenance}."
    return _finished("Search progress", figure, caption, len(times))


def _plot(seconds: Collection[float], across: str) -> tuple[Figure, Axes, float]:
    """Empty axes for these times, and the size of their unit."""
    name, unit = time_unit((min(seconds) * max(seconds)) ** 0.5)
    figure = canvas.new_figure(240)
    axes = canvas.add_axes(figure, 72, 32, canvas.WIDTH - 100, 168)
    axes.set(xlabel=across, ylabel=f"time, {name}", xmargin=0.015, ymargin=0.08)
    axes.set_yscale("log" if max(seconds) > 5 * min(seconds) else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid()
    return figure, axes, unit


def _dots(axes: Axes, across: ArrayLike, up: ArrayLike, colour: str, name: str) -> None:
    if count := np.size(across):
        every = 1 + count // _MOST_DOTS
        axes.plot(across, up, "o", markersize=4, color=colour, label=name, markevery=every)


def _finished(title: str, figure: Figure, caption: str, count: int) -> Drawing:
    [axes] = figure.axes
    if axes.get_yscale() == "log":
        canvas.plain_log_ticks(axes.yaxis)
    canvas.add_legend(figure, axes.lines)
    if count >= _MOST_DOTS:
        caption += f" At most {_MOST_DOTS:,} dots of a colour are drawn."
    return Drawing(title, figure, caption)
