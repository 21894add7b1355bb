"""The report on one screen."""

from textwrap import shorten
from typing import NamedTuple

from dse.findings.findings import Findings
from dse.report import advice
from dse.report.answer import opening, result, warnings
from dse.report.blocks import Block, Document, Warn, section
from dse.report.headroom import untried_cut
from dse.report.rules import few_rules
from dse.report.text import as_text
from dse.report.words import count, trials

MOST_LINES = 80
_SHORT_WARNING = 150


class _Room(NamedTuple):
    whole_warnings: int
    warnings: int
    rules: int
    sections: int = 4


_ROOMS = (_Room(99, 99, 2), _Room(1, 99, 2), _Room(1, 5, 1), _Room(0, 4, 1), _Room(0, 3, 0))
# The first edit's diff comes before the rules, the recipe and even the result.
_TIGHT_ROOMS = (_Room(0, 3, 0, sections=2), _Room(0, 2, 0, sections=1))


def brief_text(findings: Findings, encoding: str) -> str:
    """As many edits as can be keep their diffs. A diff is whole or absent, since it gets typed."""
    for diffs in reversed(range(len(findings.diffs) + 1)):
        for room in _ROOMS + _TIGHT_ROOMS if diffs == 1 else _ROOMS:
            text = as_text(_document(findings, room, diffs), encoding)
            if text.count("\n") <= MOST_LINES:
                return text
    *lines, last = text.splitlines(keepends=True)
    return "".join([*lines[: MOST_LINES - 1], last])


def _document(findings: Findings, room: _Room, diffs: int) -> Document:
    every = list(warnings(findings))
    if failed := findings.with_status("failed", "timeout"):
        every.append(Warn(f"{count(len(failed), 'schedule')} failed or hung ({trials(failed)})."))
    cut = [w._replace(text=shorten(w.text, _SHORT_WARNING, placeholder=" ...")) for w in every]
    blocks: list[Block] = [*every[: room.whole_warnings], *cut[room.whole_warnings : room.warnings]]
    if len(every) > room.warnings:
        blocks.append(Warn(f"--full has {count(len(every) - room.warnings, 'more warning')}."))
    sections = [
        ("What to change", [*advice.edits(findings, diffs), *untried_cut(findings)]),
        ("The result", list(result(findings))),
        ("Recipe", list(advice.recipe(findings))),
        ("Rules", list(few_rules(findings, room.rules))),
    ]
    for title, content in sections[: room.sections]:
        blocks += section(title, content)
    if left_out := [title.lower() for title, content in sections[room.sections :] if content]:
        blocks.append(f"dse report --full has the rest: {', '.join(left_out)}.")
    return opening(findings, blocks)
