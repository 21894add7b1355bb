"""Turn a user's condition on parameters into a table, and refuse restrictions that cannot hold."""

import inspect
import math
from collections.abc import Callable, Sequence
from itertools import product, starmap

import numpy as np

from dse.core.restrictions import Restriction
from dse.core.schedule import Value
from dse.core.structure import Decision, Structure
from dse.errors import ProgramError, unknown_name
from dse.program.builder.recorder import Recorder
from dse.program.parameters import Parameter
from dse.program.user_code import caller, refusal

MAX_COMBINATIONS = 20_000_000  # Four ranges at their finest, which take a few seconds.


def tabulate(
    recorder: Recorder, condition: Callable[..., object], passed: Sequence[Parameter | str]
) -> Restriction:
    """Inside alternatives, the table has their axes too, and allows everything for their rivals."""
    if not callable(condition):
        raise refusal(
            f"restrict takes a function, such as lambda x, y: x * y <= 1024, not {condition!r}."
        )
    read = [_decision(recorder, each) for each in passed or _arguments(condition)]
    names = [decision.name for decision in read]
    if not names or len(set(names)) < len(names):
        raise refusal(f"A restriction must read one or more parameters, each once, not {names}.")
    enclosing = [recorder.draft.decisions[name] for name, _ in recorder.when if name not in names]
    axes = [*enclosing, *read]
    shape = [len(decision.values) for decision in axes]
    if math.prod(shape) > MAX_COMBINATIONS:
        raise refusal(
            f"This restriction reads {', '.join(names)}, which have {math.prod(shape):,} "
            f"combinations, but the limit is {MAX_COMBINATIONS:,}. Split it into restrictions that "
            "read fewer parameters each, or give the parameters fewer values."
        )
    when = dict(recorder.when)
    values = [[when[each.name]] if each.name in when else each.values for each in axes]
    answers = np.fromiter(map(bool, starmap(condition, product(*values[len(enclosing) :]))), bool)
    table = np.ones(shape, bool)
    places = [[each.values.index(v) for v in some] for each, some in zip(axes, values, strict=True)]
    table[np.ix_(*places)] = answers.reshape([len(some) for some in values])
    # By name, so that a run resumes in whatever order the condition takes its arguments.
    order = sorted(range(len(axes)), key=lambda axis: axes[axis].name)
    return Restriction.of(tuple(axes[i].name for i in order), table.transpose(order), caller())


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


def _arguments(condition: Callable[..., object]) -> list[str]:
    arguments = inspect.signature(condition).parameters.values()
    return [each.name for each in arguments if each.default is each.empty]


def _decision(recorder: Recorder, wanted: Parameter | str) -> Decision:
    known = recorder.draft.decisions
    name = wanted.name if isinstance(wanted, Parameter) else str(wanted)
    own = None if isinstance(wanted, Parameter) else known.get(recorder.scope + name)
    if (decision := own or known.get(name)) is None:
        raise refusal(
            f"{unknown_name('parameter or choice', name, known)} Declare it before the "
            "restriction, or pass the parameters after the function."
        )
    return decision
