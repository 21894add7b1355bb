"""The commands that read runs and tables. None needs a GPU or MPI."""

import csv
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dse.cli.output import show
from dse.errors import InputError

if TYPE_CHECKING:
    from dse.records.table import Source

_Source = Annotated[Path, Argument(metavar="SOURCE", help="A run folder, table or kernel tuning.")]
_Run = Annotated[Path, Argument(metavar="RUN", help="A run folder, table or kernel tuning.")]
_Out = Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to stdout.")]
_Method = Annotated[str, Option(metavar="NAME", help="default, or the paper's: published.")]
_SUFFIXES = {".md": "markdown", ".json": "json", ".html": "html", ".htm": "html"}


def report(
    source: _Source,
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="text, markdown, json or html. [default: by --out, or text]"),
    ] = None,
    method: _Method = "default",
    out: _Out = None,
    full: Annotated[bool, Option("--full", help="All of the text, and not one screen.")] = False,
) -> None:
    """Report on a run, finished or not, or on a recorded table."""
    from dse.findings.stored import stored_report

    format = format or _SUFFIXES.get(out.suffix.lower() if out else "", "text")
    record = _read(source).record
    as_stored = format == "text" and not full and sys.stdout.encoding.lower() == "utf-8"
    if as_stored and (stored := stored_report(record, source, method)):
        show("".join(f"{line}\n" for line in stored["summary"]), out)
        return
    from dse.report import render

    show(render(record, format, method, full), out)


def predict(
    run: _Run,
    source: _Source,
    method: _Method = "default",
    recipe: Annotated[bool, Option("--recipe", help="Say which rows follow the recipe.")] = False,
) -> None:
    """Apply RUN's printed rules to each row of SOURCE, as CSV."""
    from dse.findings.predict import following, predictions
    from dse.findings.stored import stored_report

    learned = _read(run)
    record, other = learned.record, learned if source == run else _read(source)
    if (report := stored_report(record, run, method)) is None:
        from dse.findings.findings import analyse
        from dse.report.data import rules_and_recipe

        report = rules_and_recipe(analyse(record, method, validate=False), recipe)
    given = report, record.header.structure, other.record.header.structure, other.rows
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if recipe:
        writer.writerows([("row", "follows"), *enumerate(following(*given))])
        return
    rows = predictions(*given)
    print(f"dse: the rules state times {record.header.provenance}", file=sys.stderr)
    writer.writerow(["row", "rule", "class", "seconds"])
    writer.writerows((number, *row) for number, row in enumerate(rows))


def compare(
    sources: Annotated[list[Path], Argument(metavar="SOURCE SOURCE...", help="Runs or tables.")],
    format: Annotated[str, Option(metavar="NAME", help="text, markdown or json.")] = "text",
    out: _Out = None,
) -> None:
    """Show which rules hold across sizes or machines, and which flip."""
    from dse.report.compare import render_comparison

    if len(sources) < 2:
        raise InputError("compare needs two or more runs or tables.")
    names = [path.name for path in sources]
    if len(set(names)) < len(names) or not all(names):
        names = [str(path) for path in sources]
    records = [(name, _read(path).record) for name, path in zip(names, sources, strict=True)]
    show(render_comparison(records, format), out)


def export(
    run: _Run,
    format: Annotated[str, Option(metavar="NAME", help="python, cuda or trace.")],
    trial: Annotated[
        str,
        Option(metavar="WHICH", help="A number, best, baseline, written, edited, or edit1, ..."),
    ] = "best",
    out: _Out = None,
) -> None:
    """Write a schedule as code, or its timeline for Perfetto."""
    from dse.export import export as export_schedule

    which: int | str = trial
    with suppress(ValueError):
        which = int(trial)
    show(export_schedule(_read(run).record, format, which), out)


def _read(path: Path) -> "Source":
    from dse.records.source import read_source

    source = read_source(path)
    for warning in source.warnings:
        print(f"dse: warning: {warning}", file=sys.stderr)
    return source
