"""Edits as diffs of the step's listing. Typed in as they stand, they give the timed schedules."""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal, NamedTuple

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.edits.listing import CLOSING, Call, listings
from dse.edits.needs import closing, needs, relies_on_closing


class Line(NamedTuple):
    mark: Literal["+", "-", " "]
    call: Call


class Diff(NamedTuple):
    lines: list[Line]  # The whole step.
    needs: list[str]  # What the lines cannot show, in sentences.

    @property
    def where(self) -> str:
        """The source of an op whose line changes."""
        changed = [line.call for line in self.lines if line.mark != " "]
        own_lines = [call for call in changed if call.issues_op or call.kind == "synchronize"]
        return next((call.op.source for call in (*own_lines, *changed)), "")


def diffs(
    structure: Structure, schedules: Sequence[Schedule], moved: Sequence[Collection[str]]
) -> list[Diff]:
    """From each schedule to the next. Where lines trade places, those of `moved` go and come."""
    chain = list(listings(structure, schedules, moved))
    steps, notes = [each.calls for each in chain], list(needs(chain))
    # dse ends every step by waiting for the device. A loop that can do without that wait may well
    # lack it, so there it comes as a new line once the edits rely on it.
    if closing(chain[0]) and not relies_on_closing(chain[0]) and any(map(relies_on_closing, chain)):
        steps[0] = [call for call in steps[0] if call.remark != CLOSING]
        notes[0].append("Both times include a final sync: a loop that had none gains less.")
    edits = zip(pairwise(steps), moved, notes, strict=True)
    return [Diff(list(_aligned(old, new, ops)), needed) for (old, new), ops, needed in edits]


def _aligned(old: Sequence[Call], new: Sequence[Call], moved: Collection[str]) -> Iterator[Line]:
    """The ops that stay are paired first, so that look-alike syncs cannot shift them."""

    def staying(calls: Sequence[Call]) -> list[int]:
        return [n for n, call in enumerate(calls) if call.issues_op and call.op.name not in moved]

    def common(left: Sequence[int], right: Sequence[int]) -> list[tuple[int, int]]:
        """Of these places in the old and the new step, those whose lines match, in order."""
        were = [(old[n].text, old[n].remark) for n in left]
        are = [(new[n].text, new[n].remark) for n in right]
        blocks = SequenceMatcher(None, were, are, autojunk=False).get_matching_blocks()
        return [(left[i + n], right[j + n]) for i, j, size in blocks for n in range(size)]

    pairs = [(-1, -1), *common(staying(old), staying(new)), (len(old), len(new))]
    for (left, right), (left_end, right_end) in pairwise(pairs.copy()):
        pairs += common(range(left + 1, left_end), range(right + 1, right_end))
    for (left, right), (left_end, right_end) in pairwise(sorted(pairs)):
        yield from (Line("-", call) for call in old[left + 1 : left_end])
        yield from (Line("+", call) for call in new[right + 1 : right_end])
        if right_end < len(new):
            yield Line(" ", new[right_end])
