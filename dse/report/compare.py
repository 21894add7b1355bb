"""The report of `dse compare`."""

from collections.abc import Iterator, Sequence
from typing import Any

from dse.core.record import Record
from dse.errors import match_name
from dse.findings.comparison import Claim, Comparison, Crossing, Outcome, compare
from dse.findings.effects import NEGLIGIBLE
from dse.report.blocks import Block, Document, Item, Table, first_few, section
from dse.report.data import strict_json
from dse.report.markdown import as_markdown
from dse.report.text import as_text, output_encoding
from dse.report.words import count, duration, listing, percent

FORMATS = ("text", "markdown", "json")
_MOST_CLAIMS = 5  # Under each heading of the text.
_HEADINGS = {
    "holds": "Rules that hold everywhere",
    "flips": "Rules that flip",
    "fades": "Rules with no clear effect in some run",
    "untested": "Rules that some run has too few schedules to test",
}


def render_comparison(records: Sequence[tuple[str, Record]], format: str = "text") -> str:
    """Compare named runs of one program, in characters that standard output can take."""
    format = match_name("format", format, FORMATS)
    comparison = compare(records)
    if format == "json":
        return strict_json(_data(comparison))
    setter = as_text if format == "text" else as_markdown
    return setter(_document(comparison), output_encoding())


def _document(comparison: Comparison) -> Document:
    blocks = list(_lead(comparison))
    blocks += section("What each best schedule loses elsewhere", _losses(comparison))
    for verdict, title in _HEADINGS.items():
        if claims := [_claim(claim) for claim in comparison.claims if claim.verdict == verdict]:
            blocks += section(title, first_few(claims, _MOST_CLAIMS))
        elif verdict in ("holds", "flips"):
            blocks += section(title, ["None."])
    return Document(f"Comparison of {len(comparison.sides)} runs", blocks)


def _lead(comparison: Comparison) -> Iterator[Block]:
    for index, side in enumerate(comparison.sides):
        timed = f"{count(len(side.times), 'schedule')} {side.record.header.provenance}"
        lines = [f"{timed}; the best (trial {side.best.trial}) takes {duration(side.best.seconds)}"]
        if not side.book.rules:
            lines.append(f"No rules. {side.book.reason}")
        if pairs := [f"{theirs} is {ours}" for theirs, ours in side.renamed.items()]:
            lines.append(f"Its ops are matched by their place in the graph: {listing(pairs, 12)}.")
        yield Item(f"{_letter(index)} is {side.name}", lines)
    if comparison.unshared:
        yield (
            f"The runs are matched on the ops that they share. Left out, with any condition on "
            f"them: {listing(comparison.unshared, 4)}."
        )
    yield (
        f"Beside each rule is the median time of the schedules that follow it, against the others "
        f"in that run; for a DECISION, against the others that meet what is given. "
        f"A ? marks a change under {NEGLIGIBLE:.0%} or within noise."
    )


def _losses(comparison: Comparison) -> Iterator[Block]:
    sides, crossings = comparison.sides, comparison.crossings
    worst = max(crossings, key=lambda crossing: crossing.loss or 0)
    if worst.loss and worst.loss > 0:
        yield (
            f"At worst, the best schedule of {sides[worst.origin].name} is {percent(worst.loss)} "
            f"off the best of {sides[worst.target].name} ({_source(comparison, worst)})."
        )
    rows = []
    for crossing in crossings:
        loss, seconds = crossing.loss, crossing.seconds
        figures = [f"{loss:+.1%}", duration(seconds)] if seconds and loss is not None else ["", ""]
        places = [_letter(crossing.origin), _letter(crossing.target)]
        rows.append([*places, *figures, _source(comparison, crossing)])
    yield Table(["Best of", "Run in", "Over its best", "Time", "Source"], rows)
    if any(crossing.source == "matched" for crossing in crossings):
        yield "Matched: the fastest trial with that order and streams of the shared ops."
    if modelled := sorted({each.target for each in crossings if each.source == "predicted"}):
        yield "Predicted: that run did not time the schedule, so its timeline model is used."
        yield from (Item(f"{_letter(n)}: {sides[n].model.platform.description}") for n in modelled)


def _source(comparison: Comparison, crossing: Crossing) -> str:
    if crossing.source in ("predicted", "unavailable"):
        return crossing.reason or "predicted"
    word = comparison.sides[crossing.target].record.header.how_timed
    link = "matched to " if crossing.source == "matched" else ""
    return f"{word}, {link}trial {crossing.trial}"


def _claim(claim: Claim) -> Item:
    outcomes = (f"{_letter(run)} {_change(outcome)}" for run, outcome in enumerate(claim.outcomes))
    given = [f"given: {'; '.join(claim.given)}"] if claim.given else []
    heading = f"{claim.label} in {_letter(claim.origin)}: {', '.join(outcomes)}"
    return Item(heading, [*claim.lines, *given])


def _change(outcome: Outcome) -> str:
    if outcome.change is None:
        return "untested"
    return f"{outcome.change:+.1%}{'' if outcome.direction else '?'}"


def _letter(index: int) -> str:
    return chr(ord("A") + index % 26) + (str(index // 26 + 1) if index >= 26 else "")


def _data(comparison: Comparison) -> dict[str, Any]:
    sides = comparison.sides
    return {
        "runs": [
            {
                "name": side.name,
                "backend": side.record.header.backend,
                "provenance": side.record.header.provenance,
                "schedules_measured": len(side.record.trials),
                "best": {"trial": side.best.trial, "seconds": side.best.seconds},
                "renamed_ops": side.renamed,
            }
            for side in sides
        ],
        "unshared_ops": comparison.unshared,
        "losses": [
            {
                "best_of": sides[crossing.origin].name,
                "run_in": sides[crossing.target].name,
                "loss": crossing.loss,
                "seconds": crossing.seconds,
                "source": crossing.source,
                "trial": crossing.trial,
                "reason": crossing.reason or None,
            }
            for crossing in comparison.crossings
        ],
        "rules": [
            {
                "verdict": claim.verdict,
                "class": claim.label,
                "from": sides[claim.origin].name,
                "conditions": claim.lines,
                "given": claim.given,
                "outcomes": claim.outcomes,
            }
            for claim in comparison.claims
        ],
    }
