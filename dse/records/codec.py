"""Format 1 of a run folder, as plain JSON. docs/reference.md describes it.

Released folders must open for ever: add fields with defaults, and never rename or remove one.
"""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from dse.core.journal import Line, OpAlone
from dse.core.record import Header, WarmStart
from dse.core.restrictions import Restriction
from dse.core.schedule import Schedule, Step
from dse.core.spans import Span
from dse.core.structure import Decision, Edge, Op, Structure
from dse.core.trial import Attempt, Proposal, Retime, Trial
from dse.core.wiring import Wiring
from dse.space import base as space

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FORMAT = 1
Json = dict[str, Any]
Entry = Trial | Retime | Attempt | Line
_T = TypeVar("_T", bound="DataclassInstance")
_Row = TypeVar("_Row", Span, OpAlone)


def step_to_json(step: Step) -> Json:
    sync = None if step.kind == "run" else step.kind
    named = {"sync": sync, "op": step.op, "stream": step.stream, "event": step.event}
    return {key: value for key, value in named.items() if value is not None}


def schedule_to_json(schedule: Schedule) -> Json:
    return {
        "steps": [step_to_json(step) for step in schedule.steps],
        "choices": dict(schedule.choices),
        "parameters": dict(schedule.parameters),
    }


def schedule_from_json(data: Mapping[str, Any]) -> Schedule:
    # The steps were numbered before they were stored, and few of them differ.
    steps = tuple(map(_step_from_json, map(tuple, map(dict.items, data["steps"]))))
    decided = Schedule.of((), *(_pairs(data.get(key, {})) for key in ("choices", "parameters")))
    return decided._replace(steps=steps)


@cache
def _step_from_json(items: tuple[tuple[str, Any], ...]) -> Step:
    step = dict(items)
    return Step(step.get("sync", "run"), step.get("op"), step.get("stream"), step.get("event"))


def entry_to_json(entry: Entry) -> Json:
    if isinstance(entry, Attempt):
        proposal, group, part = entry
        plain = {"kind": "start", "part": part, "group": group, **vars(proposal)}
    else:
        kind = {Trial: "trial", Retime: "retime"}.get(type(entry)) or cast(Line, entry).kind
        plain = {"kind": kind, **vars(entry)}
    if "schedule" in plain:
        schedule = schedule_to_json(plain.pop("schedule"))
        plain |= {"notes": dict(plain["notes"]), **schedule}
    for name in plain.keys() & {"spans", "ops"}:
        plain[name] = [each._asdict() for each in plain[name]]
    return plain


def entry_from_json(data: Json) -> Entry | None:
    """None for a kind of line that a later release added."""
    converted = {name: tuple(value) for name, value in data.items() if isinstance(value, list)}
    match data["kind"]:
        case "trial":
            trial = _build(Trial, data | converted, schedule=schedule_from_json(data))
            if trial.status == "ok" and not (trial.seconds or 0) > 0:
                raise ValueError(f"the time of an ok trial is {trial.seconds!r}")
            return trial
        case "retime":
            return _build(Retime, data | converted)
        case "start" if "steps" in data:
            proposal = _build(Proposal, data, schedule=schedule_from_json(data))
            return Attempt(proposal, data["group"], data["part"])
        case "trace":
            converted["spans"] = tuple(_row(Span, span) for span in data["spans"])
            if not all(math.isfinite(s.start) and math.isfinite(s.end) for s in converted["spans"]):
                raise ValueError("a span has no finite time")
        case "roofline":
            converted["ops"] = tuple(_row(OpAlone, op) for op in data["ops"])
    kind = next((each for each in Line.__subclasses__() if each.kind == data["kind"]), None)
    return None if kind is None else _build(kind, data | converted)


def header_to_json(header: Header) -> Json:
    structure = header.structure
    plain = {each.name: getattr(header, each.name) for each in fields(header)}
    for name in ("structure", "environment", "candidates", "wiring", "warm_start"):
        del plain[name]
    data = {
        "format": FORMAT,
        "space_version": space.VERSION,
        "name": structure.name,
        **plain,
        **header.environment,
        "observed": structure.observed,
        "ops": [{**asdict(op), "when": dict(op.when)} for op in structure.ops],
        "edges": [{**asdict(edge), "when": dict(edge.when)} for edge in structure.edges],
        "decisions": [asdict(decision) for decision in structure.decisions],
    }
    if structure.restrictions:
        data["restrictions"] = [
            {**asdict(each), "bits": base64.b64encode(zlib.compress(each.bits)).decode()}
            for each in structure.restrictions
        ]
    if header.wiring is not None:
        data["wiring"] = vars(header.wiring)
    if header.candidates is not None:
        data["candidates"] = _candidates_to_json(header.candidates)
    if warm := header.warm_start:
        data["warm_start"] = {
            "source": warm.source,
            "provenance": warm.provenance,
            "seconds": warm.seconds,
            **_candidates_to_json(warm.schedules),
        }
    return data


def header_from_json(data: Json) -> Header:
    structure = Structure(
        data["name"],
        tuple(_build(Op, dict(_pairs(op)), when=_pairs(op["when"])) for op in data["ops"]),
        tuple(_build(Edge, edge, when=_pairs(edge["when"])) for edge in data["edges"]),
        tuple(_build(Decision, dict(_pairs(each))) for each in data["decisions"]),
        data["observed"],
        tuple(map(_restriction_from_json, data.get("restrictions", ()))),
    )
    known = {each.name for each in (*fields(Header), *fields(Structure))}
    environment = {
        key: value for key, value in data.items() if key not in {*known, "format", "space_version"}
    }
    candidates = _candidates_from_json(data["candidates"]) if "candidates" in data else None
    if "wiring" in data:
        data = data | {"wiring": _build(Wiring, data["wiring"])}
    if data.get("backend") in ("cuda", "cpu"):
        data = {"executor": "python", **data}  # The only one, before a run recorded it.
    if warm := data.get("warm_start"):
        old = {"schedules": _candidates_from_json(warm), "seconds": tuple(warm["seconds"])}
        data = {**data, "warm_start": _build(WarmStart, warm | old)}
    return _build(Header, data, structure=structure, environment=environment, candidates=candidates)


def _pairs(data: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, _frozen(value)) for name, value in data.items())


def _frozen(value: Any) -> Any:
    # JSON has no tuples.
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _build(kind: type[_T], data: Json, **converted: Any) -> _T:
    # Fields that a later release added are passed over.
    known = {each.name: data[each.name] for each in fields(kind) if each.name in data}
    return kind(**(known | converted))


def _row(kind: type[_Row], data: Json) -> _Row:
    return kind(**{name: data[name] for name in kind._fields if name in data})


def _restriction_from_json(data: Json) -> Restriction:
    bits = zlib.decompress(base64.b64decode(data["bits"]))
    return Restriction(tuple(data["names"]), tuple(data["shape"]), bits, data["source"])


def _candidates_to_json(schedules: Sequence[Schedule]) -> Json:
    # Thousands of schedules share a few dozen steps, so each step is spelt out once.
    numbers: dict[Step, int] = {}
    rows: list[Any] = []
    for schedule in schedules:
        steps = " ".join(str(numbers.setdefault(step, len(numbers))) for step in schedule.steps)
        decided = [dict(schedule.choices), dict(schedule.parameters)]
        rows.append([steps, decided] if any(decided) else steps)
    return {"steps": [step_to_json(step) for step in numbers], "schedules": rows}


def _candidates_from_json(data: Json) -> tuple[Schedule, ...]:
    schedules = []
    for row in data["schedules"]:
        numbers, (choices, parameters) = (row, ({}, {})) if isinstance(row, str) else row
        steps = [data["steps"][int(number)] for number in numbers.split()]
        schedules.append(
            schedule_from_json({"steps": steps, "choices": choices, "parameters": parameters})
        )
    return tuple(schedules)
