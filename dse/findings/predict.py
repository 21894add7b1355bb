"""Apply a run's printed rules, or its recipe, to other schedules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.errors import InputError
from dse.features import Wording
from dse.features.evaluation import first_followed, follows
from dse.features.keys import DECISION_KINDS, Answer, answers_from_json


class Prediction(NamedTuple):
    rule: int | None  # As the report numbers it, from 1. None if the run has no rules.
    class_name: str
    seconds: float


def predictions(
    report: dict[str, Any], ours: Structure, theirs: Structure, schedules: Sequence[Schedule]
) -> list[Prediction]:
    """Where no rule stands out from noise, every schedule gets the run's median time."""
    classes, rules = report["classes"], report["rules"]
    if not classes:
        raise InputError("The run has no timed schedule to predict from.")
    if not rules:
        return [Prediction(None, classes[0]["name"], classes[0]["median"])] * len(schedules)
    met = first_followed([_answers(rule, ours, theirs) for rule in rules], theirs, schedules)
    stated = [Prediction(n, rule["class"], rule["seconds"]) for n, rule in enumerate(rules, 1)]
    return [stated[index] for index in met]


def following(
    report: dict[str, Any], ours: Structure, theirs: Structure, schedules: Sequence[Schedule]
) -> list[int]:
    if report["recipe"] is None:
        raise InputError("The run has no recipe. Leave out --recipe to apply its rules.")
    return list(map(int, follows(_answers(report["recipe"], ours, theirs), theirs, schedules)))


def _answers(advice: dict[str, Any], ours: Structure, theirs: Structure) -> tuple[Answer, ...]:
    answers, wording = answers_from_json(advice["keys"]), Wording(ours)
    needed = {op for key, _ in answers for op in wording.ops(key)}
    needed.update(key[1] for key, _ in answers if key[0] in DECISION_KINDS)
    known = (*theirs.op_names, *(decision.name for decision in theirs.decisions))
    if missing := sorted(needed.difference(known)):
        raise InputError(
            f"The rules speak of {', '.join(missing)}, which the other source does not have. "
            f"It has {', '.join(known)}."
        )
    return answers
