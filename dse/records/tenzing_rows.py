"""One line of a Tenzing table: `index | p1 | p10 | p50 | p90 | p99 | stddev | step | ...`."""

import csv
import json
import math
import re
from functools import lru_cache
from typing import Any

from dse.core.schedule import Schedule, Step
from dse.core.trial import Trial
from dse.errors import InputError
from dse.inputs.files import excerpt

_COLUMNS = ("index", "p1", "p10", "p50", "p90", "p99", "stddev")
_NUMBER = re.compile(r"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:e[-+]?\d++)?|nan|inf)", re.I | re.A)
# Tenzing writes `|`; a spreadsheet saves the table again with one of the others.
_ROW_START = re.compile(r'[\s|]*+"?\d++"? *+([|;,\t])')
# Three signs of a row: an index and a time; a step after a bar; a step after a spreadsheet's time.
_NUMBERS_FIRST = re.compile(r"[\s|]*+\d++ *+\| *+\d*+[.,]\d[-+\deE]*+ *+(?:\||$)")
_STEP_FIELD = re.compile(r'\| *+"?\{ *+"')
_TIME_THEN_STEP = re.compile(r'\d"? *+[;,\t] *+"?\{ *+"')
_STUMP = re.compile(r"\s*+\d++ *+(?:\|[-+\d.,eE |]*+)?")
_JSON_FIELD = re.compile(r'\{(?:"(?:[^"\\]|\\.)*+"|\{[^{}]*+\}|[^"{}])*+\}')
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # JSON can spell one, which could never be printed.
_OWN_EVENT = -1  # For the syncs that name no event. A table's own numbers are never negative.
_P10_IN_DEVIATIONS = 1.2816  # How far a normal distribution's p10 lies below its median.


class CutOffError(InputError):
    """The line is the start of a row, as a job that was killed leaves it."""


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


def parse_row(text: str) -> Trial:
    fields = _fields(text)
    # The last field of a short row may be half a number.
    for column, field in zip(_COLUMNS, fields[:-1], strict=False):
        if not _NUMBER.fullmatch(field):
            raise InputError(
                f"the {column} field is {excerpt(field)}, which is not a number. "
                f"A row is {' | '.join(_COLUMNS)} | step | step ..."
            )
    if len(fields) <= len(_COLUMNS):
        raise CutOffError("the row ends before its first step.")
    p10, p50 = (float(field.replace(",", ".")) for field in fields[2:4])
    if not 0 < p10 < math.inf:
        raise InputError(f"the time (p10) is {fields[2]}, but it must be above zero and finite.")
    last = fields[-1]
    if last.startswith("{") and not _JSON_FIELD.match(last) and not _STEP_FIELD.search(last):
        raise CutOffError(f"the row ends in the middle of the step {excerpt(last)}.")
    steps = [step for field in fields[len(_COLUMNS) :] for step in _steps(field)]
    _check_steps(steps)
    # A table does not say how many samples a row had, so the error is the spread of a single one.
    error = (p50 - p10) / _P10_IN_DEVIATIONS if p10 < p50 < math.inf else None
    return Trial(Schedule.of(steps), seconds=p10, error=error)


def _fields(text: str) -> list[str]:
    start = _ROW_START.match(text)
    delimiter = start[1] if start else "|"
    text = text.strip().strip(f"{delimiter}| \t")
    if text.startswith('"') or '"{""' in text:
        try:
            fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"the quoted fields cannot be read ({error}).") from None
    else:
        # A step may hold the delimiter itself, and one that is not closed runs to the line's end.
        mark = re.escape(delimiter)
        pattern = rf" *+({_JSON_FIELD.pattern} *|\{{.*|[^{mark}]*+){mark}|$"
        fields = re.findall(pattern, text + delimiter, re.S)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


@lru_cache(maxsize=4096)
def _steps(field: str) -> list[Step]:
    def refusal(cause: str) -> InputError:
        return InputError(f"the step {excerpt(field)} {cause}")

    def number(key: str) -> int:
        value = step.get(key)
        if type(value) is not int or value < 0:
            raise refusal(f"needs a whole number from 0 as its {key!r}.")
        return value

    try:
        step: Any = json.loads(field)
    except (ValueError, RecursionError):
        step = None
    if not isinstance(step, dict):
        raise refusal("is not a JSON object.")
    match step.get("kind"):
        case None | "NoOp":
            name = step.get("name")
            if not isinstance(name, str) or not name.strip() or _SURROGATE.search(name):
                raise refusal("needs a 'name'.")
            if "event" in step:
                raise refusal("has an 'event' but no 'kind' that says what it does.")
            return [Step.run(name, number("stream") if "stream" in step else None)]
        case "CudaEventRecord":
            return [Step.record(number("event"), number("stream"))]
        case "CudaEventSync":
            return [Step.host_wait(number("event"))]
        case "CudaStreamWaitEvent":
            return [Step.stream_wait(number("event"), number("stream"))]
        case "StreamSync":
            return [Step.record(_OWN_EVENT, number("stream")), Step.host_wait(_OWN_EVENT)]
        case "StreamWait":
            record = Step.record(_OWN_EVENT, number("waitee"))
            return [record, Step.stream_wait(_OWN_EVENT, number("waiter"))]
        case kind:
            raise refusal(f"is of the unknown kind {excerpt(str(kind))}.")


def _check_steps(steps: list[Step]) -> None:
    ops, recorded = set(), set()
    for kind, op, _, event in steps:
        if kind == "run":
            if op in ops:
                raise InputError(f"the op {op!r} runs twice; each op needs a name of its own.")
            ops.add(op)
        elif kind == "record":
            recorded.add(event)
        elif event not in recorded:
            raise InputError(f"a step waits for event {event}, which no earlier step records.")
    if not ops:
        raise InputError("the row runs no op.")
