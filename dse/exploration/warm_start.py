"""`--from`: put another run's trials in this program's terms, to be stored with the new run."""

from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from dse.core.drift import corrected_trials
from dse.core.record import Header, Record, WarmStart
from dse.core.schedule import Schedule, Value
from dse.core.structure import Decision, Structure
from dse.errors import InputError
from dse.records.reader import stored_header
from dse.records.source import open_source
from dse.space.base import END
from dse.space.encoding import Encoding
from dse.space.generated import GeneratedSpace

_MOST_KEPT, _FASTEST_KEPT = 250, 60  # The model is fitted to no more, and they go into run.json.


def warmed(header: Header, source: Path | None, folder: Path) -> Header:
    """With what the run in `folder` started from. Only a new run reads `source`."""
    if (earlier := stored_header(folder)) is None:
        warm = warm_start_from(open_source(source), str(source), header) if source else None
        return replace(header, warm_start=warm)
    stored = earlier.warm_start
    if source and not (stored and Path(stored.source).resolve() == source.resolve()):
        raise InputError(
            f"{folder} holds a run that started from {stored.source if stored else 'no other'}, "
            f"and not from {source}. Leave --from out to resume it, or choose another --out."
        )
    return replace(header, warm_start=stored)


def warm_start_from(record: Record, source: str, header: Header) -> WarmStart:
    record = _comparable(record, header.structure, source)
    translator = _Translator(record.header, header)
    usable = [t for t in corrected_trials(record) if translator.decisions(t.schedule) is not None]
    usable.sort(key=lambda trial: (trial.seconds or np.inf, repr(trial.schedule)))
    if len({trial.seconds for trial in usable} - {None}) < 2:
        raise InputError(
            f"--from {source}: there is nothing to learn from it. That takes two schedules with "
            f"different times, and with values that {header.structure.name} has too."
        )
    if len(usable) > _MOST_KEPT:
        spread = np.linspace(_FASTEST_KEPT, len(usable) - 1, _MOST_KEPT - _FASTEST_KEPT)
        usable = usable[:_FASTEST_KEPT] + [usable[round(row)] for row in spread]
    carried = tuple(translator.schedule(trial.schedule) for trial in usable)
    seconds = tuple(trial.seconds for trial in usable)
    return WarmStart(source, record.header.provenance, carried, seconds)


def _comparable(record: Record, ours: Structure, source: str) -> Record:
    """The record, with its ops renamed if only the shape of the graph is the same."""
    from dse.model.timeline.matching import pairing, renamed

    theirs = record.header.structure
    old, new = _open_questions(theirs), _open_questions(ours)
    unmatched = set(ours.decisions) - set(_shared(theirs, ours))
    shared = (old & new) - {decision.name for decision in unmatched}
    if shared and 2 * len(shared) >= min(len(old), len(new)):
        return record
    if len(ours.op_names) > 1:
        # Either side may be a table, which shows more ops and orderings than its program has.
        names = pairing(theirs, ours) or {b: a for a, b in (pairing(ours, theirs) or {}).items()}
        if names:
            return renamed(record, ours, names)
    raise InputError(
        f"--from {source}: {theirs.name} has {'too little' if shared else 'nothing'} in common "
        f"with {ours.name}. Of its {len(old)} ops, choices and parameters, "
        f"{'only ' + ', '.join(sorted(shared)[:5]) if shared else 'none'} can be found here with "
        f"the same name and like values, and no ops can be paired by the shape of the graph."
    )


def _open_questions(structure: Structure) -> set[str]:
    """What a search varies. A lone op has no place or stream to vary, and a group counts once."""
    ops = {op.group or op.name for op in structure.ops} if structure.op_names[1:] else set()
    return ops | {decision.name for decision in structure.decisions if decision.values[1:]}


def _shared(theirs: Structure, ours: Structure) -> list[Decision]:
    """Our decisions that they have too, with some value that has a match."""
    values = {decision.name: decision.values for decision in theirs.decisions}
    return [
        decision
        for decision in ours.decisions
        if any(_match(value, decision) is not None for value in values.get(decision.name, ()))
    ]


class _Translator:
    def __init__(self, old: Header, new: Header) -> None:
        self._structure = new.structure
        self._old, self._new = (
            Encoding(GeneratedSpace(header.structure, header.streams)) for header in (old, new)
        )
        self._shared = _shared(old.structure, new.structure)
        groups = defaultdict(list)
        for op in old.structure.ops:
            groups[op.group].append(op.name)
        turns = {group: cycle(names) for group, names in groups.items() if group}
        # An op that is new does as a member of its group did.
        self._twins = {
            op.name: next(turns[op.group]) for op in new.structure.ops if op.group in turns
        }
        self._twins |= {name: name for name in (*old.structure.op_names, END)}

    def decisions(self, schedule: Schedule) -> dict[str, Value] | None:
        """None if one of its values has no match here."""
        made, wanted = schedule.decisions, {}
        for decision in self._shared:
            if decision.name in made:
                if (value := _match(made[decision.name], decision)) is None:
                    return None
                wanted[decision.name] = value
        return wanted

    def schedule(self, old: Schedule) -> Schedule:
        """The same steps if they run the same ops, and else those that the same keys give."""
        made = self._structure.complete(self.decisions(old))
        same = Schedule.of(old.steps, *self._structure.split(made))
        ops = {(op.name, op.on_stream) for op in self._structure.active_ops(made)}
        if ops == {(step.op, step.stream is not None) for step in old.steps if step.op}:
            return same
        theirs, keys = self._old.encode(old), self._new.encode(same._replace(steps=()))
        # An op with no twin is launched as soon as it can be, and so holds up no other.
        keys[list(self._new.index["priority"].values())] = 0
        launched = {END, *old.order}
        for role in ("priority", "stream", "record", "wait"):
            places = self._old.index[role]
            for name, place in self._new.index[role].items():
                if (twin := self._twins.get(name)) in places and twin in launched:
                    keys[place] = theirs[places[twin]]
        return self._new.decode(keys)


def _match(value: Value, decision: Decision) -> Value | None:
    """The same value or, for a number between two others, the nearer."""
    if value in decision.values:
        return decision.values[decision.values.index(value)]
    numbers = [each for each in decision.values if isinstance(each, int | float)]
    if not (decision.ordered and isinstance(value, int | float) and numbers):
        return None
    inside = min(numbers) < value < max(numbers)
    return min(numbers, key=lambda number: abs(number - value)) if inside else None
