"""What all pictures share: Matplotlib figures that are laid out in pixels, and set as inline SVG.

Margins are fixed, since Matplotlib's own layout would draw every figure twice.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, NullLocator

from dse.report.words import printable
from dse.rulebook.types import RuleBook

WIDTH = 1040
TEXT, SMALL = 12, 10.5  # Sizes of type.
INK, FAINT, GRID, GREY, RED = "#1c2128", "#545d68", "#e6e9ed", "#8a939e", "#c4161c"
BLUE = "#1565b0"
# Fast to slow, in colours that stay apart for colour-blind readers.
_CLASS_COLOURS = (BLUE, "#3f97cf", "#2a9d8f", "#d9a514", "#e5812b", "#d1551f", "#a3262a")
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # A name with dollar signs is no formula.
    "svg.fonttype": "none",  # Text can be searched and copied.
    "svg.hashsalt": "dse",  # The same record gives the same page.
    "font.size": TEXT,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": FAINT,
    "axes.axisbelow": True,
    "axes.titlesize": 13,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "hatch.color": "#aab1ba",
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class Drawing(NamedTuple):
    title: str
    figure: Figure
    caption: str


@contextmanager
def house_style() -> Iterator[None]:
    """For drawing and for saving. The user's matplotlibrc plays no part, as it may ask for TeX."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)
        # The browser sets the text, with fonts of its own for the letters that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def as_svg(figure: Figure) -> Markup:
    file = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file, format="svg", metadata=no_metadata)
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])  # Matplotlib has escaped every text.


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure((width / 72, height / 72), dpi=72)  # A point is then a pixel.


def add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    across, down = figure.get_size_inches() * 72
    shares = left / across, 1 - (top + height) / down, width / across, height / down
    axes = figure.add_axes(shares)
    axes.spines[:].set_visible(False)
    return axes


def pixel_axes(figure: Figure) -> Axes:
    """Bare axes over the whole figure, whose unit is a pixel from the top left."""
    width, height = figure.get_size_inches() * 72
    axes = add_axes(figure, 0, 0, width, height)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return axes


def add_legend(figure: Figure, handles: Sequence[Artist]) -> None:
    """In one row along the top, which every picture leaves free."""
    if handles:
        figure.legend(handles=handles, loc="upper left", ncols=len(handles), borderaxespad=0)


def plain_log_ticks(axis: Axis) -> None:
    """Matplotlib would write powers of ten as formulas."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 400 * low else (1,), numticks=9))
    axis.set_major_formatter("{x:,.6g}")
    axis.set_minor_locator(NullLocator())


@lru_cache(maxsize=4096)
def text_width(text: str, size: float = TEXT) -> float:
    font = FontProperties(family=["DejaVu Sans"], size=size)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


def fitted(text: str, room: float, size: float = TEXT) -> str:
    """A user's text, cut to so many pixels."""
    text = printable(text)[: int(room)]
    while (width := text_width(text, size)) > room:
        text = text[: int(len(text) * room / width) - 1] + "…"
    return text


def class_colours(book: RuleBook) -> dict[str, str]:
    """Grey where there is only one class."""
    last = len(book.classes) - 1
    return {
        each.name: _CLASS_COLOURS[round((len(_CLASS_COLOURS) - 1) * index / last)] if last else GREY
        for index, each in enumerate(book.classes)
    }
