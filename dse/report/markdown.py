"""A document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator, Sequence

from dse.report import blocks
from dse.report.words import printable

_SPECIAL = re.compile(
    r"[\\`*\[\]<>|$~&#!{}@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word starts no emphasis.
    r"|:(?=\S)|(?<=www)\."  # Neither links nor emoji.
    r"|^[-+=]"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")


def as_markdown(document: blocks.Document, encoding: str = "utf-8") -> str:
    text = f"# {_escape(document.title)}\n\n{_set(document.blocks)}\n"
    return text.encode(encoding, "xmlcharrefreplace").decode(encoding)


def _set(content: Sequence[blocks.Block]) -> str:
    runs = ([line for block in run for line in _lines(block)] for run in blocks.runs(content))
    return "\n\n".join("\n".join(lines).strip() for lines in runs if lines)


def _lines(block: blocks.Block) -> Iterator[str]:
    match block:
        case str(text):
            yield _escape(text)
        case blocks.Heading(text):
            yield f"## {_escape(text)}"
        case blocks.Warn(text):
            yield f"> **Warning.** {_escape(text)}"
        case blocks.Item(text, lines, number):
            mark = f"{number}. " if number else "- "
            yield mark + _escape(text)
            yield from (f"{' ' * len(mark)}- {_escape(line)}" for line in lines)
        case blocks.EditCard(number, text, diff, notes):
            yield f"**Edit {number}.** {_escape(text)}"
            if code := "\n".join(map(printable, diff)):
                # The fence is longer than any run of backticks in a name.
                fence = "```" + max(re.findall("`+", code), key=len, default="")
                yield f"\n{fence}diff\n{code}\n{fence}"
            yield from (f"\n{_escape(note)}" for note in notes)
        case blocks.RuleCard(number, class_name, claim, support, lines):
            yield f"\n**{class_name}** {claim} (rule {number}: {support})\n"
            yield from (f"- {_escape(line)}" for line in lines)
        case blocks.Table(headings, rows):
            cells = [list(map(_escape, row)) for row in (headings, *rows)]
            cells.insert(1, ["---"] * len(headings))
            yield from (f"| {' | '.join(row)} |" for row in cells)
        case blocks.Details(title, inner):
            yield f"### {_escape(title)}\n\n{_set(inner)}"


def _escape(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", printable(text).strip()))
