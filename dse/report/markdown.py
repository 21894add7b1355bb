"""A document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator, Sequence

from dse.report.blocks import Block, Change, Details, Document, Items, Paragraph, Rules, Table, Warn
from dse.report.words import printable

_SPECIAL = re.compile(
    r"[\\`*\[\]<>|$~&#!{}@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word starts no emphasis.
    r"|:(?=\S)|(?<=www)\."  # Neither links nor emoji.
    r"|^[-+=]"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")


def as_markdown(document: Document, encoding: str = "utf-8") -> str:
    parts = [f"# {_escape(document.title)}", *_blocks(document.lead)]
    for section in document.sections:
        if blocks := list(_blocks(section.blocks)):
            parts += [f"## {_escape(section.title)}", *blocks]
    return ("\n\n".join(parts) + "\n").encode(encoding, "xmlcharrefreplace").decode(encoding)


def _blocks(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Paragraph(text):
                yield _escape(text)
            case Warn(text, _):
                yield f"> **Warning.** {_escape(text)}"
            case Items(items, numbered):
                lines = []
                for number, item in enumerate(items, 1):
                    mark = f"{number}. " if numbered else "- "
                    lines.append(mark + _escape(item.text))
                    lines += [f"{' ' * len(mark)}- {_escape(line)}" for line in item.lines]
                yield "\n".join(lines)
            case Change(number, text, diff, notes):
                yield f"**Edit {number}.** {_escape(text)}"
                if diff:
                    yield _fenced("\n".join(map(printable, diff)))
                yield from map(_escape, notes)
            case Rules(cards):
                for card in cards:
                    yield f"**{card.class_name}** {card.claim} (rule {card.number}: {card.support})"
                    yield "\n".join(f"- {_escape(line)}" for line in card.lines)
            case Table(headings, rows):
                cells = [list(map(_escape, row)) for row in (headings, *rows)]
                cells.insert(1, ["---"] * len(headings))
                yield "\n".join(f"| {' | '.join(row)} |" for row in cells)
            case Details(title, inner, _):
                yield f"### {_escape(title)}"
                yield from _blocks(inner)


def _fenced(diff: str) -> str:
    """The fence is longer than any run of backticks in a name."""
    fence = "```" + max(re.findall("`+", diff), key=len, default="")
    return f"{fence}diff\n{diff}\n{fence}"


def _escape(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", printable(text).strip()))
