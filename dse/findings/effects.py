"""The decisions that matter most, and those that are shown to make no difference."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dse.core.schedule import Schedule
from dse.core.structure import Structure
from dse.features import Key, Wording, embed, evaluate
from dse.features.keys import DECISION_KINDS, moments_of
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

    chosen: list[int] = []
    while len(chosen) < _LEADING:
        # Two thresholds on one count or parameter are one decision.
        taken = {_subject(asked[column]) for column in chosen}
        fresh = [n for n, key in enumerate(asked) if supported[n] and _subject(key) not in taken]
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
        advice = Wording(structure).text(asked[column], bool(weight < 0))
        follow = answers[:, column] == (weight < 0)
        share = float(np.expm1(abs(weight)))
        cost = share * float(np.median(seconds[follow]))
        effects.append(Effect(advice, share, cost, int(follow.sum()), int((~follow).sum())))
    return tuple(sorted(effects, key=lambda effect: -effect.seconds))


def without_effect(
    book: RuleBook, structure: Structure, schedules: Sequence[Schedule], seconds: Floats
) -> tuple[str, ...]:
    """Decisions that no rule mentions and that, within a rule, are shown not to move the time.

    Finding no effect is not enough: the effect's whole interval must be negligible.
    """
    if len(schedules) < 2 * _FEWEST:
        return ()
    survey = schedules[:: max(1, len(schedules) // _SURVEYED)]
    keys = embed(structure, survey, every_sync=False).keys
    topics = {key: topic for key in keys if (topic := _topic(key))}
    matrix = evaluate(list(topics), structure, schedules)
    bounds = _effect_bounds(matrix, np.log(seconds), book.assign(structure, schedules))
    unproven = set(compress(topics.values(), bounds >= NEGLIGIBLE))
    unproven.update(_topic(key) for key, _ in book.questions)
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


def _subject(key: Key) -> Key | str:
    return key[:2] if key[0] == "syncs" else _topic(key) or key


def _topic(key: Key) -> str:
    """What a feature asks about, with neither answer favoured. Empty for the place of a sync."""
    if key[0] in DECISION_KINDS:
        return f"the value of {key[1]}"
    if key[0] == "same_stream":
        return f"whether {key[1]} and {key[2]} share a stream"
    if key[0] == "shares":
        return f"how many of the {key[1]} ops share a stream with {key[3]}"
    if key[0] == "spread":
        return f"how many streams {f'the {key[1]} ops use' if key[1] else 'are used'}"
    if key[0] == "before" and all(moment.kind == "run" for moment in moments_of(key)):
        names = sorted(f"the {m.name} ops" if m.rank else m.name for m in moments_of(key))
        return f"the order of {names[0]} and {names[1]}"
    return ""
