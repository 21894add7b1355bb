"""How often a rule's stated time is right for a schedule that it was not learned from."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import binomtest

from dse.core.trial import Trial
from dse.rulebook.types import Accuracy
from dse.rules.arrays import Bools, Floats
from dse.rules.score import TOLERANCE, hits, single_time
from dse.rules.tree import Tree, predict

FEWEST_TESTS = 4
_ENOUGH_TESTS = 1000  # Further folds would narrow the interval by little.


def _accuracy(stated: Floats, single: Floats, seconds: Floats, method: str) -> Accuracy:
    """Score the times that rules, and a single rule, stated for schedules that took `seconds`."""
    right, count = int(hits(stated, seconds).sum()), len(seconds)
    # Clopper and Pearson's interval, which holds for few trials and a share near 1.
    low, high = map(float, binomtest(right, count).proportion_ci(0.9, "exact"))
    single_rule = float(hits(single, seconds).mean())
    return Accuracy(right / count, low, high, count, method, single_rule, TOLERANCE)


def tested_accuracy(trials: Sequence[Trial], usual: float | None) -> Accuracy | None:
    """From what the rules stated for random schedules before they were timed; None if too few.

    Tests from the first half of a run are left out: they speak of rules that knew much less.
    `usual` is the reference's time on the scale of `trials`. A live search stated its times on an
    earlier scale, which the notes give.
    """
    tests = []
    for trial in trials[len(trials) // 2 :]:
        notes = trial.notes
        if trial.status == "ok" and notes.get("stated") and notes.get("single_rule"):
            factor = usual / (notes.get("scale") or usual) if usual else 1.0
            tests.append((notes["stated"] * factor, notes["single_rule"] * factor, trial.seconds))
    if len(tests) < FEWEST_TESTS:
        return None
    stated, single, seconds = np.array(tests, float).T
    method = "drawn at random, and predicted by the rules of that moment before they were timed"
    return _accuracy(stated, single, seconds, method)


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
    return _accuracy(stated[folds < used], single[folds < used], seconds[folds < used], method)
