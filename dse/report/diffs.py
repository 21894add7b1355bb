"""A diff as lines of text: whole, or cut down to its changes, with like lines folded."""

from collections.abc import Sequence
from typing import NamedTuple

from dse.core.structure import Structure
from dse.edits.diff import Diff, Line
from dse.features.keys import groups_of

GAP = "  ..."
_WIDEST_COLUMN = 40  # Of the calls, so that one long name does not push every remark off a line.
_LEAST_GAP = 3  # Fewer unchanged lines are shown, since a gap takes a line too.
_LONGEST_PATTERN = 12
_LEAST_FOLDED = 3


def whole(diff: Diff) -> list[str]:
    return _typeset(diff.lines)


def changes(diff: Diff) -> list[str]:
    """With enough unchanged lines to place each change."""
    return _typeset(_trimmed(diff.lines))


def folded(diff: Diff, structure: Structure) -> list[str]:
    """The changes, with each run of lines that repeats over a group given for its first ops."""
    lines = _trimmed(diff.lines)
    texts = _typeset(lines)
    places = {name: n for ops in groups_of(structure).values() for n, name in enumerate(ops)}
    likenesses = [_likeness(line, places) for line in lines]
    shown: list[str] = []
    start = 0
    while start < len(lines):
        runs = (_run(likenesses, start, size) for size in range(1, _LONGEST_PATTERN + 1))
        run = max(runs, key=lambda each: each.hidden)
        if run.hidden < _LEAST_FOLDED:
            run = _Run(1, 0)
        end = start + run.pattern + run.hidden
        shown += texts[start : start + run.pattern]
        if run.hidden:
            shown.append(_ellipsis(lines[start:end], likenesses[start:end], run.pattern))
        start = end
    return shown


def side_by_side(diff: Diff) -> list[list[str]]:
    """A row for each line: the step before, the step after, and the source of the op."""
    rows = []
    for mark, call in diff.lines:
        text = f"{call.text} {call.remark}".strip()
        source = call.op.source if call.issues_op else ""
        rows.append(["" if mark == "+" else text, "" if mark == "-" else text, source])
    return rows


def _typeset(lines: Sequence[Line | None]) -> list[str]:
    remarked = [len(line.call.text) for line in lines if line and line.call.remark]
    width = max((length for length in remarked if length <= _WIDEST_COLUMN), default=0)
    return [
        f"{line.mark} {line.call.text:<{width}}  {line.call.remark}".rstrip() if line else GAP
        for line in lines
    ]


def _trimmed(lines: Sequence[Line]) -> list[Line | None]:
    """None stands for unchanged lines. What follows it starts at an op, which is easy to find."""
    kept = [line.mark != " " for line in lines]
    for place in [n for n, changed in enumerate(kept) if changed]:
        if place + 1 < len(lines):
            kept[place + 1] = True
        for earlier in reversed(range(place)):
            kept[earlier] = True
            if lines[earlier].call.issues_op or lines[earlier].mark != " ":
                break
    shown: list[Line | None] = []
    left_out: list[Line | None] = []
    for line, keep in zip(lines, kept, strict=True):
        if keep:
            shown += [None] if len(left_out) >= _LEAST_GAP else left_out
            shown.append(line)
            left_out = []
        else:
            left_out.append(line)
    return shown + ([None] if len(left_out) >= _LEAST_GAP else left_out)


class _Likeness(NamedTuple):
    pattern: object  # Equal for lines that differ only in which op of a group they are for.
    ending: str = ""  # What tells that op's name from its group's.
    place: int = 0  # Of that op in its group.


class _Run(NamedTuple):
    pattern: int  # Lines, as is `hidden`.
    hidden: int


def _likeness(line: Line | None, places: dict[str, int]) -> _Likeness:
    if line is None:
        return _Likeness(None)
    mark, (_, text, remark, op, _) = line
    ending = op.name.removeprefix(op.group or "")
    if ending in ("", op.name) or ending not in text:
        return _Likeness((mark, text, remark))
    return _Likeness((mark, text.split(ending), remark, op.group), ending, places[op.name])


def _run(lines: Sequence[_Likeness], start: int, pattern: int) -> _Run:
    """How many lines repeat the `pattern` lines from `start`, each time for the next ops."""
    first = lines[start : start + pattern]
    stride = len({line.ending for line in first} - {""})
    end = start + pattern
    while stride and end < len(lines):
        line, earlier = lines[end], lines[end - pattern]
        if line.pattern != earlier.pattern:
            break
        if line.ending and line.place != earlier.place + stride:
            break
        end += 1
    return _Run(pattern, max((end - start) // pattern - 1, 0) * pattern)


def _ellipsis(lines: Sequence[Line | None], likenesses: Sequence[_Likeness], pattern: int) -> str:
    endings = [each.ending.lstrip("_") for each in likenesses[pattern:] if each.ending]
    marks = {line.mark if line else " " for line in lines}
    mark = marks.pop() if len(marks) == 1 else " "
    which = "that line" if pattern == 1 else f"those {pattern} lines"
    times = len(lines) // pattern - 1
    return f"{mark} ... {which} {times} more times, for {endings[0]} to {endings[-1]}"
