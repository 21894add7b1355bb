"""One line of a Tenzing table: `index | p1 | p10 | p50 | p90 | p99 | stddev | step | ...`."""

import csv
import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from dse.core.schedule import Schedule, Step
from dse.inputs.files import excerpt

_COLUMNS = ("index", "p1", "p10", "p50", "p90", "p99", "stddev")
_NUMBER = re.compile(r"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:e[-+]?\d++)?|nan|inf)", re.I | re.A)
# Tenzing writes `|`; a spreadsheet saves the table again with one of the others.
_ROW_START = re.compile(r'[\s|]*+"?\d++"? *+([|;,\t])')
_NUMBERS_FIRST = re.compile(r"[\s|]*+\d++ *+\| *+\d*+[.,]\d[-+\deE]*+ *+(?:\||$)")
_STEP_FIELD = re.compile(r'\| *+"?\{ *+"')
_TIME_THEN_STEP = re.compile(r'\d"? *+[;,\t] *+"?\{ *+"')
_STUMP = re.compile(r"\s*+\d++ *+(?:\|[-+\d.,eE |]*+)?")
_JSON_FIELD = re.compile(r'\{(?:"(?:[^"\\]|\\.)*+"|\{[^{}]*+\}|[^"{}])*+\}')
_OWN_EVENT = -1  # For the syncs that name no event. A table's own numbers are never negative.


class RowError(Exception):
    """What is wrong with a line."""


class CutOffError(RowError):
    """The line is the start of a row, as a job that was killed leaves it."""


class Row(NamedTuple):
    line: int
    schedule: Schedule
    p10: float
    p50: float


def looks_like_row(text: str) -> bool:
    """True of damaged rows too, so that they are never skipped as log lines."""
    return bool(
        (_STEP_FIELD.search(text) and text.count("|") > 2)
        or _NUMBERS_FIRST.match(text)
        or (_ROW_START.match(text) and _TIME_THEN_STEP.search(text))
    )


def is_stump(text: str) -> bool:
    """Whether this could be a row that was cut off before it looked like one."""
    return bool(_STUMP.fullmatch(text))


def parse_row(text: str, line: int) -> Row:
    fields = _fields(text)
    # The last field of a short row may be half a number.
    for column, field in zip(_COLUMNS, fields[:-1], strict=False):
        if not _NUMBER.fullmatch(field):
            raise RowError(
                f"the {column} field is {excerpt(field)}, which is not a number. "
                f"A row is {' | '.join(_COLUMNS)} | step | step ..."
            )
    if len(fields) <= len(_COLUMNS):
        raise CutOffError("the row ends before its first step.")
    p10, p50 = (float(field.replace(",", ".")) for field in fields[2:4])
    if not 0 < p10 < math.inf:
        raise RowError(f"the time (p10) is {fields[2]}, but it must be above zero and finite.")
    last = fields[-1]
    if last.startswith("{") and not _JSON_FIELD.match(last) and not _STEP_FIELD.search(last):
        raise CutOffError(f"the row ends in the middle of the step {excerpt(last)}.")
    steps = [step for field in fields[len(_COLUMNS) :] for step in _steps(field)]
    _check_steps(steps)
    return Row(line, Schedule.of(steps), p10, p50)


def _fields(text: str) -> list[str]:
    start = _ROW_START.match(text)
    delimiter = start[1] if start else "|"
    text = text.strip().strip(f"{delimiter}| \t")
    if text.startswith('"') or '"{""' in text:
        try:
            fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise RowError(f"the quoted fields cannot be read ({error}).") from None
    else:
        fields = _field_pattern(delimiter).findall(text + delimiter)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


@lru_cache
def _field_pattern(delimiter: str) -> re.Pattern[str]:
    # A step may hold the delimiter itself, and one that is not closed runs to the line's end.
    mark = re.escape(delimiter)
    return re.compile(rf" *+({_JSON_FIELD.pattern} *|\{{.*|[^{mark}]*+){mark}|$", re.S)


@lru_cache(maxsize=4096)
def _steps(field: str) -> tuple[Step, ...]:
    try:
        step = json.loads(field)
    except (ValueError, RecursionError):
        step = None
    if not isinstance(step, dict):
        raise RowError(f"the step {excerpt(field)} is not a JSON object.")
    try:
        return tuple(_translate(step))
    except RowError as error:
        raise RowError(f"the step {excerpt(field)} {error}") from None


def _translate(step: dict[str, Any]) -> Iterator[Step]:
    def number(key: str) -> int:
        value = step.get(key)
        if type(value) is not int or value < 0:
            raise RowError(f"needs a whole number from 0 as its {key!r}.")
        return value

    match step.get("kind"):
        case None | "NoOp":
            name = step.get("name")
            if not isinstance(name, str) or not name.strip() or not _is_unicode(name):
                raise RowError("needs a 'name'.")
            if "event" in step:
                raise RowError("has an 'event' but no 'kind' that says what it does.")
            yield Step.run(name, number("stream") if "stream" in step else None)
        case "CudaEventRecord":
            yield Step.record(number("event"), number("stream"))
        case "CudaEventSync":
            yield Step.host_wait(number("event"))
        case "CudaStreamWaitEvent":
            yield Step.stream_wait(number("event"), number("stream"))
        case "StreamSync":
            yield Step.record(_OWN_EVENT, number("stream"))
            yield Step.host_wait(_OWN_EVENT)
        case "StreamWait":
            yield Step.record(_OWN_EVENT, number("waitee"))
            yield Step.stream_wait(_OWN_EVENT, number("waiter"))
        case kind:
            raise RowError(f"is of the unknown kind {excerpt(str(kind))}.")


def _is_unicode(name: str) -> bool:
    # JSON can spell half of a surrogate pair, which could never be printed.
    return not any("\ud800" <= letter <= "\udfff" for letter in name)


def _check_steps(steps: list[Step]) -> None:
    ops, recorded = set(), set()
    for kind, op, _, event in steps:
        if kind == "run":
            if op in ops:
                raise RowError(f"the op {op!r} runs twice; each op needs a name of its own.")
            ops.add(op)
        elif kind == "record":
            recorded.add(event)
        elif event not in recorded:
            raise RowError(f"a step waits for event {event}, which no earlier step records.")
    if not ops:
        raise RowError("the row runs no op.")
