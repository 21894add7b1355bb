"""A space in words, for `dse space`."""

import math
from collections.abc import Iterator, Sequence

from dse.core.restrictions import Restriction, valid_share
from dse.core.schedule import Assignment
from dse.core.structure import Decision
from dse.space.base import Space
from dse.space.size import counted

_VALUES_SHOWN = 8


def describe(space: Space) -> str:
    return "\n".join(_lines(space))


def _lines(space: Space) -> Iterator[str]:
    structure = space.structure
    width = max(map(len, structure.op_names))
    yield f"Ops of {structure.name} ({len(structure.op_names)})"
    for op in structure.ops:
        pin = "" if op.pin is None else f"  pinned to stream {op.pin}"
        yield f"  {op.name:<{width}}  {op.kind:<6}  {op.source}{pin}{_condition(op.when)}"
    yield f"\nEdges ({len(structure.edges)})"
    for edge in structure.edges:
        yield f"  {edge.before} -> {edge.after}: {edge.reason}{_condition(edge.when)}"
    if excluding := {op.name: op.excludes for op in structure.ops if op.excludes}:
        yield "\nIn any order, but never at the same time"
        yield from (f"  {name}: {', '.join(others)}" for name, others in excluding.items())
    if structure.decisions:
        yield f"\nChoices and parameters ({len(structure.decisions)})"
        yield from map(_decision, structure.decisions)
    if structure.restrictions:
        yield from _restrictions(structure.restrictions)
    streams = "one stream" if space.streams == 1 else f"up to {space.streams} streams"
    yield f"\nSchedules on {streams}: {counted(space)}"


def _restrictions(restrictions: Sequence[Restriction]) -> Iterator[str]:
    yield f"\nRestrictions ({len(restrictions)})"
    for each in restrictions:
        counts = f"{each.table.sum():,} of {math.prod(each.shape):,}"
        yield f"  {each.source}: {counts} combinations of {', '.join(each.names)} are valid"
    if len(restrictions) > 1 and (share := valid_share(frozenset(restrictions))):
        axes = {axis for each in restrictions for axis in zip(each.names, each.shape, strict=True)}
        total = math.prod(count for _, count in axes)
        yield f"  together: {int(share * total):,} of {total:,}"


def _condition(when: Assignment) -> str:
    return f"  [{', '.join(f'{name} = {value}' for name, value in when)}]" if when else ""


def _decision(decision: Decision) -> str:
    values = decision.values
    shown = ", ".join(map(str, values))
    if decision.ordered and len(values) > _VALUES_SHOWN:
        shown = f"{len(values)} values from {values[0]} to {values[-1]}"
    return f"  {decision.name}: {shown} (as written: {decision.default})"
