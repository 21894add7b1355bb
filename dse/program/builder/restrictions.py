"""Turn a user's condition on parameters into a table, and refuse restrictions that cannot hold."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product, starmap

import numpy as np

from dse.core.restrictions import Restriction
from dse.core.schedule import Assignment, Value
from dse.core.structure import Structure
from dse.errors import ProgramError
from dse.program.statements import Draft
from dse.program.user_code import caller, refusal

MAX_COMBINATIONS = 20_000_000  # Four ranges at their finest, which take a few seconds.


class Axes:
    """Of a table with a cell for each combination of some decisions."""

    def __init__(self, draft: Draft, names: Iterable[str]) -> None:
        # By name, so that a run resumes in whatever order a condition takes its arguments.
        self.values = {name: draft.decisions[name].values for name in sorted(names)}
        self.shape = [len(each) for each in self.values.values()]
        self.size = math.prod(self.shape)

    def where(self, when: Assignment) -> tuple[slice, ...]:
        """The index of the cells in which these choices are made."""
        at = {name: self.values[name].index(value) for name, value in when}
        return tuple(slice(at[n], at[n] + 1) if n in at else slice(None) for n in self.values)


def tabulate(
    draft: Draft, condition: Callable[..., object], names: Sequence[str], when: Assignment
) -> Restriction:
    """Inside alternatives, the table has their axes too, and allows everything for their rivals."""
    if not names or len(set(names)) < len(names):
        raise refusal(f"A restriction must read one or more parameters, each once, not {names}.")
    chosen = dict(when)
    axes = Axes(draft, {*names, *chosen})
    if axes.size > MAX_COMBINATIONS:
        raise refusal(
            f"This restriction reads {', '.join(names)}, which have {axes.size:,} "
            f"combinations, but the limit is {MAX_COMBINATIONS:,}. Split it into restrictions that "
            "read fewer parameters each, or give the parameters fewer values."
        )
    values = [[chosen[name]] if name in chosen else axes.values[name] for name in names]
    answers = np.fromiter(map(bool, starmap(condition, product(*values))), bool)
    by_name = answers.reshape([len(each) for each in values]).transpose(np.argsort(names))
    table = np.ones(axes.shape, bool)
    inside = table[axes.where(when)]
    inside[...] = by_name.reshape(inside.shape)
    return Restriction.of(tuple(axes.values), table, caller())


def check_restrictions(structure: Structure) -> None:
    if fault := structure.against({}):
        raise ProgramError(f"{fault} That leaves nothing to search.")
    written = structure.complete()
    if fault := structure.against(written):
        valid: dict[str, Value] = {}
        for decision in structure.decisions:
            tried = ({decision.name: value} for value in (decision.default, *decision.values))
            valid |= next(each for each in tried if structure.allows(valid | each))
        changes = (f"{name} = {valid[name]}" for name in written if valid[name] != written[name])
        raise ProgramError(
            f"{fault} The program as written must be valid, so choose another default or first "
            f"value, such as {', '.join(changes)}."
        )
