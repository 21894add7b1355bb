"""The rules, in full and for the one screen."""

from collections.abc import Iterator

from dse.findings.findings import Findings
from dse.report.advice import own_schedule
from dse.report.blocks import Block, Picture, RuleCard
from dse.report.words import count, duration

_FEW = 4  # Timed schedules under a rule.


def all_rules(findings: Findings) -> Iterator[Block]:
    book, word = findings.book, findings.record.header.how_timed
    if not book.rules:
        yield f"No rules. {book.reason}"
        return
    ranges = [
        f"{each.name} {duration(each.low)} to {duration(each.high)} ({each.count:,})"
        for each in book.classes
    ]
    method = "" if book.method == "default" else f", by the {book.method} method"
    yield f"Classes of {word} schedules{method}: {'; '.join(ranges)}. {_who_meets_what(findings)}"
    yield from (_card(findings, number) for number in range(1, len(book.rules) + 1))
    if accuracy := book.accuracy:
        caution = "" if accuracy.value > accuracy.single_rule else ", which is no worse"
        yield (
            f"Accuracy: {accuracy.value:.0%} of unseen schedules are within "
            f"{accuracy.tolerance:.0%} of the time that their rule states (90% interval "
            f"{accuracy.low:.0%} to {accuracy.high:.0%}). A single rule for all scores "
            f"{accuracy.single_rule:.0%}{caution}. "
            f"Method: {accuracy.method} ({count(accuracy.count, 'schedule')})."
        )
    yield Picture("tree")


def few_rules(findings: Findings, most: int) -> Iterator[Block]:
    """The rules of the schedules that the edits join, and else the fastest and the slowest."""
    book, rest = findings.book, "dse report --full has more."
    if not book.rules:
        yield f"No rules. {book.reason} {rest}"
        return
    # With room for one, the rule to aim for says more than the one that the user's code meets.
    wanted = dict.fromkeys([*reversed(findings.rules_met.values()), 1, len(book.rules)])
    yield from (_card(findings, number) for number in sorted(list(wanted)[:most]))
    total = f"There are {len(book.rules)} rules, fastest first"
    if accuracy := book.accuracy:
        total += (
            f". They predict {accuracy.value:.0%} of {accuracy.count:,} unseen times to within "
            f"{accuracy.tolerance:.0%} (one fixed guess: {accuracy.single_rule:.0%})"
        )
    yield f"{_who_meets_what(findings)} {total}. {rest}".lstrip()


def _who_meets_what(findings: Findings) -> str:
    if not findings.rules_met:
        return ""
    (trial, own), *edited = findings.rules_met.items()
    text = f"{own_schedule(findings, trial)} meets rule {own}"
    for _, number in edited:
        text += ", with the edits too" if number == own else f", and rule {number} after the edits"
    return f"{text}."


def _card(findings: Findings, number: int) -> RuleCard:
    rule, word = findings.book.rules[number - 1], findings.record.header.how_timed
    support = f"{rule.support:,} {word}, {rule.in_class:,} in class"
    if rule.predicted_support:
        support += f"; {rule.predicted_support:,} predicted"
    if not rule.support:
        support = f"rests on predictions alone, for {count(rule.predicted_support, 'schedule')}"
    elif rule.support < _FEW:
        support = f"weak evidence: only {support}"
    claim = f"about {duration(rule.seconds)}, {rule.effect}"
    return RuleCard(number, rule.class_name, claim, support, rule.lines)
