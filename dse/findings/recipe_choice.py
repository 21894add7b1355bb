"""Pick a recipe's conditions, one at a time, by the times of the schedules that follow them."""

from collections.abc import Callable, Sequence, Set
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.features import Wording, embed
from dse.features.evaluation import follows, meets
from dse.features.keys import Answer, groups_of
from dse.features.readability import awkward, codable
from dse.findings.recipe_sampling import EAGER, Conditions, ListedDraws, SteeredDraws
from dse.rules.arrays import Bools, Floats

_MOST_CONDITIONS, _MOST_CHARACTERS = 5, 100
_FEWEST_SCHEDULES = 5  # That follow a recipe. Fewer would be a schedule spelt out.
_LEADERS = 3  # Each condition holds of one of so many of the fastest schedules.
_SHORTLIST, _MOST_DECISIONS = 4, 6
_PRICE, _AWKWARD_PRICE = 0.002, 0.006  # What a condition must gain, as a share of the time.
_LUCK = 3  # Of many small sets of noisy times, the best is so many standard errors ahead.
_DOUBT = 2  # Average schedules that are counted with any set, so that a lucky few do not win.
_SURVEYED = 400  # Schedules that are enough to find the features that vary.


class Edited(NamedTuple):
    """The schedules before the report's first edit and after its last."""

    before: Schedule
    after: Schedule


def undoes(answers: Sequence[Answer], structure: Structure, edited: Edited | None) -> Bools:
    """Which conditions tell the user to take an edit back."""
    if edited is None:
        return np.zeros(len(answers), bool)
    before, after = meets(answers, structure, edited)
    return np.asarray(before & ~after)


def choose_recipe(
    structure: Structure,
    fastest_first: Sequence[Schedule],
    edited: Edited | None,
    source: ListedDraws | SteeredDraws,
    logs_of: Callable[[Sequence[Schedule]], Floats],
    *,
    draws: int = 0,
    noise: float = 0.0,
    used: Set[Schedule] = frozenset(),
) -> Conditions:
    """Adds the condition that does most for the schedules that follow the recipe, and again.

    What the timed schedules share may be chance, so they only suggest conditions to try: those
    that random ones hardly ever meet. `noise` is the error of one log time. Schedules that are
    `used` cannot test the recipe, so some others must follow it.
    """
    prices = _prices(structure, [*fastest_first, *source.draw((), range(draws))], edited)
    conditions = list(prices)
    floor = logs_of(fastest_first[:_LEADERS]).min()
    made = list(fastest_first[0].decisions.items())[:_MOST_DECISIONS]
    always_tried = [EAGER, *((("is", name, value), True) for name, value in made)]

    def suggested_by(schedules: Sequence[Schedule], optional: set[str]) -> list[Answer]:
        met, excess = meets(conditions, structure, schedules), (logs_of(schedules) - floor).clip(0)
        scores = _typical_excess(met, excess) + np.array(list(prices.values()))
        # A condition on an op that may not run would only stand in for the choice.
        scores[[not optional.isdisjoint(key[1:]) for key, _ in conditions]] = np.inf
        best = np.argsort(scores, kind="stable")[:_SHORTLIST]
        return [conditions[column] for column in best if scores[column] < np.inf]

    def longer(recipe: Conditions) -> list[Conditions]:
        drawn = source.draw(recipe, range(draws))
        timed = list(compress(fastest_first, follows(recipe, structure, fastest_first)))
        optional = _sometimes_absent(structure, drawn)
        offered = [each for each in always_tried if each in prices]
        for schedules in filter(None, (drawn, timed)):
            offered += suggested_by(schedules, optional)
        return [(*recipe, each) for each in offered if each not in recipe]

    @cache
    def risk(recipe: Conditions) -> float:
        # Every recipe starts from the same random keys, so that they differ by little else.
        found = source.draw(recipe, range(draws // 4))
        fresh = sum(schedule not in used for schedule in found)
        if len(found) < _FEWEST_SCHEDULES or not fresh:
            return np.inf
        typical = np.sqrt(np.mean((logs_of(found) - floor).clip(0) ** 2))
        luck = _LUCK * noise / np.sqrt(len(found))
        untested = _PRICE / 2 * max(_FEWEST_SCHEDULES - fresh, 0)
        return float(typical + luck + untested + sum(prices[each] for each in recipe))

    recipe: Conditions = ()
    while True:
        # A later condition may have made an earlier one needless.
        options = [recipe[:place] + recipe[place + 1 :] for place in range(len(recipe))]
        if len(recipe) < _MOST_CONDITIONS:
            options += longer(recipe)
        best = min([recipe, *options], key=risk)
        if best == recipe:
            return recipe
        recipe = best


def _sometimes_absent(structure: Structure, schedules: Sequence[Schedule]) -> set[str]:
    """The names of the ops and groups that some of the schedules lack."""
    members = {name: [name] for name in structure.op_names} | groups_of(structure)
    kinds = {frozenset(schedule.order) for schedule in schedules}
    absent = {name for name, ops in members.items() if any(run.isdisjoint(ops) for run in kinds)}
    return absent - {decision.name for decision in structure.decisions}


def _prices(
    structure: Structure, fastest_first: Sequence[Schedule], edited: Edited | None
) -> dict[Answer, float]:
    """What a recipe may ask, and the price of each: what holds of a leader and undoes no edit."""
    leaders = fastest_first[:_LEADERS]
    sample = [*leaders, *fastest_first[:: 1 + len(fastest_first) // _SURVEYED]]
    values = [("is", name, value) for each in leaders for name, value in each.decisions.items()]
    keys = list(dict.fromkeys([*values, *embed(structure, sample).keys]))
    answers = [(key, truth) for key in compress(keys, codable(keys)) for truth in (True, False)]
    holds = np.any(meets(answers, structure, leaders), axis=0).tolist()
    # No searched schedule is ever quite eager, but many that people write are.
    answers = [*compress(answers, holds), EAGER]
    answers = list(compress(answers, ~undoes(answers, structure, edited)))
    wording, hard = Wording(structure), awkward([key for key, _ in answers], structure)
    return {
        answer: _AWKWARD_PRICE if is_hard else _PRICE
        for answer, is_hard in zip(answers, hard, strict=True)
        if len(wording.text(*answer)) <= _MOST_CHARACTERS
    }


def _typical_excess(met: Bools, excess: Floats) -> Floats:
    """For each column that parts the rows, the root mean square excess of those that meet it."""
    counts = met.sum(axis=0)
    squares = (excess**2).astype(np.float32) @ met.astype(np.float32)
    means = (squares + _DOUBT * np.mean(excess**2)) / (counts + _DOUBT)
    return np.where((counts > 0) & (counts < len(met)), np.sqrt(means), np.inf)
