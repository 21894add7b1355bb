"""The space of a program: every order, stream assignment and placing of the syncs."""

from bisect import insort
from collections.abc import Mapping
from functools import lru_cache

from dse.core.restrictions import given, valid_positions
from dse.core.schedule import MAX_STREAMS, Assignment, Schedule
from dse.core.structure import Op, Structure
from dse.errors import InputError
from dse.space.base import Choose, Fork, Launch
from dse.space.dag import Dag
from dse.space.retrace import retrace
from dse.space.syncs import with_syncs


class GeneratedSpace:
    """Never listed unless asked: a walk costs about the square of the number of ops."""

    def __init__(self, structure: Structure, streams: int) -> None:
        if not 1 <= streams <= MAX_STREAMS:
            raise InputError(f"The stream count must be from 1 to {MAX_STREAMS}, not {streams}.")
        pins = {op.pin for op in structure.ops} - {None}
        if len(pins) > streams:
            raise InputError(
                f"{structure.name} pins ops to {len(pins)} different streams, but only {streams} "
                f"may be used. Raise --streams."
            )
        self.structure = structure
        self.streams = streams
        self._restrictions = frozenset(structure.restrictions)
        self._dag = lru_cache(256)(lambda choices: Dag(structure, choices))
        self._next_decision = lru_cache(4096)(
            lambda made: next(structure.open_decisions(dict(made)), None)
        )

    def follow(self, choose: Choose) -> Schedule:
        made: Assignment = ()
        left = self._restrictions
        while decision := self._next_decision(made):
            name, values = decision.name, decision.values
            valid = valid_positions(left, name, len(values))
            position = valid[choose(Fork("decide", name, [values[each] for each in valid]))]
            made += ((name, values[position]),)
            left = given(left, name, position)
        choices, parameters = self.structure.split(dict(made))
        dag = self._dag(tuple(choices.items()))
        launches = self._launches(dag, choose)
        return Schedule.of(with_syncs(launches, dag.needs(launches), choose), choices, parameters)

    def path(self, schedule: Schedule) -> list[int] | None:
        return retrace(self, schedule)

    def _launches(self, dag: Dag, choose: Choose) -> list[Launch]:
        launches: list[Launch] = []
        waiting = {name: len(dag.predecessors[name]) for name in dag.ops}
        ready = [name for name, count in waiting.items() if not count]
        pinned: dict[int, int] = {}
        used = 0
        offers: dict[str, list[Launch]] = {}  # They hold until a stream is first used or pinned.
        while ready:
            options = []
            for name in ready:
                if name not in offers:
                    offers[name] = self._offers(dag.ops[name], used, pinned)
                options += offers[name]
            name, stream = options[choose(Fork("launch", "", options))]
            launches.append((name, stream))
            pin = dag.ops[name].pin
            if stream is not None and (stream == used or pin is not None):
                used = max(used, stream + 1)
                if pin is not None:
                    pinned[pin] = stream
                offers.clear()
            ready.remove(name)
            for successor in dag.successors[name]:
                waiting[successor] -= 1
                if not waiting[successor]:
                    insort(ready, successor, key=dag.index.__getitem__)
        return launches

    def _offers(self, op: Op, used: int, pinned: Mapping[int, int]) -> list[Launch]:
        if not op.on_stream:
            return [(op.name, None)]
        if op.pin is not None and op.pin in pinned:
            return [(op.name, pinned[op.pin])]
        taken = () if op.pin is None else pinned.values()
        # All unused streams are alike, so only one of them is offered.
        return [(op.name, s) for s in range(min(used + 1, self.streams)) if s not in taken]
