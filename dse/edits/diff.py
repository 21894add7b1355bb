"""Edits as diffs of the step's listing. Typed in as they stand, they give the timed schedules."""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal, NamedTuple

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.edits.listing import CLOSING, Call, Listing, listings
from dse.edits.needs import needs, relies_on_closing


class Line(NamedTuple):
    mark: Literal["+", "-", " "]
    call: Call


class Diff(NamedTuple):
    lines: tuple[Line, ...]  # The whole step.
    needs: tuple[str, ...]  # What the lines cannot show, in sentences.
    where: str  # The source of an op whose line changes.


def diffs(
    structure: Structure, schedules: Sequence[Schedule], moved: Sequence[Collection[str]]
) -> list[Diff]:
    """From each schedule to the next. Where lines trade places, those of `moved` go and come."""
    chain = listings(structure, schedules, moved)
    notes = list(needs(structure, chain))
    # dse ends every step by waiting for the device. A loop that can do without that wait may well
    # lack it, so there it comes as a new line once the edits rely on it.
    first = chain[0]
    if first.closing and not relies_on_closing(first) and any(map(relies_on_closing, chain)):
        chain[0] = first._replace(calls=tuple(c for c in first.calls if c.remark != CLOSING))
        notes[0] += ("Both times end with the device idle: a loop that ran ahead gains less.",)
    found = []
    for (before, after), movers, needed in zip(pairwise(chain), moved, notes, strict=True):
        lines = tuple(_aligned(before, after, movers))
        found.append(Diff(lines, needed, _where(lines)))
    return found


def _aligned(before: Listing, after: Listing, moved: Collection[str]) -> Iterator[Line]:
    """The ops that stay are paired first, so that look-alike syncs cannot shift them."""

    def staying(calls: Sequence[Call]) -> list[int]:
        return [n for n, call in enumerate(calls) if call.issues_op and call.op.name not in moved]

    old, new = before.calls, after.calls
    old_places, new_places = staying(old), staying(new)
    pairs = _pairs([old[n] for n in old_places], [new[n] for n in new_places])
    anchors = [(old_places[left], new_places[right]) for left, right in pairs]
    matched = list(anchors)
    for (left, right), (left_end, right_end) in pairwise(
        [(-1, -1), *anchors, (len(old), len(new))]
    ):
        between = _pairs(old[left + 1 : left_end], new[right + 1 : right_end])
        matched += [(left + 1 + i, right + 1 + j) for i, j in between]
    ends = [(-1, -1), *sorted(matched), (len(old), len(new))]
    for (left, right), (left_end, right_end) in pairwise(ends):
        yield from (Line("-", call) for call in old[left + 1 : left_end])
        yield from (Line("+", call) for call in new[right + 1 : right_end])
        if right_end < len(new):
            yield Line(" ", new[right_end])


def _pairs(old: Sequence[Call], new: Sequence[Call]) -> list[tuple[int, int]]:
    """The places of the calls that are common to both, in order."""
    left, right = ([(call.text, call.remark) for call in calls] for calls in (old, new))
    blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
    return [(i + n, j + n) for i, j, size in blocks for n in range(size)]


def _where(lines: Sequence[Line]) -> str:
    changed = [line.call for line in lines if line.mark != " "]
    own_lines = [call for call in changed if call.issues_op or call.kind == "synchronize"]
    return next((call.op.source for call in (*own_lines, *changed)), "")
