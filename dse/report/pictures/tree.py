"""The decision tree as an outline, since its questions are too long for boxes."""

from collections.abc import Iterator

from dse.findings.findings import Findings
from dse.report.pictures import canvas
from dse.report.pictures.canvas import Drawing
from dse.report.words import duration
from dse.rulebook.types import RuleNode

_ROW, _INDENT, _OUTCOME, _BAR = 21, 22, 720, 90  # Pixels.


def decision_tree(findings: Findings) -> Drawing | None:
    book = findings.book
    if book.tree is None:
        return None
    rows = list(_outline("all schedules", book.tree, 0))
    figure = canvas.new_figure(_ROW * len(rows) + 6)
    axes = canvas.pixel_axes(figure)
    names = [each.name for each in book.classes]
    latest: dict[int, float] = {}  # By depth, the height of the last row.
    for number, (text, node, depth) in enumerate(rows):
        x, y = 6 + depth * _INDENT, 12 + number * _ROW
        latest[depth] = y
        if depth:
            elbow = [x - _INDENT, x - _INDENT, x], [latest[depth - 1] + 6, y, y]
            axes.plot(*elbow, color=canvas.GREY, linewidth=0.9)
        axes.text(x + 4, y + 4, canvas.fitted(text, _OUTCOME - x - 12))
        if node.rule is not None:
            rule = book.rules[node.rule]
            colour = canvas.class_colour(names.index(rule.class_name), len(names))
            bar = _BAR * rule.seconds / book.rules[-1].seconds
            axes.plot([_OUTCOME, _OUTCOME + bar], [y, y], colour, lw=12, solid_capstyle="butt")
            outcome = f"{duration(rule.seconds)}, {rule.class_name}, rule {node.rule + 1}"
            axes.text(_OUTCOME + _BAR + 8, y + 4, outcome)
            axes.plot([x, canvas.WIDTH], [y + _ROW / 2] * 2, color=canvas.GRID, linewidth=0.8)
    caption = (
        "Follow the lines that hold of a schedule down to its rule. The faster branch comes "
        "first. The rules above leave out conditions that others imply."
    )
    return Drawing("Decision tree", figure, caption)


def _outline(text: str, node: RuleNode, depth: int) -> Iterator[tuple[str, RuleNode, int]]:
    yield text, node, depth
    if node.question and node.denial and node.yes and node.no:
        branches = ((node.question.text, node.yes), (node.denial.text, node.no))
        for words, child in sorted(branches, key=lambda branch: branch[1].seconds):
            yield from _outline(words, child, depth + 1)
