"""Whether two records are of one program, and one's schedule in the other's terms."""

from collections.abc import Iterator
from dataclasses import replace

import networkx as nx

from dse.core.record import Header, Record
from dse.core.schedule import Schedule, streams_by_op
from dse.core.structure import Edge, Structure
from dse.model.timeline.matching import pairing, renamed
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace


def shared_ops(structure: Structure) -> set[str]:
    """The program's own ops, without the copies that staging adds."""
    return {op.name for op in structure.ops if not op.staging}


def by_shape(record: Record, model: Structure) -> tuple[Record, dict[str, str]]:
    """A table in the model's terms, and the names that this changes, if their graphs are alike."""
    theirs = record.header.structure
    if not theirs.observed or model.decisions or shared_ops(theirs) == shared_ops(model):
        return record, {}
    direct = replace(
        model,
        ops=tuple(op for op in model.ops if not op.staging),
        edges=tuple(Edge(*pair, "") for pair in sorted(_orderings(model))),
    )
    # Allowing for false orderings would let a table pass for many a program.
    names = pairing(theirs, direct, exact=True)
    if names is None:
        return record, {}
    changed = {name: names[name] for name in theirs.op_names if names.get(name, name) != name}
    return renamed(record, direct, names), changed


def differences(a: str, first: Header, b: str, second: Header) -> Iterator[str]:
    """Why the runs named `a` and `b` are of different programs. Sizes and machines may differ."""
    ours, theirs = first.structure, second.structure
    observed = ours.observed or theirs.observed
    # A table is named after its file.
    if not observed and ours.name != theirs.name:
        yield f"{a} is a run of {ours.name}, and {b} of {theirs.name}"
        return
    unmatched = [
        *_only(a, b, "op", shared_ops(ours), shared_ops(theirs)),
        *_only(a, b, "decision", *({d.name for d in s.decisions} for s in (ours, theirs))),
    ]
    if unmatched:
        yield from unmatched
        return
    for name in sorted(shared_ops(ours)):
        here, there = (_kinds(structure, name, observed) for structure in (ours, theirs))
        if here != there:
            yield f"{name} is a {here} op in {a}, and a {there} op in {b}"
    # Staging frees a buffer sooner, and a partial table shows false orderings. In both cases one
    # run may lack an edge of the other, and only opposite edges tell programs apart.
    exact = not observed and first.staging == second.staging
    mine, other = _orderings(ours), _orderings(theirs)
    for before, after in sorted(mine ^ other):
        has, lacks = (a, b) if (before, after) in mine else (b, a)
        if exact or (after, before) in mine | other:
            yield f"{before} must come before {after} in {has}, but not in {lacks}"


def outline(schedule: Schedule, ops: set[str]) -> Schedule:
    """The decisions, launch order and streams of some ops, whatever the rest and the syncs."""
    steps = (step for step in schedule.steps if step.op in ops)
    return Schedule.of(steps, schedule.choices, schedule.parameters)


def restaged(schedule: Schedule, header: Header) -> Schedule:
    """The same decisions, order and streams in a run with other staging."""
    structure = header.structure
    graph = structure.graph(schedule.choices)
    copies = set(graph) - shared_ops(structure)
    streams = streams_by_op(schedule)
    for copy in sorted(copies):
        beside = (streams[op] for op in nx.all_neighbors(graph, copy) if op in streams)
        streams[copy] = next(beside, 0)
    # First in the order, so that each copy is launched as soon as it can be.
    order = [*sorted(copies), *schedule.order]
    space = GeneratedSpace(structure, max(header.streams, schedule.stream_count))
    return arrange(space, schedule.decisions, order, streams)


def _only(a: str, b: str, noun: str, ours: set[str], theirs: set[str]) -> Iterator[str]:
    for name, extra in ((a, sorted(ours - theirs)), (b, sorted(theirs - ours))):
        if extra:
            more = f" and {len(extra) - 4} more" if len(extra) > 4 else ""
            nouns = f"{noun}s" if len(extra) > 1 else noun
            yield f"only {name} has the {nouns} {', '.join(extra[:4])}{more}"


def _kinds(structure: Structure, name: str, coarse: bool) -> str:
    ops = [op for op in structure.ops if op.name == name]
    kinds = {("stream" if op.on_stream else "host") if coarse else op.kind for op in ops}
    return " or ".join(sorted(kinds))


def _orderings(structure: Structure) -> set[tuple[str, str]]:
    closure = nx.transitive_closure_dag(structure.graph(structure.complete()))
    return set(closure.subgraph(shared_ops(structure)).edges)
