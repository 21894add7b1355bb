"""A tree of yes/no questions whose leaves state a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.rules.arrays import Bools, Floats, Indices

MAX_LEAVES = 16
Path = tuple[tuple[int, bool], ...]  # Columns, each with its answer.


@dataclass(frozen=True, eq=False)
class Leaf:
    rows: Indices  # Of the training data.
    seconds: float


@dataclass(frozen=True, eq=False)
class Split:
    rows: Indices
    seconds: float
    column: int
    yes: "Tree"
    no: "Tree"


Tree = Leaf | Split


def leaves(tree: Tree, path: Path = ()) -> Iterator[tuple[Leaf, Path]]:
    if isinstance(tree, Leaf):
        yield tree, path
    else:
        yield from leaves(tree.yes, (*path, (tree.column, True)))
        yield from leaves(tree.no, (*path, (tree.column, False)))


def predict(tree: Tree, matrix: Bools) -> Floats:
    """The time that each row's leaf states."""
    if isinstance(tree, Leaf):
        return np.full(len(matrix), tree.seconds)
    return np.where(matrix[:, tree.column], predict(tree.yes, matrix), predict(tree.no, matrix))


def from_sklearn(model: Any, matrix: Bools, seconds: Floats, columns: Indices) -> Tree:
    """The shape of a tree that was fitted to some `columns`, with the median at each node.

    Where several columns part a node's rows alike, scikit-learn picks one at random. The first is
    taken here, so callers put their most readable columns first.
    """
    nodes = model.tree_

    def convert(node: int, rows: Indices) -> Tree:
        median = float(np.median(seconds[rows]))
        if nodes.feature[node] < 0:
            return Leaf(rows, median)
        block = matrix[rows, : columns[nodes.feature[node]] + 1]
        agree = block == block[:, -1:]
        column = int(np.argmax((agree == agree[0]).all(axis=0)))
        children = nodes.children_right[node], nodes.children_left[node]
        yes, no = children if agree[0, column] else children[::-1]
        side = block[:, column]
        return Split(rows, median, column, convert(yes, rows[side]), convert(no, rows[~side]))

    return convert(0, np.arange(len(seconds)))
