"""The decision tree as an outline, since its questions are too long for boxes."""

from collections.abc import Iterator, Sequence

from dse.features import Wording
from dse.findings.findings import Findings
from dse.report.pictures import canvas
from dse.report.pictures.canvas import Drawing
from dse.report.words import duration
from dse.rulebook.types import Rule

_ROW, _INDENT, _OUTCOME, _BAR = 21, 22, 720, 90  # Pixels.


def decision_tree(findings: Findings) -> Drawing | None:
    book = findings.book
    if not book.rules:
        return None
    rows = list(_outline("all schedules", book.rules, 0, Wording(findings.record.header.structure)))
    figure = canvas.new_figure(_ROW * len(rows) + 6)
    axes = canvas.pixel_axes(figure)
    names = [each.name for each in book.classes]
    latest: dict[int, float] = {}  # By depth, the height of the last row.
    for row, (text, rule, depth) in enumerate(rows):
        x, y = 6 + depth * _INDENT, 12 + row * _ROW
        latest[depth] = y
        if depth:
            elbow = [x - _INDENT, x - _INDENT, x], [latest[depth - 1] + 6, y, y]
            axes.plot(*elbow, color=canvas.GREY, linewidth=0.9)
        axes.text(x + 4, y + 4, canvas.fitted(text, _OUTCOME - x - 12))
        if rule:
            colour = canvas.class_colour(names.index(rule.class_name), len(names))
            bar = _BAR * rule.seconds / book.rules[-1].seconds
            axes.plot([_OUTCOME, _OUTCOME + bar], [y, y], colour, lw=12, solid_capstyle="butt")
            number = book.rules.index(rule) + 1
            outcome = f"{duration(rule.seconds)}, {rule.class_name}, rule {number}"
            axes.text(_OUTCOME + _BAR + 8, y + 4, outcome)
            axes.plot([x, canvas.WIDTH], [y + _ROW / 2] * 2, color=canvas.GRID, linewidth=0.8)
    caption = (
        "Follow the lines that hold of a schedule down to its rule. The branch with the fastest "
        "rule comes first. The rules above leave out conditions that others imply."
    )
    return Drawing("Decision tree", figure, caption)


def _outline(
    text: str, rules: Sequence[Rule], depth: int, wording: Wording
) -> Iterator[tuple[str, Rule | None, int]]:
    """The rows of the branch that holds these rules. A leaf's row has its rule."""
    yield text, None if rules[1:] else rules[0], depth
    for answer in dict.fromkeys(rule.path[depth] for rule in rules if rule.path[depth:]):
        below = [rule for rule in rules if rule.path[depth] == answer]
        yield from _outline(wording.text(*answer), below, depth + 1, wording)
