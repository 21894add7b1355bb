"""A document in no particular format. Every string in it is plain text."""

from collections.abc import Sequence
from typing import NamedTuple


class Paragraph(NamedTuple):
    text: str


class Warn(NamedTuple):
    text: str
    grave: bool = False


class Item(NamedTuple):
    text: str
    lines: Sequence[str] = ()


class Items(NamedTuple):
    items: Sequence[Item]
    numbered: bool = False


class Change(NamedTuple):
    """An edit. Each line of its diff starts with +, - or a space."""

    number: int
    text: str
    diff: Sequence[str]
    notes: Sequence[str]


class RuleCard(NamedTuple):
    number: int
    class_name: str
    class_index: int
    claim: str
    support: str
    lines: Sequence[str]
    numbered: bool  # Some sentence cites rules by number, so plain text shows it too.


class Rules(NamedTuple):
    cards: Sequence[RuleCard]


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


Block = Paragraph | Warn | Items | Change | Rules | Table | Picture | Details


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Document(NamedTuple):
    title: str
    lead: Sequence[Block]
    sections: Sequence[Section]
