"""A document as one HTML file, with no script and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dse.findings.findings import Findings
from dse.report.blocks import Document, runs
from dse.report.pictures import PICTURES
from dse.report.pictures.canvas import as_svg, class_colours, house_style
from dse.report.words import printable

_TEMPLATES = Environment(
    loader=PackageLoader("dse.report"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def as_html(document: Document, findings: Findings) -> str:
    """In ASCII, so that no reader or pipe can mistake its encoding."""
    with house_style():
        page = _TEMPLATES.get_template("report.html.j2").render(
            document=document,
            runs=runs,
            kind=lambda block: type(block).__name__,
            draw=lambda name: PICTURES[name](findings),
            as_svg=as_svg,
            colours=class_colours(findings.book),
        )
    return page.encode("ascii", "xmlcharrefreplace").decode()
