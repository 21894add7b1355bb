"""A diff as lines of text: whole, or cut down to its changes, with like lines folded."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from dse.core.structure import Structure
from dse.edits.diff import Diff, Line
from dse.features.keys import groups_of
from dse.report.blocks import Table

_WIDEST_COLUMN = 40  # Of the calls, so that one long name does not push every remark off a line.
_LEAST_LEFT_OUT = 3  # Fewer lines are shown, since the dots in their place take a line too.
_LONGEST_PATTERN = 12


def whole(diff: Diff) -> list[str]:
    return _typeset(diff.lines)


def changes(diff: Diff) -> list[str]:
    """With enough unchanged lines to place each change."""
    return _typeset(_trimmed(diff.lines))


def folded(diff: Diff, structure: Structure) -> list[str]:
    """The changes, with each run of lines that repeats over a group given for its first ops."""
    places = {name: n for ops in groups_of(structure).values() for n, name in enumerate(ops)}
    texts, lines = changes(diff), [_likeness(line, places) for line in _trimmed(diff.lines)]
    shown: list[str] = []
    while lines:
        size = max(range(1, _LONGEST_PATTERN + 1), key=lambda size: _repeated(lines, size))
        end = size + _repeated(lines, size)
        if end - size < _LEAST_LEFT_OUT:
            size = end = 1
        shown += texts[:size]
        if endings := [line.ending.lstrip("_") for line in lines[size:end] if line.ending]:
            marks = {text[0] for text in texts[:size]}
            mark = marks.pop() if len(marks) == 1 else " "
            which = "that line" if size == 1 else f"those {size} lines"
            times = f"{end // size - 1} more times"
            shown.append(f"{mark} ... {which} {times}, for {endings[0]} to {endings[-1]}")
        texts, lines = texts[end:], lines[end:]
    return shown


def side_by_side(diff: Diff) -> Table:
    rows = []
    for mark, call in diff.lines:
        text = f"{call.text} {call.remark}".strip()
        source = call.op.source if call.issues_op else ""
        rows.append(["" if mark == "+" else text, "" if mark == "-" else text, source])
    return Table(["Before", "After", "Where"], rows)


def _typeset(lines: Sequence[Line | None]) -> list[str]:
    remarked = [len(line.call.text) for line in lines if line and line.call.remark]
    width = max((length for length in remarked if length <= _WIDEST_COLUMN), default=0)
    return [
        f"{line.mark} {line.call.text:<{width}}  {line.call.remark}".rstrip() if line else "  ..."
        for line in lines
    ]


def _trimmed(lines: Sequence[Line]) -> list[Line | None]:
    """None stands for unchanged lines. What follows it starts at an op, which is easy to find."""
    kept: set[int] = set()
    anchor = 0
    for place, (mark, call) in enumerate(lines):
        if mark != " ":
            kept.update(range(anchor, place + 2))
        if mark != " " or call.issues_op:
            anchor = place
    shown: list[Line | None] = []
    for keep, places in groupby(range(len(lines)), lambda place: place in kept):
        run = [lines[place] for place in places]
        shown += run if keep or len(run) < _LEAST_LEFT_OUT else [None]
    return shown


class _Likeness(NamedTuple):
    pattern: object  # Equal for lines that differ only in which op of a group they are for.
    ending: str = ""  # What tells that op's name from its group's.
    place: int = 0  # Of that op in its group.


def _likeness(line: Line | None, places: dict[str, int]) -> _Likeness:
    if line is None:
        return _Likeness(None)
    mark, (_, text, remark, op, _) = line
    ending = op.name.removeprefix(op.group or "")
    if ending in ("", op.name) or ending not in text:
        return _Likeness((mark, text, remark))
    return _Likeness((mark, text.split(ending), remark, op.group), ending, places[op.name])


def _repeated(lines: Sequence[_Likeness], size: int) -> int:
    """How many lines go on to repeat the first `size`, each time for the next ops."""
    stride = len({line.ending for line in lines[:size]} - {""})
    alike = 0
    for earlier, line in zip(lines, lines[size:], strict=False):
        is_next = not line.ending or line.place == earlier.place + stride
        if not (stride and is_next and line.pattern == earlier.pattern):
            break
        alike += 1
    return alike - alike % size
