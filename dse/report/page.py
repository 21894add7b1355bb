"""A document as one HTML file, with no script and nothing to fetch."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from dse.findings.findings import Findings
from dse.report.blocks import Document
from dse.report.pictures import PICTURES
from dse.report.pictures.canvas import as_svg, class_colour, house_style
from dse.report.words import printable


def as_html(document: Document, findings: Findings) -> str:
    """In ASCII, so that no reader or pipe can mistake its encoding."""
    with house_style():
        page = _template().render(
            document=document,
            kind=lambda block: type(block).__name__,
            draw=lambda name: PICTURES[name](findings),
            as_svg=as_svg,
            class_colour=lambda index: class_colour(index, len(findings.book.classes)),
        )
    return page.encode("ascii", "xmlcharrefreplace").decode()


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("dse.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("report.html.j2")
