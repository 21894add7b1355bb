"""Pair the ops of a recording with those of a program that calls them by other names."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice

import networkx as nx

from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.errors import InputError
from dse.model.timeline.messages import markers

_MOST_LOOSE_OPS = 12  # Allowing for false orderings takes exponential time.


def in_terms_of(structure: Structure, record: Record) -> Record:
    """The record, with its ops renamed where that is needed to time the program."""
    theirs = record.header.structure
    if set(structure.op_names) <= set(theirs.op_names):
        return record
    names = pairing(theirs, structure)
    if names is None:
        missing = [name for name in structure.op_names if name not in theirs.op_names]
        raise InputError(
            f"No platform for {structure.name} can be fitted to {theirs.name}, which has no op "
            f"named {missing[0]!r} and does not have the same graph under other names. Give a run "
            f"of {structure.name} with the same settings, or a platform file."
        )
    return renamed(record, structure, names)


def renamed(record: Record, structure: Structure, names: Mapping[str, str]) -> Record:
    """The record as one of `structure`. Ops that `names` lacks are dropped."""
    choices, parameters = structure.split(structure.complete())

    def translated(schedule: Schedule) -> Schedule:
        kept = (step for step in schedule.steps if step.op is None or step.op in names)
        return Schedule.of((s._replace(op=s.op and names[s.op]) for s in kept), choices, parameters)

    trials = [replace(trial, schedule=translated(trial.schedule)) for trial in record.trials]
    candidates = record.header.candidates and tuple(map(translated, record.header.candidates))
    header = replace(record.header, structure=structure, candidates=candidates)
    return replace(record, header=header, trials=trials)


def pairing(theirs: Structure, ours: Structure, exact: bool = False) -> dict[str, str] | None:
    """Our name for each of their ops. Unless `exact`, a table may show orderings that we lack."""
    recorded, wanted = _graph(theirs), _graph(ours)
    if theirs.observed and len(recorded) > len(wanted):
        recorded.remove_nodes_from(markers(theirs.graph()))
    if theirs.decisions or len(recorded) != len(wanted):
        return None
    if len(wanted) <= _MOST_LOOSE_OPS and theirs.observed and not exact:
        matcher = nx.isomorphism.DiGraphMatcher(recorded, wanted, node_match=dict.__eq__)
        pairings = matcher.subgraph_monomorphisms_iter()
    else:
        pairings = nx.vf2pp_all_isomorphisms(recorded, wanted, node_label="on_stream")

    # Where the graph is symmetric, only the names can tell.
    def likeness(names: dict[str, str]) -> float:
        return sum(SequenceMatcher(None, a.lower(), b.lower()).ratio() for a, b in names.items())

    return max(islice(pairings, 50), key=likeness, default=None)


def _graph(structure: Structure) -> nx.DiGraph:
    made = structure.complete()
    graph = nx.DiGraph()
    graph.add_nodes_from(
        (op.name, {"on_stream": op.on_stream}) for op in structure.active_ops(made)
    )
    graph.add_edges_from(nx.transitive_closure_dag(structure.graph(made)).edges)
    return graph
