"""Format 1 of a run folder, as plain JSON. docs/reference.md describes it.

An object's keys are the fields of its class, so the classes of `dse.core` are the schema. Released
folders must open for ever: add fields with defaults, and never rename or remove one.
"""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from inspect import Parameter, signature
from typing import Any, get_args

from dse.core.journal import Line, OpAlone, Traced
from dse.core.record import Header, WarmStart
from dse.core.restrictions import Restriction
from dse.core.schedule import Assignment, Schedule, Step
from dse.core.spans import Span
from dse.core.structure import Decision, Edge, Op, Structure
from dse.core.trial import Attempt, Proposal, Retime, Trial
from dse.core.wiring import Wiring
from dse.space import base as space

FORMAT = 1
Json = dict[str, Any]
Entry = Trial | Retime | Attempt | Line

_KINDS: dict[str, type] = {"trial": Trial, "retime": Retime, "start": Attempt}
_KINDS |= {line.kind: line for line in Line.__subclasses__()}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_LISTED = {Op, Edge, Decision, Restriction, Span, OpAlone}  # Stored as lists of objects.
_SPREAD = (Structure, Proposal)  # Their keys stand among those of the object that holds them.
# Every release wrote these, and their defaults would describe another program.
_NEVER_LEFT_OUT = {"when", "decisions", "observed"}


def entry_to_json(entry: Entry) -> Json:
    return {"kind": _KIND_NAMES[type(entry)], **_to_json(entry)}


def entry_from_json(data: Json) -> Entry | None:
    """None for a kind of line that a later release added."""
    if data["kind"] not in _KINDS or (data["kind"] == "start" and "steps" not in data):
        return None
    entry: Entry = _from_json(_KINDS[data["kind"]], data)
    if isinstance(entry, Trial) and entry.status == "ok" and not (entry.seconds or 0) > 0:
        raise ValueError(f"the time of an ok trial is {entry.seconds!r}")
    if isinstance(entry, Traced) and not all(math.isfinite(s.end - s.start) for s in entry.spans):
        raise ValueError("a span has no finite time")
    return entry


def header_to_json(header: Header) -> Json:
    data = {
        "format": FORMAT,
        "space_version": space.VERSION,
        **header.environment,
        **_to_json(header),
    }
    for name in ("environment", "wiring", "candidates", "warm_start"):
        del data[name]
    if header.wiring is not None:
        data["wiring"] = vars(header.wiring)
    if header.candidates is not None:
        data["candidates"] = _table_to_json(header.candidates)
    if warm := header.warm_start:
        data["warm_start"] = vars(warm) | _table_to_json(warm.schedules)
    return data


def header_from_json(data: Json) -> Header:
    if data["backend"] in ("cuda", "cpu"):
        data = {"executor": "python", **data}  # The only one, before a run recorded it.
    known = {"format", "space_version", *_fields(Header), *_fields(Structure)}
    header: Header = _from_json(Header, data)
    warm = data.get("warm_start")
    return replace(
        header,
        environment={key: value for key, value in data.items() if key not in known},
        wiring=_from_json(Wiring, data["wiring"]) if "wiring" in data else None,
        candidates=_table_from_json(data["candidates"]) if "candidates" in data else None,
        warm_start=warm and _from_json(WarmStart, warm | {"schedules": _table_from_json(warm)}),
    )


def schedule_to_json(schedule: Schedule) -> Json:
    return {
        "steps": [_step_to_json(step) for step in schedule.steps],
        "choices": dict(schedule.choices),
        "parameters": dict(schedule.parameters),
    }


def schedule_from_json(data: Mapping[str, Any]) -> Schedule:
    choices, parameters = (_pairs(data.get(key, {})) for key in ("choices", "parameters"))
    # The steps were numbered before they were stored.
    steps = tuple(_step_from_json(tuple(step.items())) for step in data["steps"])
    return Schedule.of((), choices, parameters)._replace(steps=steps)


@cache
def _fields(kind: type) -> Mapping[str, Parameter]:
    """Of a dataclass or named tuple."""
    return signature(kind).parameters


def _to_json(item: Any) -> Json:
    kind: type = type(item)
    data: Json = {}
    spread: Json = {}  # These are long, so they go last.
    for name, field in _fields(kind).items():
        value, annotation = getattr(item, name), field.annotation
        if annotation is Schedule:
            spread |= schedule_to_json(value)
        elif annotation in _SPREAD:
            spread |= _to_json(value)
        elif _LISTED.intersection(get_args(annotation)):
            data[name] = [_to_json(each) for each in value]
        elif annotation is bytes:
            data[name] = base64.b64encode(zlib.compress(value)).decode()
        else:
            data[name] = dict(value) if annotation == Assignment else value
    return data | spread


def _from_json(kind: type, data: Json) -> Any:
    """Keys that a later release added are passed over."""
    values: Json = {}
    for name, field in _fields(kind).items():
        annotation = field.annotation
        if annotation is Schedule:
            values[name] = schedule_from_json(data)
        elif annotation in _SPREAD:
            values[name] = _from_json(annotation, data)
        elif name not in data:
            if field.default is field.empty or name in _NEVER_LEFT_OUT:
                raise KeyError(name)
        elif _LISTED.intersection(get_args(annotation)):
            values[name] = tuple(_from_json(get_args(annotation)[0], each) for each in data[name])
        elif annotation is bytes:
            values[name] = zlib.decompress(base64.b64decode(data[name]))
        else:
            values[name] = _pairs(data[name]) if annotation == Assignment else _frozen(data[name])
    return kind(**values)


def _pairs(data: Mapping[str, Any]) -> Assignment:
    return tuple((name, _frozen(value)) for name, value in data.items())


def _frozen(value: Any) -> Any:
    # JSON has no tuples.
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _step_to_json(step: Step) -> Json:
    sync = None if step.kind == "run" else step.kind
    named = {"sync": sync, "op": step.op, "stream": step.stream, "event": step.event}
    return {key: value for key, value in named.items() if value is not None}


@cache  # Thousands of schedules share a few dozen steps.
def _step_from_json(items: tuple[tuple[str, Any], ...]) -> Step:
    step = dict(items)
    return Step(step.get("sync", "run"), step.get("op"), step.get("stream"), step.get("event"))


def _table_to_json(schedules: Sequence[Schedule]) -> Json:
    """Each step is spelt out once, and a schedule lists the numbers of its own."""
    numbers: dict[Step, int] = {}
    rows: list[Any] = []
    for schedule in schedules:
        steps = " ".join(str(numbers.setdefault(step, len(numbers))) for step in schedule.steps)
        decided = [dict(schedule.choices), dict(schedule.parameters)]
        rows.append([steps, decided] if any(decided) else steps)
    return {"steps": [_step_to_json(step) for step in numbers], "schedules": rows}


def _table_from_json(data: Json) -> tuple[Schedule, ...]:
    schedules = []
    for row in data["schedules"]:
        numbers, (choices, parameters) = (row, ({}, {})) if isinstance(row, str) else row
        steps = [data["steps"][int(number)] for number in numbers.split()]
        whole: Json = {"steps": steps, "choices": choices, "parameters": parameters}
        schedules.append(schedule_from_json(whole))
    return tuple(schedules)
