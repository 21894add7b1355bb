"""A document as plain text, fit for a batch log."""

import re
import sys
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells

from dse.report import blocks
from dse.report.words import printable

WIDTH = 80
# A time stays on one line with its unit, and with the time that it falls to.
_GAP = re.compile(r"(?<!s ->) +(?![µumn]?s\b|-> \d)")


def as_text(document: blocks.Document, encoding: str = "utf-8") -> str:
    """Only characters that `encoding` has, in at most `WIDTH` columns."""
    writer = _Writer(encoding)
    lines, gap = list(writer.wrap(document.title)), [""]
    for run in blocks.runs(document.blocks):
        if own := [line for block in run for line in writer.lines(block)]:
            lines += gap + own
            gap = [] if isinstance(run[0], blocks.Heading) else [""]
    return "\n".join(lines) + "\n"


def output_encoding() -> str:
    return getattr(sys.stdout, "encoding", None) or "utf-8"


class _Writer:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding

    def lines(self, block: blocks.Block) -> Iterator[str]:
        match block:
            case str(text):
                yield from self.wrap(text)
            case blocks.Heading(text):
                yield from (text, "-" * len(text))
            case blocks.Warn(text, grave):
                yield from self.wrap(text, "!!! ", "!!! ") if grave else self.wrap(text, "! ")
            case blocks.Item(text, lines, number):
                mark = f"  {number}. " if number else "  - "
                yield from self.wrap(text, mark)
                for line in lines:
                    yield from self.wrap(line, " " * (len(mark) + 2))
            case blocks.EditCard(number, text, diff, notes):
                yield from self.wrap(text, f"  {number}. ")
                for line in diff:
                    yield from self._code(line, " " * 7)
                for note in notes:
                    yield from self.wrap(note, " " * 5)
            case blocks.RuleCard(number, class_name, claim, support, lines):
                yield f"Rule {number}:"
                head, support = self._plain(f"{class_name}   {claim}"), f"({support})"
                whole = f"{head}   {support}"
                yield from [whole] if len(whole) <= WIDTH else [head, support.rjust(WIDTH)]
                for line in lines:
                    yield from self.wrap(line, "  ", "      ")
            case blocks.Table(headings, rows):  # Only its last column may be long.
                cells = [list(map(self._plain, row)) for row in (headings, *rows)]
                widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
                for *first, last in cells:
                    yield from self.wrap(last, "  " + "".join(map(str.ljust, first, widths)))
            case blocks.Details(title, mention=True):
                yield from self.wrap(f"({title}: see --format markdown.)")

    def wrap(self, text: str, first: str = "", rest: str = "") -> Iterator[str]:
        """`first` starts the first line, and `rest` the others, which else line up with it."""
        rest = rest or " " * len(first)
        room = WIDTH - len(rest)
        line, indent = "", first
        for word in _GAP.split(self._plain(text)):
            for piece in chop_cells(word, room) if cell_len(word) > room else [word]:
                if line and len(indent) + cell_len(f"{line} {piece}") > WIDTH:
                    yield indent + line
                    line, indent = "", rest
                line = f"{line} {piece}" if line else piece
        yield (indent + line).rstrip()

    def _code(self, line: str, indent: str) -> Iterator[str]:
        """With its own spacing if it fits. If not, it runs on, further in than any line starts."""
        line = self._plain(line)
        if len(indent) + cell_len(line) <= WIDTH:
            yield indent + line
        else:
            yield from self.wrap(line[2:], indent + line[:2], f"{indent}      ")

    def _plain(self, text: str) -> str:
        text = text.replace(" → ", " -> ")
        if not "µ".encode(self._encoding, "ignore"):
            text = re.sub(r"(?<=\d )µs\b", "us", text)
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)
