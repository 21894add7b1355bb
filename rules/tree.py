"""A tree of yes/no questions, held as the list of its leaves."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dse.rules.arrays import Bools, Floats, Indices

MAX_LEAVES = 16
Path = tuple[tuple[int, bool], ...]  # From the root: columns, each with its answer.


class Leaf(NamedTuple):
    path: Path
    rows: Indices  # Of the training data.
    seconds: float


Tree = list[Leaf]


def predict(tree: Tree, matrix: Bools) -> Floats:
    """The time that each row's leaf states."""
    stated = np.empty(len(matrix))
    for leaf in tree:
        columns = [column for column, _ in leaf.path]
        answers = [answer for _, answer in leaf.path]
        stated[np.all(matrix[:, columns] == answers, axis=1)] = leaf.seconds
    return stated


def from_sklearn(
    model: Any, matrix: Bools, columns: Indices, time_of: Callable[[Indices], float]
) -> Tree:
    """The leaves of a tree that was fitted to some `columns`. Each states the time of its rows.

    Where several columns part a node's rows alike, scikit-learn picks one at random. The first is
    taken here, so callers put their most readable columns first.
    """
    nodes = model.tree_

    def leaves(node: int, path: Path, rows: Indices) -> Iterator[Leaf]:
        if nodes.feature[node] < 0:
            yield Leaf(path, rows, time_of(rows))
            return
        block = matrix[rows, : columns[nodes.feature[node]] + 1]
        agree = block == block[:, -1:]
        column = int(np.argmax((agree == agree[0]).all(axis=0)))
        for answer in (True, False):
            children = nodes.children_right if answer == agree[0, column] else nodes.children_left
            side = rows[block[:, column] == answer]
            yield from leaves(children[node], (*path, (column, answer)), side)

    return list(leaves(0, (), np.arange(len(matrix))))
