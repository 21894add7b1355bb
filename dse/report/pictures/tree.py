"""The decision tree as an outline, since its questions are too long for boxes."""

from collections.abc import Iterator
from typing import NamedTuple

from dse.findings.findings import Findings
from dse.report.pictures.svg import FULL, Figure, Svg, class_style
from dse.report.words import count, duration
from dse.rulebook.types import RuleNode

_ROW, _INDENT, _OUTCOME, _BAR = 21, 22, 700, 110


class _Row(NamedTuple):
    text: str
    node: RuleNode
    depth: int


def decision_tree(findings: Findings) -> Figure | None:
    book = findings.book
    if book.tree is None:
        return None
    rows = list(_outline("all schedules", book.tree, 0))
    svg = Svg(FULL, _ROW * len(rows) + 6, "Decision tree")
    names = [each.name for each in book.classes]
    slowest = book.rules[-1].seconds
    latest: dict[int, float] = {}  # By depth, the height of the last row.
    for number, (text, node, depth) in enumerate(rows):
        x, y = 6 + depth * _INDENT, 12 + number * _ROW
        latest[depth] = y
        if depth:
            svg.line([(x - _INDENT, latest[depth - 1] + 4), (x - _INDENT, y), (x - 4, y)], "edge")
        style = "plain"
        if node.rule is not None:
            rule = book.rules[node.rule]
            style = class_style(names.index(rule.class_name), len(names))
            width = _BAR * rule.seconds / slowest
            svg.line([(x, y + _ROW / 2), (FULL, y + _ROW / 2)], "grid")
            svg.add("rect", f"solid {style}", x=_OUTCOME, y=y - 6, width=width, height=12)
            svg.text(_OUTCOME + _BAR + 58, y + 4, duration(rule.seconds), "end")
            svg.text(_OUTCOME + _BAR + 68, y + 4, f"{rule.class_name}, rule {node.rule + 1}")
        svg.add("circle", f"solid {style}", count(node.support, "schedule"), cx=x, cy=y, r=4)
        svg.text(x + 9, y + 4, text, room=_OUTCOME - x - 12)
    caption = (
        "Follow the lines that hold of a schedule down to its rule. The faster branch comes "
        "first. The rules above leave out conditions that others imply."
    )
    return Figure("Decision tree", [svg.markup()], [], caption)


def _outline(text: str, node: RuleNode, depth: int) -> Iterator[_Row]:
    yield _Row(text, node, depth)
    if node.question and node.denial and node.yes and node.no:
        branches = ((node.question.text, node.yes), (node.denial.text, node.no))
        for words, child in sorted(branches, key=lambda branch: branch[1].seconds):
            yield from _outline(words, child, depth + 1)
