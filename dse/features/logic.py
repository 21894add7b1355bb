"""Drop the conditions that others imply on every schedule of a space, and not just in a sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dse.core.schedule import Assignment, Schedule
from dse.core.structure import Structure
from dse.features.evaluation import DECISION_KINDS, accepts, evaluate
from dse.features.keys import (
    PARTS,
    Answer,
    Moment,
    can_tie,
    groups_of,
    moments_of,
    syncs_in,
    wait_of,
)
from dse.features.presence import Presence

_Order = tuple[Moment, Moment, bool]  # If both happen: earlier, later, and whether strictly so.
_STAGES = ("run", "record", "host_wait")


def simplify(
    conjunctions: Sequence[Sequence[Answer]],
    structure: Structure,
    streams: int,
    space: Sequence[Schedule] | None = None,
) -> list[list[Answer]]:
    """Each conjunction with fewer conditions, selecting the same schedules.

    Give `space` only if it lists every schedule; then nothing implied is left. Without it,
    implications are proved from the DAG, and some may be missed.
    """
    logic = _Logic(structure, streams)
    keys = list(dict.fromkeys(key for conjunction in conjunctions for key, _ in conjunction))
    columns = dict(zip(keys, evaluate(keys, structure, space or ()).T, strict=True))

    def impossible(answers: list[Answer]) -> bool:
        if space is None:
            return logic.contradictory(answers)
        return not np.all([columns[key] == truth for key, truth in answers], axis=0).any()

    simplified = []
    for conjunction in conjunctions:
        kept = list(conjunction)
        # Conditions on syncs are the hardest to read, so they are the first to go.
        for key, truth in sorted(conjunction, key=lambda answer: -syncs_in(answer[0])):
            others = [answer for answer in kept if answer != (key, truth)]
            if others and impossible([*others, (key, not truth)]):
                kept = others
        simplified.append(kept)
    return simplified


class _Logic:
    def __init__(self, structure: Structure, streams: int) -> None:
        self._structure = structure
        self._streams = streams
        self._presence = Presence(structure)
        # Moments go by number, since a long program has tens of thousands of facts.
        self._numbers: dict[Moment, int] = {}
        self._facts = self._numbered(self._program_orders())
        self._certain = list(map(self._presence.certain, self._numbers))

    def contradictory(self, answers: Sequence[Answer]) -> bool:
        return (
            self._decisions_clash(answers)
            or _bounds_clash(answers)
            or self._streams_clash(answers)
            or self._orders_clash(answers)
        )

    def _program_orders(self) -> Iterator[_Order]:
        groups = groups_of(self._structure)
        subjects = [*product(self._structure.op_names, [""]), *product(groups, ("first", "last"))]
        for (name, rank), (earlier, later) in product(subjects, pairwise(_STAGES)):
            yield Moment(earlier, name, rank), Moment(later, name, rank), True
        for (group, members), kind in product(groups.items(), _STAGES):
            for inner in (Moment(kind, group, "middle"), *(Moment(kind, op) for op in members)):
                yield Moment(kind, group, "first"), inner, False
                yield inner, Moment(kind, group, "last"), False
        if self._structure.observed:
            return
        cases: dict[tuple[str, str], list[Assignment]] = defaultdict(list)
        for edge in self._structure.edges:
            cases[edge.before, edge.after].append(edge.when)
        on_streams = {op.name for op in self._structure.ops if op.on_stream}
        for (source, target), whens in cases.items():
            if self._presence.always(whens):
                yield Moment("run", source), Moment("run", target), True
                if target in on_streams:
                    yield Moment("host_wait", source), Moment("host_wait", target), False
                else:
                    yield Moment("host_wait", source), Moment("run", target), True

    def _orders_clash(self, answers: Sequence[Answer]) -> bool:
        asked = [(*moments_of(key), truth) for key, truth in answers if key[0] == "before"]
        happen = {moment for *moments, truth in asked if truth for moment in moments}
        if any(
            key[0] == "waits" and not truth and wait_of(key) in happen for key, truth in answers
        ):
            return True
        orders: list[_Order] = []
        for first, second, truth in asked:
            orders.append(
                (first, second, True) if truth else (second, first, not can_tie(first, second))
            )
            for wait in (first, second):
                if wait.kind == "stream_wait":
                    orders.append((Moment("record", wait.name), wait, True))
                    orders.append((wait, Moment("run", wait.waiter), True))
        table = np.vstack([self._facts, self._numbered(orders)])
        self._certain += map(self._presence.certain, list(self._numbers)[len(self._certain) :])
        present = np.array(self._certain)
        present[[self._numbers[moment] for moment in happen]] = True
        firsts, seconds, strict = table[present[table[:, :2]].all(axis=1)].T
        graph = coo_array((np.ones(len(firsts)), (firsts, seconds)), (len(present),) * 2)
        _, cycle = connected_components(graph.tocsr(), connection="strong")
        return bool((strict & (cycle[firsts] == cycle[seconds])).any())

    def _numbered(self, orders: Iterable[_Order]) -> NDArray[np.int32]:
        def number(moment: Moment) -> int:
            return self._numbers.setdefault(moment, len(self._numbers))

        rows = [(number(first), number(second), strict) for first, second, strict in orders]
        return np.array(rows, np.int32).reshape(-1, 3)

    def _streams_clash(self, answers: Sequence[Answer]) -> bool:
        together = nx.utils.UnionFind()
        apart = []
        for key, truth in answers:
            if key[0] == "same_stream":
                together.union(*key[1:]) if truth else apart.append(key[1:])
            elif key[0] == "waits" and truth:
                apart.append(key[1:])
            elif key[0] == "before" and truth:
                apart += [
                    (moment.name, moment.waiter) for moment in moments_of(key) if moment.waiter
                ]
        if any(together[first] == together[second] for first, second in apart):
            return True
        certain = [pair for pair in apart if all(map(self._presence.always_on_stream, pair))]
        graph = nx.Graph([(together[first], together[second]) for first, second in certain])
        return self._streams == 2 and not nx.is_bipartite(graph)

    def _decisions_clash(self, answers: Sequence[Answer]) -> bool:
        for decision in self._structure.decisions:
            asked = [a for a in answers if a[0][0] in DECISION_KINDS and a[0][1] == decision.name]
            absent = () if self._presence.always_made(decision.name) else (None,)
            values = (*decision.values, *absent)
            if not any(all(accepts(key, v) == truth for key, truth in asked) for v in values):
                return True
        return False


def _bounds_clash(answers: Sequence[Answer]) -> bool:
    """Whether some count must reach one level, yet stay below a level that is no higher."""
    levels = [
        ((key[:2], key[3:]), PARTS[key[2]] if key[0] == "shares" else key[2], truth)
        for key, truth in answers
        if key[0] in ("shares", "spread", "syncs")
    ]
    return any(
        count == other and reached and not other_reached and other_level <= level
        for (count, level, reached), (other, other_level, other_reached) in product(levels, levels)
    )
