"""The decision tree as an outline, since its questions are too long for boxes."""

from dse.features import Wording
from dse.features.keys import Answer
from dse.findings.findings import Findings
from dse.report.pictures import canvas
from dse.report.pictures.canvas import Drawing
from dse.report.words import duration

_ROW, _INDENT, _OUTCOME, _BAR = 21, 22, 720, 90  # Pixels.


def decision_tree(findings: Findings) -> Drawing | None:
    rules, wording = findings.book.rules, Wording(findings.record.header.structure)
    if not rules:
        return None
    # A branch is the answers that lead to it. Those of the fastest rules are found first.
    found = [rule.path[:depth] for rule in rules for depth in range(len(rule.path) + 1)]

    def place(branch: tuple[Answer, ...]) -> list[int]:
        """Sorts a branch after its parent, and after all that is under a faster sibling."""
        return [found.index(branch[:depth]) for depth in range(len(branch) + 1)]

    branches = sorted(set(found), key=place)
    heights = {branch: 12 + row * _ROW for row, branch in enumerate(branches)}
    figure = canvas.new_figure(_ROW * len(branches) + 6)
    axes, colours = canvas.pixel_axes(figure), canvas.class_colours(findings.book)
    for branch, y in heights.items():
        x = 6 + len(branch) * _INDENT
        text = wording.text(*branch[-1]) if branch else "all schedules"
        axes.text(x + 4, y + 4, canvas.fitted(text, _OUTCOME - x - 12))
        if branch:
            elbow = [x - _INDENT, x - _INDENT, x], [heights[branch[:-1]] + 6, y, y]
            axes.plot(*elbow, color=canvas.GREY, linewidth=0.9)
    for number, rule in enumerate(rules, 1):
        x, y = 6 + len(rule.path) * _INDENT, heights[rule.path]
        length = _BAR * rule.seconds / rules[-1].seconds
        axes.barh(y, length, height=12, left=_OUTCOME, color=colours[rule.class_name])
        outcome = f"{duration(rule.seconds)}, {rule.class_name}, rule {number}"
        axes.text(_OUTCOME + _BAR + 8, y + 4, outcome)
        axes.plot([x, canvas.WIDTH], [y + _ROW / 2] * 2, color=canvas.GRID, linewidth=0.8)
    caption = (
        "Follow the lines that hold of a schedule down to its rule. The branch with the fastest "
        "rule comes first. The rules above leave out conditions that others imply."
    )
    return Drawing("Decision tree", figure, caption)
