"""The default tree: one regression tree on log times, which scikit-learn grows and prunes."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

from dse.rules.arrays import Bools, Floats
from dse.rules.columns import promising_columns
from dse.rules.score import TOLERANCE, hits, single_time
from dse.rules.tree import MAX_LEAVES, Leaf, Tree, from_sklearn, predict

_PERCENT = 100  # Log times are stretched, since scikit-learn takes a tiny variance for none.
# A further rule must explain this share of the variance. On the recorded tables, that leaves 12
# rules of the 16 and costs 0.001 of accuracy.
_SHARE_OF_VARIANCE = 0.002
# But one choice that is ten times slower must not make all other differences look too small.
_ALWAYS_ENOUGH = (_PERCENT * TOLERANCE / 10) ** 2
# Where many small effects remain whatever the tree asks, a rule must explain this share of those.
_SHARE_OF_REMAINDER = 0.03
_AWKWARD_GAIN = 1.5  # Awkward questions are asked only if they cut the remainder by this factor.
_DISTURBED = 3  # A timing was disturbed if it stands out so much further than 98% of them do.
_MOST_COLUMNS, _MOST_CELLS = 1200, 2_500_000  # Keep a fit under a second.
_ANCHOR_WEIGHTS = (0.0, 0.02, 0.2, 2.0)  # Tried in turn, as shares of the weight of all rows.


def fit_tree(
    matrix: Bools,
    seconds: Floats,
    error: float | None = 0.0,
    anchors: Sequence[int] = (),
    awkward: Bools | None = None,
) -> Tree:
    """A tree of at most 16 leaves. Of columns that part some rows alike, the first is used.

    `error` is the relative standard error of one time: 0 for predictions, and None if unknown.
    The rows in `anchors` get leaves that state their own times, to within the tolerance.
    `awkward` marks the columns that are hard to read.
    The first split is never pruned: ask `noise.py` whether to have a tree at all.
    """
    logs = np.log(seconds)
    if not matrix.shape[1]:
        return [Leaf((), np.arange(len(logs)), single_time(seconds))]
    targets = _PERCENT * (logs - logs.mean())
    most = min(_MOST_COLUMNS, _MOST_CELLS // len(logs) + 50)
    columns = promising_columns(matrix, targets, most)
    if error != 0:
        targets = _undisturbed(matrix[:, columns], targets, anchors)
    remainder = _remainder(matrix[:, columns], targets)
    plain = columns if awkward is None else columns[~awkward[columns]]
    if 0 < len(plain) < len(columns):
        plain_remainder = _remainder(matrix[:, plain], targets)
        if plain_remainder <= _AWKWARD_GAIN * remainder:
            columns, remainder = plain, plain_remainder

    features = matrix[:, columns]
    model = _pruning_regressor(features, targets, error, remainder)
    weights = np.ones(len(logs))
    missed: list[int] = []
    for share in _ANCHOR_WEIGHTS:
        weights[missed] = 1 + share * len(logs)
        if model.fit(features, targets, weights).get_n_leaves() == 1:
            model.set_params(ccp_alpha=0.0, max_leaf_nodes=2).fit(features, targets, weights)
        tree = from_sklearn(model, matrix, columns, lambda rows: single_time(seconds[rows]))
        missed = [row for row in anchors if not hits(predict(tree, matrix[[row]]), seconds[row])]
        if not missed:
            break
    return [_anchored(leaf, seconds, anchors) for leaf in tree]


def _regressor() -> DecisionTreeRegressor:
    return DecisionTreeRegressor(max_leaf_nodes=MAX_LEAVES, random_state=0)


def _undisturbed(features: Bools, targets: Floats, anchors: Sequence[int]) -> Floats:
    """Pulls in the few times that lie furthest above their like, or a tree would chase them."""
    model = _regressor().set_params(min_samples_leaf=3)
    leaf = model.fit(features, rankdata(targets)).apply(features)
    medians = {each: np.median(targets[leaf == each]) for each in set(leaf)}
    usual = np.array([medians[each] for each in leaf])
    excess = targets - usual
    disturbed = excess > _DISTURBED * np.quantile(np.abs(excess), 0.98, method="nearest")
    disturbed[list(anchors)] = False
    return np.where(disturbed, usual, targets)


def _remainder(features: Bools, targets: Floats) -> float:
    """The variance that an unpruned tree leaves unexplained."""
    return float(np.var(targets - _regressor().fit(features, targets).predict(features)))


def _pruning_regressor(
    features: Bools, targets: Floats, error: float | None, remainder: float
) -> DecisionTreeRegressor:
    """One that keeps a split only if it is worth a rule, and more than noise would give."""
    rows, columns = features.shape
    model = _regressor()
    if error is None:
        model.set_params(min_samples_leaf=min(3, rows // 4 + 1))
        folds = KFold(min(4, rows), shuffle=True, random_state=0)
        noise = float(np.std(targets - cross_val_predict(model, features, targets, cv=folds)))
    else:
        noise = _PERCENT * error
    if noise:
        # A leaf must be large enough that a stray timing cannot pay for it.
        model.set_params(min_weight_fraction_leaf=min(0.04, 20 / rows))
    # About what the best of so many splits of pure noise would explain, in one tree of fifty.
    luck = 2 * math.log(50 * columns) * noise**2 / rows
    worth = min(_SHARE_OF_VARIANCE * float(targets.var()), _ALWAYS_ENOUGH)
    return model.set_params(ccp_alpha=max(luck, worth, _SHARE_OF_REMAINDER * remainder))


def _anchored(leaf: Leaf, seconds: Floats, anchors: Sequence[int]) -> Leaf:
    """The leaf states its first anchor's time, if it would otherwise miss that."""
    anchor = next((row for row in anchors if row in leaf.rows), None)
    if anchor is None or hits(leaf.seconds, seconds[anchor]):
        return leaf
    return leaf._replace(seconds=float(seconds[anchor]))
