"""Drop the conditions that others imply on every schedule of a space, and not just in a sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product, starmap

import networkx as nx
import numpy as np

from dse.core.schedule import Assignment, Schedule
from dse.core.structure import Structure
from dse.features.evaluation import evaluate
from dse.features.keys import (
    PARTS,
    RANKS,
    Answer,
    Key,
    Moment,
    can_tie,
    groups_of,
    moments_of,
    syncs_in,
)
from dse.features.presence import Presence

_STAGES = ("run", "record", "host_wait")


def simplify(
    conjunctions: Sequence[Sequence[Answer]],
    structure: Structure,
    space: Sequence[Schedule] | None = None,
) -> list[list[Answer]]:
    """Each conjunction with fewer conditions, selecting the same schedules.

    Give `space` only if it lists every schedule; then nothing implied is left. Without it, only
    orders that follow from the DAG and other orders are dropped, and looser bounds on a count.
    """
    keys = list(dict.fromkeys(key for conjunction in conjunctions for key, _ in conjunction))
    columns = dict(zip(keys, evaluate(keys, structure, space or ()).T, strict=True))
    presence = Presence(structure)
    facts = _program_orders(structure, presence) if space is None else ()
    known = nx.DiGraph(pair for pair in facts if all(map(presence.certain, pair)))

    def implied(answer: Answer, others: list[Answer]) -> bool:
        if space is None:
            return _order_follows(answer, others, known, presence) or _is_looser(answer, others)
        selected = np.all([columns[key] == truth for key, truth in others], axis=0)
        return bool(np.all(columns[answer[0]][selected] == answer[1]))

    simplified = []
    for conjunction in conjunctions:
        kept = list(conjunction)
        # Conditions on syncs are the hardest to read, so they are the first to go.
        for answer in sorted(conjunction, key=lambda answer: -syncs_in(answer[0])):
            others = [each for each in kept if each != answer]
            if others and implied(answer, others):
                kept = others
        simplified.append(kept)
    return simplified


def _program_orders(structure: Structure, presence: Presence) -> Iterator[tuple[Moment, Moment]]:
    """Pairs of moments of which the first is never the later, if both happen."""
    groups = groups_of(structure)
    for name, rank in (*product(structure.op_names, [""]), *product(groups, RANKS)):
        yield from pairwise(Moment(stage, name, rank) for stage in _STAGES)
    for (group, members), stage in product(groups.items(), _STAGES):
        for op in members:
            yield Moment(stage, group, "first"), Moment(stage, op)
            yield Moment(stage, op), Moment(stage, group, "last")
    if structure.observed:
        return
    cases: dict[tuple[str, str], list[Assignment]] = defaultdict(list)
    for edge in structure.edges:
        cases[edge.before, edge.after].append(edge.when)
    on_streams = {op.name for op in structure.ops if op.on_stream}
    for (source, target), whens in cases.items():
        if presence.always(whens):
            yield Moment("run", source), Moment("run", target)
            stage = "host_wait" if target in on_streams else "run"
            yield Moment("host_wait", source), Moment(stage, target)


def _order_follows(
    answer: Answer, others: Sequence[Answer], known: nx.DiGraph, presence: Presence
) -> bool:
    def as_pair(key: Key, truth: bool) -> tuple[Moment, Moment] | None:
        if key[0] != "before" or not all(map(presence.certain, moments_of(key))):
            return None
        first, second = moments_of(key)
        return (first, second) if truth else (second, first)

    pair = as_pair(*answer)
    # A path shows only "no later than".
    if pair is None or (answer[1] and can_tie(*pair)):
        return False
    given = {each for each in starmap(as_pair, others) if each and not known.has_edge(*each)}
    known.add_nodes_from(pair)
    known.add_edges_from(given)  # For a moment: to copy the graph of a long program is slow.
    found = nx.has_path(known, *pair)
    known.remove_edges_from(given)
    return bool(found)


def _is_looser(answer: Answer, others: Sequence[Answer]) -> bool:
    """Whether another condition bounds the same count more tightly, on the same side."""
    key, truth = answer
    if key[0] not in ("shares", "spread", "syncs"):
        return False
    levels = [
        PARTS.get(other[2], other[2])
        for other, other_truth in (answer, *others)
        if (other[:2], other[3:], other_truth) == (key[:2], key[3:], truth)
    ]
    return bool(levels[0] != (max(levels) if truth else min(levels)))
