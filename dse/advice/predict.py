"""Apply a run's printed rules to other schedules."""

from collections.abc import Sequence
from typing import NamedTuple

from dse.advice.rulebook import learn_rules
from dse.core.record import Record
from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.errors import InputError


class Prediction(NamedTuple):
    rule: int | None  # As the report numbers it, from 1. None if the run has no rules.
    class_name: str
    seconds: float


def predictions(
    record: Record, structure: Structure, schedules: Sequence[Schedule], method: str = "default"
) -> list[Prediction]:
    """Where no rule stands out from noise, every schedule gets the run's median time."""
    book = learn_rules(record, method)
    if not book.classes:
        raise InputError("The run has no timed schedule to predict from.")
    needed = {op for rule in book.rules for condition in rule.conditions for op in condition.ops}
    if missing := sorted(needed - set(structure.op_names)):
        raise InputError(
            f"The rules speak of {', '.join(missing)}, which the other source does not have. "
            f"Its ops are {', '.join(structure.op_names)}."
        )
    if not book.rules:
        return [Prediction(None, book.classes[0].name, book.classes[0].median)] * len(schedules)
    return [
        Prediction(index + 1, book.rules[index].class_name, book.rules[index].seconds)
        for index in book.assign(structure, schedules)
    ]
