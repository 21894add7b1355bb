"""A document in no particular format. Every string in it is plain text, and alone a paragraph."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple


class Heading(NamedTuple):
    text: str


class Warn(NamedTuple):
    text: str
    grave: bool = False


class Item(NamedTuple):
    """Items in a row make a list."""

    text: str
    lines: Sequence[str] = ()
    number: int | None = None


class EditCard(NamedTuple):
    number: int
    text: str
    diff: Sequence[str] = ()  # Each line starts with +, - or a space.
    notes: Sequence[str] = ()


class RuleCard(NamedTuple):
    number: int
    class_name: str
    claim: str
    support: str
    lines: Sequence[str]


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


class Picture(NamedTuple):
    """A place for one of the page's pictures. Other formats pass over it."""

    name: str


class Details(NamedTuple):
    """Material for look-up, which the text report leaves out to stay short."""

    title: str
    blocks: Sequence["Block"]
    mention: bool = False  # The text says that it is left out.


Block = str | Heading | Warn | Item | EditCard | RuleCard | Table | Picture | Details


class Document(NamedTuple):
    title: str
    blocks: Sequence[Block]


def section(title: str, blocks: Iterable[Block]) -> list[Block]:
    """An empty one has no heading either."""
    content = list(blocks)
    return [Heading(title), *content] if content else []


def first_few(items: Sequence[Item], most: int) -> Iterator[Block]:
    yield from items[:most]
    if more := items[most:]:
        yield Details(f"{len(more):,} more", more, mention=True)


def runs(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Items that follow each other are set as one, as are rules. Any other block stands alone."""
    for kind, alike in groupby(blocks, type):
        run = list(alike)
        yield from [run] if kind in (Item, RuleCard) else [[block] for block in run]
