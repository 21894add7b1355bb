"""A tree for times that are known only as distributions, as a model's predictions are.

It minimises the expected misfit of the stated times, plus a price for each leaf. A greedy tree
wastes leaves, so at each node the few best questions are tried, each finished greedily.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dse.rules.arrays import Bools, Floats, Indices
from dse.rules.score import TOLERANCE, misfit
from dse.rules.tree import MAX_LEAVES, Leaf, Split, Tree

_LEAF_PRICE = 0.002  # As a share of the misfit of a single rule.
_QUESTIONS = 12
_PLAIN_QUESTIONS = 3
_ROOT_TOLL = 3.0
_CLEAR_ERRORS = 3.0
_BINS = 120


class _Plan(NamedTuple):
    cost: float
    leaves: int
    rows: Indices
    column: int = -1
    sides: tuple["_Plan", ...] = ()


def fit_tree(
    matrix: Bools,
    reading_cost: Floats,
    logs: Floats,
    chances: Floats,
    measured: int,
    thorough: bool = True,
) -> Tree:
    """Each row of `logs` holds a schedule's possible log times, with their `chances`.

    Asking a column costs as much as `reading_cost` further leaves. Every leaf holds one of the
    first `measured` rows. Of equally good columns, the first is used.
    """
    search = _Search(matrix, reading_cost, logs, chances, measured)
    everything = np.arange(len(matrix))
    # Whether to have rules at all is for a test of the measurements to say.
    for _ in range(3):
        if search.plan(everything, thorough).leaves == 1:
            search.scale_price(0.5)
    while (plan := search.plan(everything, thorough)).leaves > MAX_LEAVES:
        search.scale_price(1 + 0.1 * (plan.leaves - MAX_LEAVES + 1))
    return search.tree(plan)


def without_noise(tree: Tree, measured: int, noise: float) -> Tree:
    """Join sibling leaves below the root whose gap the `noise` of log times could have made."""

    def joined(node: Tree) -> Tree:
        if isinstance(node, Leaf):
            return node
        yes, no = joined(node.yes), joined(node.no)
        if node is not tree and isinstance(yes, Leaf) and isinstance(no, Leaf):
            error = noise * np.sqrt(sum(1 / np.sum(side.rows < measured) for side in (yes, no)))
            if abs(np.log(yes.seconds / no.seconds)) < _CLEAR_ERRORS * error:
                return Leaf(node.rows, node.seconds)
        return replace(node, yes=yes, no=no)

    return joined(tree)


class _Search:
    def __init__(
        self, matrix: Bools, reading_cost: Floats, logs: Floats, chances: Floats, measured: int
    ) -> None:
        self._reading_cost = reading_cost
        self._matrix = matrix
        self._bits = matrix.astype(np.float32)
        self._logs, self._chances, self._measured = logs, chances, measured
        spread = np.sqrt((((logs - (logs @ chances).mean()) ** 2) @ chances).mean())
        # Where all times are close, smaller differences are worth a rule.
        self._zoom = max(1.0, TOLERANCE / max(1.5 * spread, 1e-4))
        self._losses = self._table(np.arange(len(logs)))[1].astype(np.float32)
        self._floors = self._losses.min(axis=1)
        # As in Schwarz's criterion, so that a leaf cannot pay its way by fitting noise.
        noise_price = self._floors.sum() * np.log(measured) / measured
        self._price = float(max(_LEAF_PRICE * self._losses.sum(axis=0).min(), noise_price))
        self._least_price = self._price / 2
        self._questions: dict[bytes, tuple[float, list[int]]] = {}
        self._plans: dict[tuple[bytes, bool], _Plan] = {}

    def scale_price(self, factor: float) -> None:
        self._price *= factor
        self._plans.clear()

    def plan(self, rows: Indices, thorough: bool) -> _Plan:
        key = rows.tobytes()
        if (key, thorough) not in self._plans:
            if key not in self._questions:
                self._questions[key] = self._examine(rows)
            loss, columns = self._questions[key]
            plans = [_Plan(loss + self._price, 1, rows)]
            if columns:
                tried = columns if thorough else columns[:1]
                split = min((self._split(rows, c, False) for c in tried), key=lambda p: p.cost)
                plans.append(split)
                if thorough and split.cost < plans[0].cost + self._price:
                    plans.append(self._split(rows, split.column, True))
            self._plans[key, thorough] = min(plans, key=lambda plan: plan.cost)
        return self._plans[key, thorough]

    def tree(self, plan: _Plan) -> Tree:
        grid, losses = self._table(plan.rows)
        seconds = float(np.exp(grid[losses.sum(axis=0).argmin()]))
        if not plan.sides:
            return Leaf(plan.rows, seconds)
        return Split(plan.rows, seconds, plan.column, *map(self.tree, plan.sides))

    def _split(self, rows: Indices, column: int, thorough: bool) -> _Plan:
        side = self._matrix[rows, column]
        yes, no = self.plan(rows[side], thorough), self.plan(rows[~side], thorough)
        cost = yes.cost + no.cost + float(self._toll(rows, column))
        return _Plan(cost, yes.leaves + no.leaves, rows, column, (yes, no))

    def _examine(self, rows: Indices) -> tuple[float, list[int]]:
        """The loss as one leaf, and the questions worth trying, best first."""
        losses = self._losses[rows]
        total = losses.sum(axis=0)
        loss = float(total.min())
        if loss - self._floors[rows].sum() <= self._least_price:
            return loss, []
        timed = self._matrix[rows[rows < self._measured]]
        columns = np.flatnonzero(timed.any(axis=0) & ~timed.all(axis=0))
        yes = self._bits[rows][:, columns].T @ losses
        after = yes.min(axis=1) + (total - yes).min(axis=1) + self._toll(rows, columns)
        ranked = columns[np.argsort((after / loss).round(4), kind="stable")]
        # The plainest questions get a try even where others promise more in one step.
        plainest = ranked[self._reading_cost[ranked] == 0][:_PLAIN_QUESTIONS]
        distinct: dict[bytes, int] = {}
        for column in ranked:
            side = self._matrix[rows, column]
            distinct.setdefault((side ^ side[0]).tobytes(), int(column))
            if len(distinct) == _QUESTIONS:
                break
        return loss, list(dict.fromkeys([*distinct.values(), *map(int, plainest)]))

    def _toll(self, rows: Indices, columns: Indices | int) -> Floats:
        # A question near the root is printed in many rules.
        reach = 1 + _ROOT_TOLL * len(rows) / len(self._matrix)
        toll: Floats = self._reading_cost[columns] * self._price * reach
        return toll

    def _table(self, rows: Indices) -> tuple[Floats, Floats]:
        """Log times that could be stated, and each row's expected misfit for each of them."""
        logs, chances = self._logs[rows], self._chances
        means = logs @ chances
        step = max(float(np.ptp(means)) / (_BINS - 1), 1e-9)
        grid = means.min() + step * np.arange(_BINS)
        # Chances are gathered in bins that reach past the means, at the same fineness or coarser.
        reach = 2 * TOLERANCE / self._zoom
        centres = np.linspace(grid[0] - reach, grid[-1] + reach, 2 * _BINS)
        bins = np.rint((logs - centres[0]) / (centres[1] - centres[0])).clip(0, len(centres) - 1)
        cells = bins.astype(int) + len(centres) * np.arange(len(rows))[:, None]
        gathered = np.bincount(cells.ravel(), np.tile(chances, len(rows)), len(rows) * len(centres))
        errors = self._zoom * (centres[:, None] - grid)
        return grid, gathered.reshape(len(rows), -1) @ misfit(errors)
