"""Reports. `sections.py` turns the findings into a document, which each format then sets."""

from pathlib import Path

from dse.core.record import Record
from dse.errors import match_name
from dse.files import write_atomically
from dse.findings.findings import analyse
from dse.report.brief import brief_text
from dse.report.data import as_json
from dse.report.markdown import as_markdown
from dse.report.sections import document
from dse.report.text import as_text, output_encoding

__all__ = ["FORMATS", "render", "write_reports"]

FORMATS = ("text", "markdown", "json", "html")


def render(
    record: Record, format: str = "text", method: str = "default", full: bool = False
) -> str:
    """The report, in characters that standard output can take. Only text has a short form."""
    format = match_name("format", format, FORMATS)
    findings = analyse(record, method)
    if format == "json":
        return as_json(findings)
    if format == "text" and not full:
        return brief_text(findings, output_encoding())
    if format == "html":
        from dse.report.page import as_html  # The pictures' libraries are slow to load.

        return as_html(document(findings), findings)
    return (as_text if format == "text" else as_markdown)(document(findings), output_encoding())


def write_reports(record: Record, folder: Path) -> str:
    """Write report.json, report.txt and report.html. Returns the one-screen text."""
    from dse.report.page import as_html

    findings = analyse(record)
    write_atomically(folder / "report.json", as_json(findings))
    content = document(findings)
    write_atomically(folder / "report.txt", as_text(content))
    write_atomically(folder / "report.html", as_html(content, findings))
    return brief_text(findings, output_encoding())
