"""The decisions that matter most, and those that are shown to make no difference."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.features import Wording, embed, evaluate
from dse.features.keys import Answer
from dse.rulebook.types import RuleBook
from dse.rules.arrays import Bools, Floats

NEGLIGIBLE = 0.02  # An effect whose whole 90% interval is within this share makes no difference.
_LEADING = 3
_LEAST_F = 4  # An effect must be twice its standard error.
_ROUNDING = 1e-12
_FEWEST = 3  # Schedules on each side of a comparison.
_SURVEYED = 200  # Schedules that are enough to find the features that vary.


class Effect(NamedTuple):
    """What ignoring some advice costs on average, with the other leading decisions held equal."""

    advice: str
    share: float  # Of the time.
    seconds: float  # That share of the median time of the schedules that follow the advice.
    followed: int
    ignored: int


def leading_effects(
    book: RuleBook, structure: Structure, schedules: Sequence[Schedule], seconds: Floats
) -> tuple[Effect, ...]:
    """The tree's questions that explain most of the log times, by forward selection.

    A question deep in the tree holds only under those above it, which is no advice to open with.
    So each is judged over all the timed schedules, and none may go against the fastest tenth.
    """
    asked = list(dict.fromkeys(key for key, _ in book.questions))
    if not asked or len(schedules) < 2 * _FEWEST:
        return ()
    answers = evaluate(asked, structure, schedules)
    # No effect may rest on fewer than `_FEWEST` schedules, so neither may the extremes.
    logs = np.log(np.clip(seconds, *np.sort(seconds)[[_FEWEST - 1, -_FEWEST]]))
    supported = np.minimum(answers.sum(axis=0), (~answers).sum(axis=0)) >= _FEWEST

    def fit(columns: list[int]) -> tuple[Floats, float]:
        design = np.column_stack([answers[:, columns], np.ones(len(logs))])
        weights = np.linalg.lstsq(design, logs, rcond=None)[0]
        return weights[:-1], float(np.sum((logs - design @ weights) ** 2))

    fastest = answers[np.argsort(seconds)[: max(_FEWEST, len(logs) // 10)]]

    def suits_the_fastest(columns: list[int]) -> bool:
        advised = fit(columns)[0] < 0
        theirs = (fastest[:, columns] == advised).mean(axis=0)
        usual = (answers[:, columns] == advised).mean(axis=0)
        return bool(np.all(theirs >= np.minimum(usual, 0.5)))

    # Two thresholds on one count or parameter are one decision.
    wording = Wording(structure)
    subjects = [key[:2] if key[0] == "syncs" else wording.topic(key) or key for key in asked]
    chosen: list[int] = []
    while len(chosen) < _LEADING:
        taken = {subjects[column] for column in chosen}
        fresh = [n for n, subject in enumerate(subjects) if supported[n] and subject not in taken]
        fresh = [column for column in fresh if suits_the_fastest([*chosen, column])]
        if not fresh:
            break
        left, column = min((fit([*chosen, column])[1], column) for column in fresh)
        gain, freedom = fit(chosen)[1] - left, len(logs) - len(chosen) - 2
        if gain < _ROUNDING or gain * freedom <= _LEAST_F * left:
            break
        chosen.append(column)
    effects = []
    for column, weight in zip(chosen, fit(chosen)[0], strict=True):
        advice = wording.text(asked[column], bool(weight < 0))
        follow = answers[:, column] == (weight < 0)
        share = float(np.expm1(abs(weight)))
        cost = share * float(np.median(seconds[follow]))
        effects.append(Effect(advice, share, cost, int(follow.sum()), int((~follow).sum())))
    return tuple(sorted(effects, key=lambda effect: -effect.seconds))


def without_effect(
    book: RuleBook,
    recipe: Sequence[Answer],
    structure: Structure,
    schedules: Sequence[Schedule],
    seconds: Floats,
) -> tuple[str, ...]:
    """Decisions in no rule or recipe that, within a rule, are shown not to move the time.

    Finding no effect is not enough: the effect's whole interval must be negligible.
    """
    if len(schedules) < 2 * _FEWEST:
        return ()
    survey = schedules[:: max(1, len(schedules) // _SURVEYED)]
    keys, wording = embed(structure, survey, every_sync=False).keys, Wording(structure)
    topics = {key: topic for key in keys if (topic := wording.topic(key))}
    matrix = evaluate(list(topics), structure, schedules)
    bounds = _effect_bounds(matrix, np.log(seconds), book.assign(structure, schedules))
    unproven = set(compress(topics.values(), bounds >= NEGLIGIBLE))
    unproven.update(wording.topic(key) for key, _ in (*book.questions, *recipe))
    return tuple(topic for topic in dict.fromkeys(topics.values()) if topic not in unproven)


def _effect_bounds(matrix: Bools, logs: Floats, rules: Sequence[int]) -> Floats:
    """The far end of the 90% interval of each column's effect, with a mean fitted to each rule."""
    columns, residuals = matrix.astype(np.float32), logs.copy()
    for rule in set(rules):
        rows = np.equal(rules, rule)
        columns[rows] -= columns[rows].mean(axis=0)
        residuals[rows] -= residuals[rows].mean()
    freedom = max(len(logs) - len(set(rules)) - 1, 1)
    information = (columns**2).sum(axis=0)
    usable = information >= _FEWEST / 2
    information = np.where(usable, information, 1)
    effects = residuals @ columns / information
    variance = np.maximum(residuals @ residuals - effects**2 * information, 0) / freedom
    bounds = np.abs(effects) + stdtrit(freedom, 0.95) * np.sqrt(variance / information)
    return np.where(usable, bounds, np.inf)
