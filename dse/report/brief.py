"""The report on one screen."""

from collections.abc import Iterator
from textwrap import shorten

from dse.findings.findings import Findings
from dse.report import advice
from dse.report.answer import overview, result, warnings
from dse.report.blocks import Block, Document, Paragraph, Rules, Section, Warn
from dse.report.sections import rule_card, title
from dse.report.text import as_text
from dse.report.words import count, trials

MOST_LINES = 60
_SHORT_WARNING = 150
# Ever less room: for whole warnings, for warnings at all, and for rules.
_ROOMS = ((99, 99, 2), (1, 99, 2), (1, 5, 1), (0, 4, 1), (0, 3, 0), (0, 1, 0))


def brief_text(findings: Findings, encoding: str) -> str:
    texts = (as_text(_document(findings, *room), encoding) for room in _ROOMS)
    for text in texts:
        if text.count("\n") <= MOST_LINES:
            break
    *lines, last = text.splitlines(keepends=True)
    return "".join([*lines[: MOST_LINES - 1], last])


def _document(findings: Findings, whole: int, shown: int, rules: int) -> Document:
    every = list(warnings(findings))
    if failed := findings.with_status("failed", "timeout"):
        every.append(Warn(f"{count(len(failed), 'schedule')} failed or hung ({trials(failed)})."))
    cut = [w._replace(text=shorten(w.text, _SHORT_WARNING, placeholder=" ...")) for w in every]
    lead = [*every[:whole], *cut[whole:]][:shown]
    lead += [Warn(f"--full has {count(len(every) - shown, 'more warning')}.")] * (
        len(every) > shown
    )
    sections = [
        Section("What to change", list(advice.edits(findings))),
        Section("The result", list(result(findings))),
        Section("Recipe", list(advice.recipe(findings))),
        Section("Rules", list(_rules(findings, rules))),
    ]
    return Document(title(findings), [overview(findings), *lead], sections)


def _rules(findings: Findings, most: int) -> Iterator[Block]:
    book, rest = findings.book, "dse report --full has everything."
    if not book.rules:
        yield Paragraph(f"No rules. {book.reason} {rest}")
        return
    numbers = [1, len(book.rules)][:most]
    yield Rules([rule_card(findings, number) for number in numbers])
    which = ("There are", "That is the fastest of", "Those are the fastest and slowest of")[most]
    scored = ""
    if accuracy := book.accuracy:
        scored = (
            f", which state {accuracy.value:.0%} of {accuracy.count:,} unseen times to within "
            f"{accuracy.tolerance:.0%} (a single rule: {accuracy.single_rule:.0%})"
        )
    yield Paragraph(f"{which} {len(book.rules)} rules{scored}. {rest}")
