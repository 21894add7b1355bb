"""The labelling and tree of Pearson, Javeed and Devine (arXiv 2203.02530), for comparison."""

import math

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from dse.rules.arrays import Bools, Floats
from dse.rules.classes import label
from dse.rules.tree import MAX_LEAVES, Leaf, Tree, from_sklearn


def class_bounds(seconds: Floats) -> Floats:
    """The most prominent steps of the sorted times."""
    from scipy.signal import find_peaks  # Slow to load, and the default method has no use for it.

    ordered = np.sort(seconds)
    radius = math.ceil(0.005 * len(ordered))
    if len(ordered) <= 2 * radius:
        return np.empty(0)
    steps = np.convolve(ordered, [1] * radius + [-1] * radius, "valid")
    peaks, _ = find_peaks(steps, prominence=np.percentile(steps, 98))
    bounds: Floats = np.unique(ordered[peaks + radius])
    return np.extract(bounds > ordered[0], bounds)


def fit_tree(matrix: Bools, seconds: Floats) -> Tree:
    """An entropy tree on the classes, grown while its training error falls."""
    if not matrix.shape[1]:
        return [Leaf((), np.arange(len(seconds)), float(np.median(seconds)))]
    labels = label(seconds, class_bounds(seconds))

    def fit(size: int) -> tuple[float, DecisionTreeClassifier]:
        model = DecisionTreeClassifier(
            criterion="entropy", class_weight="balanced", max_leaf_nodes=size, random_state=0
        )
        return 1 - model.fit(matrix, labels).score(matrix, labels), model

    size = 2
    error, best = fit(size)
    # One more leaf often changes no label, so the search looks a few leaves ahead.
    for larger in range(3, MAX_LEAVES + 1):
        if larger > size + 5 or not error:
            break
        new_error, model = fit(larger)
        if new_error < error:
            size, error, best = larger, new_error, model
    columns = np.arange(matrix.shape[1])
    return from_sklearn(best, matrix, columns, lambda rows: float(np.median(seconds[rows])))
