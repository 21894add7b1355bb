"""The pictures as Matplotlib lays them out. `test_page.py` has them in a browser."""

from dataclasses import replace
from html import unescape
from itertools import combinations

import matplotlib as mpl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from dse.findings.findings import analyse
from dse.report import render
from dse.report.pictures import PICTURES
from dse.report.pictures.canvas import house_style
from tests import structures
from tests.report.awkward import awkward_run
from tests.report.records import live, renamed, run


def fifty_ops():
    return live(run(4, lambda _: 900, structures.halo(8), streams=3))


def best_as_written():
    record = live(run(12))
    record.trials[0] = replace(record.trials[0], seconds=99e-6)
    record.trials[1] = replace(record.trials[1], seconds=99.1e-6, purpose="baseline")
    return record


def labels(figure, monkeypatch):
    """Each text that is drawn, with its box."""
    drawn, draw = [], Text.draw

    def note(text, renderer):
        if text.get_visible() and text.get_text():
            drawn.append((text.get_text(), text.get_window_extent(renderer).padded(-0.5)))
        draw(text, renderer)

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", note)
        FigureCanvasAgg(figure).draw()
    return drawn


@pytest.mark.parametrize(
    "build",
    [
        fifty_ops,
        pytest.param(best_as_written, marks=pytest.mark.slow),
        pytest.param(awkward_run, marks=pytest.mark.slow),
    ],
)
def test_no_label_touches_another_or_leaves_its_picture(build, monkeypatch):
    findings = analyse(build(), validate=False)
    with house_style():
        for drawing in filter(None, (draw(findings) for draw in PICTURES.values())):
            drawn = labels(drawing.figure, monkeypatch)
            assert drawn
            assert [
                (a, b) for (a, one), (b, two) in combinations(drawn, 2) if one.overlaps(two)
            ] == []
            inside = drawing.figure.bbox.contains
            assert [a for a, box in drawn if not (inside(*box.min) and inside(*box.max))] == []


def test_a_timeline_of_fifty_ops_names_every_one():
    findings = analyse(fifty_ops(), validate=False)
    ops = findings.record.header.structure.op_names
    with house_style():
        panels = PICTURES["timelines"](findings).figure.axes
    assert len(ops) == 50
    assert [{text.get_text() for text in axes.texts} for axes in panels] == [set(ops)] * 2


def test_names_are_no_formulas_whatever_the_users_settings_say():
    names = {"pack": r"$\nosuch{x$ <b>", "y_local": "_hidden"}
    record = live(run(3, lambda _: 100, renamed(structures.spmv(), names)))
    with mpl.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        page = render(record, "html")
        assert mpl.rcParams["text.usetex"]
    picture = page[page.index('<figure id="dag">') :].partition("</figure>")[0]
    assert "<b>" not in picture
    assert all(name in unescape(picture) for name in names.values())
