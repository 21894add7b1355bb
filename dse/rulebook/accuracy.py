"""How often a rule's stated time is right for a schedule that it was not learned from."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dse.core.trial import Trial
from dse.rulebook.types import Accuracy
from dse.rules.arrays import Bools, Floats
from dse.rules.score import TOLERANCE, hits, interval, single_time
from dse.rules.tree import Tree, predict

FEWEST_TESTS = 4
_ENOUGH_TESTS = 1000  # Further folds would narrow the interval by little.


def accuracy_of(stated: Floats, single: Floats | float, seconds: Floats, method: str) -> Accuracy:
    """Score the times that rules, and a single rule, stated for schedules that took `seconds`."""
    right, count = int(hits(stated, seconds).sum()), len(seconds)
    low, high = interval(right, count)
    single_rule = float(hits(single, seconds).mean())
    return Accuracy(right / count, low, high, count, method, single_rule, TOLERANCE)


def tested_accuracy(trials: Sequence[Trial], usual: float | None) -> Accuracy | None:
    """From what the rules stated for random schedules before they were timed; None if too few.

    Tests from the first half of a run are left out: they speak of rules that knew much less.
    `usual` is the reference's time on the scale of `trials`. A live search stated its times on an
    earlier scale, which the notes give.
    """
    tests = [
        (
            trial.notes.get("stated"),
            trial.notes.get("single_rule"),
            trial.seconds,
            trial.notes.get("scale") or usual or 1.0,
        )
        for trial in trials[len(trials) // 2 :]
        if trial.purpose == "holdout" and trial.status == "ok"
    ]
    tests = [test for test in tests if all(isinstance(time, float | int) for time in test)]
    if len(tests) < FEWEST_TESTS:
        return None
    stated, single, seconds, scales = np.array(tests, float).T
    factors = usual / scales if usual else 1.0
    method = "drawn at random, and predicted by the rules of that moment before they were timed"
    return accuracy_of(stated * factors, single * factors, seconds, method)


def cross_validate(
    fit: Callable[[Bools], Tree], matrix: Bools, seconds: Floats, count: int
) -> Accuracy:
    """Each schedule is judged by a tree that was fitted without it. `fit` takes the rows to use."""
    count = min(len(seconds), count)
    folds = np.random.default_rng(0).permutation(len(seconds)) % count
    stated, single = np.empty((2, len(seconds)))
    used = min(count, math.ceil(_ENOUGH_TESTS * count / len(seconds)))
    for fold in range(used):
        held = folds == fold
        stated[held] = predict(fit(~held), matrix[held])
        single[held] = single_time(seconds[~held])
    method = f"{count}-fold cross-validation on the timed schedules"
    if used < count:
        method += f", stopped after fold {used}"
    return accuracy_of(stated[folds < used], single[folds < used], seconds[folds < used], method)
