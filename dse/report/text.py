"""A document as plain text, fit for a batch log."""

import re
import sys
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from dse.report.blocks import Block, Change, Details, Document, Items, Paragraph, Rules, Table, Warn
from dse.report.words import printable

WIDTH = 80
# A time stays on one line with its unit, and with the time that it falls to.
_GAP = re.compile(r"(?<!s ->) +(?![µumn]?s\b|-> \d)")


def as_text(document: Document, encoding: str = "utf-8") -> str:
    """Only characters that `encoding` has, in at most `WIDTH` columns."""
    writer = _Writer(encoding)
    parts = [list(writer.wrap(document.title)), *map(writer.lines, document.lead)]
    for section in document.sections:
        blocks = [lines for lines in map(writer.lines, section.blocks) if lines]
        if blocks:
            parts += [[section.title, "-" * len(section.title), *blocks[0]], *blocks[1:]]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def output_encoding() -> str:
    return getattr(sys.stdout, "encoding", None) or "utf-8"


class _Writer:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding

    def lines(self, block: Block) -> list[str]:
        lines: list[str] = []
        match block:
            case Paragraph(text):
                lines += self.wrap(text)
            case Warn(text, grave):
                lines += self.wrap(text, "!!! " if grave else "! ", "!!! " if grave else "  ")
            case Items(items, numbered):
                for number, item in enumerate(items, 1):
                    mark = f"  {number}. " if numbered else "  - "
                    indent = " " * len(mark)
                    lines += self.wrap(item.text, mark, indent)
                    for line in item.lines:
                        lines += self.wrap(line, f"{indent}  ", f"{indent}  ")
            case Change(number, text, diff, notes):
                mark = f"  {number}. "
                indent = " " * len(mark)
                lines += self.wrap(text, mark, indent)
                for line in diff:
                    lines += self._code(line, f"{indent}  ")
                for note in notes:
                    lines += self.wrap(note, indent, indent)
            case Rules(cards):
                for card in cards:
                    if card.numbered:
                        lines.append(f"Rule {card.number}:")
                    head = self._plain(f"{card.class_name}   {card.claim}   ({card.support})")
                    first, _, support = head.rpartition("   ")
                    fits = len(head) <= WIDTH
                    lines += [head] if fits else [first, support.rjust(WIDTH)]
                    for line in card.lines:
                        lines += self.wrap(line, "  ", "      ")
            case Table(headings, rows):
                lines += self._table([list(map(self._plain, row)) for row in (headings, *rows)])
            case Details(title, _, True):
                lines += self.wrap(f"({title}: see --format markdown.)")
        return lines

    def wrap(self, text: str, first: str = "", rest: str = "") -> Iterator[str]:
        room = WIDTH - max(len(first), len(rest))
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

    def _table(self, rows: Sequence[Sequence[str]]) -> Iterator[str]:
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        if sum(widths) + 2 * len(widths) <= WIDTH:
            for row in rows:
                cells = zip(row, widths, strict=True)
                yield "".join(f"  {c}{' ' * (w - cell_len(c))}" for c, w in cells).rstrip()
            return
        for row in rows[1:]:
            yield from self.wrap(f"{rows[0][0]} {row[0]}", "  ", "      ")
            for heading, cell in zip(rows[0][1:], row[1:], strict=True):
                yield from self.wrap(f"{heading}: {cell}", "    ", "      ")

    def _plain(self, text: str) -> str:
        text = text.replace(" → ", " -> ")
        if not "µ".encode(self._encoding, "ignore"):
            text = re.sub(r"(?<=\d )µs\b", "us", text)
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)
