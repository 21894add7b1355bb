"""The default tree. scikit-learn grows several, and the best way to cut one back is kept.

A run's trees are grown on what its model predicts, for the timed schedules and many untried ones.
A table's, and those of a run that tried everything or very much, are grown on the times themselves.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr
from sklearn.tree import DecisionTreeRegressor

from dse.rules.arrays import Bools, Floats, Indices
from dse.rules.columns import distinct_columns, promising_columns
from dse.rules.score import TOLERANCE, best_statement, misfit_table
from dse.rules.tree import MAX_LEAVES, Leaf, Split, Tree, from_sklearn

_GROWN_LEAVES = 40
_COLUMNS = 1200
# Greedy growth is short-sighted, so up to this many trees are grown, on so many cells in all.
_MOST_TREES, _CELLS = 10, 5_000_000
_REWEIGHTED, _NEAR_MISS = 8, 0.7 * TOLERANCE
_FALSE_SPLITS = 0.02
_CLEAR_ERRORS = 5
_LEAF_PRICE = 0.002  # The share of a single rule's loss that a further rule must save.
_STRAY_PRICE = 0.5  # Half of a miss.
_ROOT_TOLL = 3.0
_SLIGHT = TOLERANCE / 2  # Sibling rules that are closer than this are one rule.


class _Cut(NamedTuple):
    loss: float
    toll: float  # For questions that are hard to read, in leaves.
    tree: Tree


def fit_tree(
    matrix: Bools, seconds: Floats, errors: Floats | None = None, costs: Floats | None = None
) -> Tree:
    """A tree of at most 16 leaves for measured times. Of equal columns, the first is used.

    `errors` are the relative standard errors of the times, infinite where unknown. They let a few
    precise times support a split. Asking a column is as bad as `costs` further leaves, and one of
    infinite cost is never asked. The first split is never pruned: ask `noise.chance_of_noise`
    whether to have a tree at all.
    """
    logs = np.log(seconds)
    errors = np.full(len(seconds), np.inf) if errors is None else errors
    tests = _Tests(matrix, logs, errors)
    costs = np.zeros(matrix.shape[1]) if costs is None else costs
    trees = (tests.pruned(t, keep=not n) for n, t in enumerate(_grown(matrix, logs, costs, 4)))
    return _best_cut(trees, logs[:, None], np.ones(1), costs, len(logs), 1.0)


def fit_forecasts(
    matrix: Bools, logs: Floats, chances: Floats, costs: Floats, measured: int, thorough: bool
) -> Tree:
    """The same for predictions. A row of `logs` holds a schedule's possible log times."""
    means = logs @ chances
    spread = np.sqrt((((logs - means.mean()) ** 2) @ chances).mean())
    # Where all times are close, smaller differences are worth a rule.
    zoom = max(1.0, TOLERANCE / max(1.5 * spread, 1e-4))
    most, reweighted = (_MOST_TREES, _REWEIGHTED) if thorough else (3, 0)
    trees = _grown(matrix, means, costs, most, reweighted)
    return _best_cut(trees, logs, chances, costs, measured, zoom)


def _grown(
    matrix: Bools, logs: Floats, costs: Floats, most: int, reweighted: int = 0
) -> Iterator[Tree]:
    """The greedy tree, then trees that see only some columns, with a leaning to the readable."""
    rng = np.random.default_rng(0)
    matrix = np.ascontiguousarray(matrix & np.isfinite(costs))
    columns = promising_columns(matrix, logs, min(_COLUMNS, _CELLS // 8 // len(logs) + 50))
    columns = columns[np.isfinite(costs[columns])]
    # Centred and stretched, since scikit-learn takes a tiny variance for none.
    targets, seconds = 100 * (logs - logs.mean()), np.exp(logs)
    for seed in range(int(np.clip(_CELLS // max(1, len(logs) * len(columns)), 2, most))):
        bar = rng.choice(costs[columns]) if seed % 2 and len(columns) else np.inf
        if not len(used := columns[costs[columns] <= bar]):
            return
        model = DecisionTreeRegressor(
            max_leaf_nodes=_GROWN_LEAVES, max_features=0.4 if seed else None, random_state=seed
        )
        block = np.asfortranarray(matrix[:, used], np.float32)
        yield from_sklearn(model.fit(block, targets, check_input=False), matrix, seconds, used)
    if not reweighted:
        return
    # Least squares spends leaves on times that are already near enough, so misses gain weight.
    block, weights = np.asfortranarray(matrix[:, columns], np.float32), np.ones(len(logs))
    for seed in range(reweighted):
        model = DecisionTreeRegressor(
            max_leaf_nodes=MAX_LEAVES, max_features=0.7, random_state=seed
        )
        model.fit(block, targets, weights, check_input=False)
        weights[np.abs(model.predict(block) - targets) > 100 * _NEAR_MISS] *= 2
        yield from_sklearn(model, matrix, seconds, columns)


def _best_cut(
    trees: Iterator[Tree], logs: Floats, chances: Floats, costs: Floats, measured: int, zoom: float
) -> Tree:
    """The least expected misfit of the stated times, after a price for each leaf."""
    losses = misfit_table(logs, chances, zoom)[1]
    # Where all times are close, a small gap is the whole finding.
    slight = min(_SLIGHT / zoom, 0.75 * float(np.std(logs @ chances)))

    def cuts_of(tree: Tree) -> tuple[Floats, dict[int, _Cut]]:
        """The loss of each time that could be stated, and the best cut for each count of leaves."""
        leaf = Leaf(tree.rows, tree.seconds)
        if isinstance(tree, Leaf):
            total = losses[tree.rows].sum(axis=0)
            return total, {1: _Cut(float(total.min()), 0.0, leaf)}
        (yes_total, yes_cuts), (no_total, no_cuts) = cuts_of(tree.yes), cuts_of(tree.no)
        total = yes_total + no_total
        cuts = {1: _Cut(float(total.min()), 0.0, leaf)}
        # A question near the root is printed in many rules.
        toll = costs[tree.column] * (1 + _ROOT_TOLL * len(tree.rows) / len(logs))
        for yes_count, yes in yes_cuts.items():
            for no_count, no in no_cuts.items():
                count, loss = yes_count + no_count, yes.loss + no.loss
                if count <= MAX_LEAVES and (count not in cuts or loss < cuts[count].loss):
                    split = Split(tree.rows, tree.seconds, tree.column, yes.tree, no.tree)
                    cuts[count] = _Cut(loss, toll + yes.toll + no.toll, split)
        return total, cuts

    def stating(tree: Tree) -> Tree:
        tree = replace(tree, seconds=best_statement(logs[tree.rows], chances, zoom))
        if isinstance(tree, Leaf):
            return tree
        yes, no = stating(tree.yes), stating(tree.no)
        twins = isinstance(yes, Leaf) and isinstance(no, Leaf) and len(tree.rows) < len(logs)
        if twins and abs(np.log(yes.seconds / no.seconds)) < slight:
            return Leaf(tree.rows, tree.seconds)
        return replace(tree, yes=yes, no=no)

    cuts = [(size, cut) for tree in trees for size, cut in cuts_of(tree)[1].items() if size > 1]
    if not cuts:
        return stating(Leaf(np.arange(len(logs)), 0.0))
    single = float(losses.sum(axis=0).min())
    # As in Schwarz's criterion, so that a candidate cannot win by fitting noise.
    noise_price = np.log(measured) * min(cut.loss for _, cut in cuts) / measured
    # Nor may one stray time pay for a string of leaves.
    price = max(_LEAF_PRICE * single, noise_price, min(_STRAY_PRICE, 0.01 * single))
    return stating(min(cuts, key=lambda c: c[1].loss + price * (c[0] + c[1].toll))[1].tree)


class _Tests:
    """Which splits of measured times could be due to noise."""

    def __init__(self, matrix: Bools, logs: Floats, errors: Floats) -> None:
        self._matrix, self._logs, self._errors = matrix, logs, errors
        self._chances: dict[tuple[bytes, int], float] = {}

    def pruned(self, tree: Tree, keep: bool = False) -> Tree:
        if isinstance(tree, Leaf):
            return tree
        lone = min(len(tree.yes.rows), len(tree.no.rows)) == 1
        doubtful = not keep and self._chance(tree) > _FALSE_SPLITS
        if doubtful and (lone or not self._leads_to_a_clear_split(tree)):
            return Leaf(tree.rows, tree.seconds)
        return replace(tree, yes=self.pruned(tree.yes), no=self.pruned(tree.no))

    def _leads_to_a_clear_split(self, tree: Tree) -> bool:
        return isinstance(tree, Split) and (
            self._chance(tree) < _FALSE_SPLITS / _GROWN_LEAVES
            or any(map(self._leads_to_a_clear_split, (tree.yes, tree.no)))
        )

    def _chance(self, split: Split) -> float:
        """The split's p-value, allowing for every other split that its node could have had."""
        if self._far_beyond_the_errors(split.yes.rows, split.no.rows):
            return 0.0
        key = split.rows.tobytes(), split.column
        if key not in self._chances:
            chance = _chance_of_gap(self._logs[split.yes.rows], self._logs[split.no.rows])
            if chance * self._matrix.shape[1] < _FALSE_SPLITS / _GROWN_LEAVES:
                chance = 0.0  # Clear however many splits there were, and counting them is slow.
            elif chance <= _FALSE_SPLITS:
                chance *= len(distinct_columns(self._matrix[split.rows]))
            self._chances[key] = chance
        return self._chances[key]

    def _far_beyond_the_errors(self, first: Indices, second: Indices) -> bool:
        # Stated errors miss some of the noise, so the gap must also matter, and to 1% of the rows.
        gap = _gap(self._logs[first], self._logs[second])
        if gap < TOLERANCE / 2 or min(len(first), len(second)) < len(self._logs) / 100:
            return False
        error = np.hypot(self._errors[first].mean(), self._errors[second].mean())
        return bool(gap > _CLEAR_ERRORS * error)


def _gap(first: Floats, second: Floats) -> float:
    """The distance of the means, or of the medians if less: an outlier cannot move both."""
    low, high = sorted((np.sort(first), np.sort(second)), key=np.mean)
    return float(min(high.mean() - low.mean(), high[(len(high) - 1) // 2] - low[len(low) // 2]))


def _chance_of_gap(first: Floats, second: Floats) -> float:
    """Student's t-test."""
    gap = _gap(first, second)
    if min(len(first), len(second)) < 2 or gap < 1e-9:
        return 1.0
    freedom = len(first) + len(second) - 2
    variance = (first.var() * len(first) + second.var() * len(second)) / freedom
    error = np.sqrt(variance * (1 / len(first) + 1 / len(second)))
    return float(2 * stdtr(freedom, -gap / max(error, 1e-12)))
