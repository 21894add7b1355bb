"""Inline SVG, on Matplotlib's scales and ticks.

Its renderer is not used: it has no tooltips, and scans the fonts of every new machine.
Colours and fonts are in templates/report.css, by class.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup
from matplotlib.scale import LogTransform
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import IdentityTransform
from rich.cells import cell_len, set_cell_size

from dse.report.words import printable

FULL, HALF = 1040, 510  # Widths, in pixels.
LETTER = 6.7  # A generous width for one character.


class Figure(NamedTuple):
    title: str
    panels: Sequence[Markup]
    legend: Sequence[tuple[str, str]]  # A CSS class, and what it stands for.
    caption: str


class Svg:
    def __init__(self, width: float, height: float, label: str) -> None:
        self.width, self.height = width, height
        size = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": f"{width:.0f}"}
        self._root = ElementTree.Element("svg", size, role="img")
        self._root.set("class", "half" if width == HALF else "whole")
        self._root.set("aria-label", printable(label))

    def add(
        self, tag: str, style: str, tip: str = "", **values: float | str
    ) -> ElementTree.Element:
        shown = {k: v if isinstance(v, str) else f"{v:.1f}" for k, v in values.items()}
        element = ElementTree.SubElement(self._root, tag, {"class": style, **shown})
        if tip:
            ElementTree.SubElement(element, "title").text = printable(tip)
        return element

    def text(self, x: float, y: float, text: str, style: str = "", room: float = FULL) -> None:
        """Cut to `room` pixels, with the whole of it as a tip."""
        whole, letters = printable(text), max(1, int(room / LETTER))
        cut = cell_len(whole) > letters
        element = self.add("text", style, text if cut else "", x=x, y=y)
        element.text = set_cell_size(whole, letters - 1) + "…" if cut else whole

    def line(self, points: Iterable[tuple[float, float]], style: str, tip: str = "") -> None:
        self.add("polyline", style, tip, points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points))

    def dots(self, points: Iterable[tuple[float, float]], style: str) -> None:
        """One element for thousands of points: each is a stroke of no length, with round caps."""
        self.add("path", f"dots {style}", d="".join(f"M{x:.1f} {y:.1f}h0" for x, y in points))

    def markup(self) -> Markup:
        # ElementTree has escaped every text and attribute.
        return Markup(ElementTree.tostring(self._root, encoding="unicode"))


def text_width(text: str) -> float:
    return LETTER * cell_len(printable(text))


class Scale:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    def __init__(
        self, low: float, high: float, start: float, end: float, log: bool = False
    ) -> None:
        self.low, self.high, self.start, self.end, self.log = low, high, start, end, log
        transform: Any = LogTransform(10) if log else IdentityTransform()
        self._warp = transform.transform_non_affine
        self._first, self._last = self._warp(np.array([low, high]))

    def __call__(self, value: float) -> float:
        share = (self._warp(np.array([value]))[0] - self._first) / (self._last - self._first)
        return self.start + float(share) * (self.end - self.start)

    def ticks(self, whole: bool = False) -> list[float]:
        locator = (
            LogLocator(subs=(1, 2, 5) if self.high < 400 * self.low else (1,), numticks=12)
            if self.log
            else MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole)
        )
        return [t for t in locator.tick_values(self.low, self.high) if self.low <= t <= self.high]


def x_axis(svg: Svg, x: Scale, top: float, bottom: float, title: str, whole: bool = False) -> None:
    for tick in x.ticks(whole):
        svg.line([(x(tick), top), (x(tick), bottom)], "grid")
        svg.text(x(tick), bottom + 14, _number(tick), "middle faint")
    svg.text((x.start + x.end) / 2, bottom + 31, title, "middle faint")


def y_axis(svg: Svg, y: Scale, x: Scale, title: str) -> None:
    for tick in y.ticks():
        svg.line([(x.start, y(tick)), (x.end, y(tick))], "grid")
        svg.text(x.start - 6, y(tick) + 4, _number(tick), "end faint")
    svg.text(0, y.end - 10, title, "faint")


def class_style(index: int, count: int) -> str:
    """One of seven colours from fast to slow; grey where there is only one class."""
    return "plain" if count < 2 else f"c{round(6 * index / (count - 1))}"


def _number(value: float) -> str:
    return f"{value:,.6g}"
