"""Pick a recipe's conditions: from all schedules where they are few, and else from draws."""

from collections.abc import Callable, Sequence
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
from dse.findings.recipe_sampling import EAGER, Conditions, SteeredDraws
from dse.rules.arrays import Bools, Floats
from dse.space.base import Space

_MOST_CONDITIONS, _MOST_CHARACTERS = 5, 100
_FEWEST_SCHEDULES = 5  # That follow a recipe. Fewer would be a schedule spelt out.
_LEADERS = 3  # One of so many of the fastest schedules follows it.
_BEAM = 24  # A beam of one does as well on orders and streams, but not on a kernel's parameters.
_SHORTLIST, _MOST_DECISIONS = 4, 6
_PRICE, _AWKWARD_PRICE = 0.001, 0.003  # What a condition must gain, as a share of the time.
_LUCK = 3  # Of many small sets of noisy times, the best is so many standard errors ahead.
_SURVEYED = 400  # Schedules that are enough to find the features that vary.


class Edited(NamedTuple):
    """The schedules before the report's first edit and after its last."""

    before: Schedule
    after: Schedule


def at_odds(answers: Sequence[Answer], structure: Structure, edited: Edited | None) -> Bools:
    """Which conditions the edited schedule breaks, so that the report would contradict itself."""
    if edited is None:
        return np.zeros(len(answers), bool)
    before, after = meets(answers, structure, edited)
    # Hardly any searched schedule is eager, so that counts only if the edits gave it up.
    binding = np.array([answer != EAGER for answer in answers], bool)
    return np.asarray(~after & (before | binding))


def choose_recipe(
    structure: Structure,
    schedules: Sequence[Schedule],
    logs: Floats,
    edited: Edited | None,
    noise: float = 0.0,
    untimed: Bools | None = None,
) -> Conditions:
    """A beam search over schedules that are all that there are, with the fastest timed ones first.

    Some of the `untimed` ones must follow the recipe, so that a run can test it.
    """
    conditions, prices = _conditions(structure, schedules, edited)
    met = np.ascontiguousarray(meets(conditions, structure, schedules))
    excess = logs - logs.min()
    leaders = np.arange(len(logs)) < _LEADERS
    untimed = np.ones(len(logs), bool) if untimed is None else untimed
    fewest = max(_FEWEST_SCHEDULES, len(logs) // 400)

    def risk(columns: list[int], rows: Bools) -> float:
        """Mostly the time of the slowest schedules that follow the conditions."""
        slow = 0.7 * np.quantile(excess[rows], 0.9) + 0.3 * excess[rows].mean()
        luck = _LUCK * noise / np.sqrt(rows.sum())
        untested = _PRICE * max(_FEWEST_SCHEDULES - (rows & untimed).sum(), 0)
        return float(slow + luck + untested + prices[columns].sum())

    beam: list[tuple[list[int], Bools]] = [([], np.ones(len(logs), bool))]
    best = beam[0]
    for _ in range(_MOST_CONDITIONS):
        grown: dict[bytes, tuple[float, list[int], Bools]] = {}
        for columns, rows in beam:
            scores = _typical_excess(met[rows], excess[rows]) + prices + prices[columns].sum()
            usable = met[rows].sum(axis=0) >= fewest
            usable &= met[rows & leaders].any(axis=0) & met[rows & untimed].any(axis=0)
            for column in _lowest(np.where(usable, scores, np.inf), _BEAM):
                left = rows & met[:, column]
                grown.setdefault(left.tobytes(), (scores[column], [*columns, column], left))
        ranked = sorted(grown.values(), key=lambda entry: entry[0])
        beam = [(columns, rows) for _, columns, rows in ranked[:_BEAM]]
        best = min([best, *beam], key=lambda entry: risk(*entry))
    return tuple(conditions[column] for column in best[0])


def grow_recipe(
    space: Space,
    fastest_first: Sequence[Schedule],
    edited: Edited | None,
    predict_logs: Callable[[Sequence[Schedule]], Floats],
    draws: int,
) -> Conditions:
    """Adds the condition that does most for schedules drawn to follow the recipe, and again.

    What the timed schedules share may be chance, so they only suggest conditions to try: those
    that random draws hardly ever meet.
    """
    structure, steered = space.structure, SteeredDraws(space)
    drawn = steered.draw((), range(draws))
    conditions, prices = _conditions(structure, [*fastest_first, *drawn], edited)
    prices *= 2  # Draws are noisier than a whole space.
    price = dict(zip(conditions, prices, strict=True))
    floor = predict_logs(fastest_first[:_LEADERS]).min()

    def suggested_by(schedules: Sequence[Schedule], optional: set[str]) -> list[Answer]:
        met = meets(conditions, structure, schedules)
        excess = (predict_logs(schedules) - floor).clip(0)
        scores = _typical_excess(met, excess, doubt=len(met) / 20 + 2) + prices
        # A condition on an op that may not run would only stand in for the choice.
        scores[[not optional.isdisjoint(key[1:]) for key, _ in conditions]] = np.inf
        return [conditions[column] for column in _lowest(scores, _SHORTLIST)]

    @cache
    def risk(recipe: Conditions) -> float:
        # Every recipe starts from the same random keys, so that they differ by little else.
        found = steered.draw(recipe, range(draws // 4))
        if len(found) < _FEWEST_SCHEDULES:
            return np.inf
        excess = (predict_logs(found) - floor).clip(0)
        return float(np.sqrt(np.mean(excess**2)) + sum(price[each] for each in recipe))

    made = list(fastest_first[0].decisions.items())[:_MOST_DECISIONS]
    always_tried = [EAGER, *((("is", name, value), True) for name, value in made)]
    recipe: Conditions = ()
    while True:
        # A later condition may have made an earlier one needless.
        options = [recipe[:place] + recipe[place + 1 :] for place in range(len(recipe))]
        if len(recipe) < _MOST_CONDITIONS:
            timed = list(compress(fastest_first, follows(recipe, structure, fastest_first)))
            optional = _sometimes_absent(structure, drawn)
            offered = [each for each in always_tried if each in price]
            for schedules in filter(None, (drawn, timed)):
                offered += suggested_by(schedules, optional)
            options += [(*recipe, each) for each in offered if each not in recipe]
        best = min([recipe, *options], key=risk)
        if best == recipe:
            return recipe
        recipe, drawn = best, steered.draw(best, range(draws))


def _sometimes_absent(structure: Structure, schedules: Sequence[Schedule]) -> set[str]:
    """The names of the ops and groups that some of the schedules lack."""
    members = {name: [name] for name in structure.op_names} | groups_of(structure)
    op_sets = {frozenset(schedule.order) for schedule in schedules}
    absent = {name for name, ops in members.items() if any(ran.isdisjoint(ops) for ran in op_sets)}
    return absent - {decision.name for decision in structure.decisions}


def _conditions(
    structure: Structure, fastest_first: Sequence[Schedule], edited: Edited | None
) -> tuple[list[Answer], Floats]:
    """What a recipe may ask, and the price of each: what holds of a leader and suits the edits."""
    leaders = fastest_first[:_LEADERS]
    sample = [*leaders, *fastest_first[:: 1 + len(fastest_first) // _SURVEYED]]
    values = [("is", name, value) for each in leaders for name, value in each.decisions.items()]
    keys = list(dict.fromkeys([*values, *embed(structure, sample).keys]))
    answers = [(key, truth) for key in compress(keys, codable(keys)) for truth in (True, False)]
    holds = np.any(meets(answers, structure, leaders), axis=0).tolist()
    # No searched schedule is ever quite eager, but many that people write are.
    answers = [*compress(answers, holds), EAGER]
    wording, harmless = Wording(structure), ~at_odds(answers, structure, edited)
    kept = [a for a in compress(answers, harmless) if len(wording.text(*a)) <= _MOST_CHARACTERS]
    return kept, np.where(awkward([key for key, _ in kept], structure), _AWKWARD_PRICE, _PRICE)


def _typical_excess(met: Bools, excess: Floats, doubt: float = 0.0) -> Floats:
    """For each column that parts the rows, the root mean square excess of those that meet it.

    Each is given `doubt` more rows that are average, so that a few lucky ones do not win.
    """
    counts = met.sum(axis=0)
    squares = (excess**2).astype(np.float32) @ met.astype(np.float32)
    means = (squares + doubt * np.mean(excess**2)) / (counts + doubt).clip(1)
    return np.where((counts > 0) & (counts < len(met)), np.sqrt(means), np.inf)


def _lowest(scores: Floats, count: int) -> list[int]:
    order: list[int] = np.argsort(scores, kind="stable")[:count].tolist()
    return [column for column in order if scores[column] < np.inf]
