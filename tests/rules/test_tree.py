import numpy as np
import pytest

from dse.rules.noise import FALSE_ALARMS, chance_of_noise
from dse.rules.regression import fit_tree
from dse.rules.score import hits, single_time
from dse.rules.tree import predict


def bits(rows, columns, seed=0):
    return np.random.default_rng(seed).random((rows, columns)) < 0.5


def jitter(rows, size=0.01):
    return np.exp(np.random.default_rng(1).normal(0, size, rows))


def columns_of(tree):
    return {column for leaf in tree for column, _ in leaf.path}


def test_many_effects_give_sixteen_leaves_that_part_the_rows():
    matrix = bits(800, 8)
    tree = fit_tree(matrix, 1.2 ** matrix.sum(axis=1))
    assert len(tree) == 16
    assert sorted(row for leaf in tree for row in leaf.rows) == list(range(800))


def test_noise_and_outliers_below_a_real_split_are_pruned():
    matrix = bits(300, 30)
    seconds = np.where(matrix[:, 7], 1.0, 1.5) * jitter(300, 0.03)
    seconds[:3] *= 1.4
    assert columns_of(fit_tree(matrix, seconds, error=None)) == {7}


def test_a_split_that_pays_off_only_through_the_next_is_kept():
    matrix = bits(400, 3)
    seconds = np.where(matrix[:, 0], 3.0, np.where(matrix[:, 1] ^ matrix[:, 2], 1.0, 1.4))
    assert hits(predict(fit_tree(matrix, seconds * jitter(400), error=0.01), matrix), seconds).all()


def test_the_first_of_equal_columns_is_used():
    column = bits(60, 1)
    matrix = np.hstack([~column, *[column] * 9])
    seconds = np.where(column[:, 0], 1.0, 2.0)
    tree = fit_tree(matrix, seconds)
    assert columns_of(tree) == {0}
    assert predict(tree, matrix) == pytest.approx(seconds)


def test_one_column_among_thousands_is_found():
    matrix = bits(150, 3000)
    seconds = np.where(matrix[:, 2900], 1.0, 1.2) * jitter(150)
    assert chance_of_noise(matrix, seconds) <= FALSE_ALARMS
    assert columns_of(fit_tree(matrix, seconds, error=None)) == {2900}


@pytest.mark.parametrize(("error", "columns"), [(0.002, {0, 1}), (0.2, {0}), (None, {0})])
def test_only_a_precise_time_earns_a_leaf_of_its_own(error, columns):
    matrix = np.column_stack([np.arange(20) < 10, np.arange(20) == 0])
    seconds = np.where(matrix[:, 0], 1.0, 2.0) * np.where(matrix[:, 1], 0.8, 1) * jitter(20, 0.002)
    assert columns_of(fit_tree(matrix, seconds, error)) == columns


def test_the_stated_time_covers_more_than_the_median_or_the_mean():
    seconds = np.repeat([1.0, 1.07, 1.6], [45, 35, 20])
    stated = single_time(seconds)
    assert hits(stated, seconds).sum() == 80
    assert max(hits(centre(seconds), seconds).sum() for centre in (np.median, np.mean)) < 80


def test_a_choice_that_is_ten_times_slower_does_not_hide_smaller_effects():
    matrix = bits(400, 2)
    seconds = np.where(matrix[:, 0], 10.0, np.where(matrix[:, 1], 1.0, 1.08))
    assert columns_of(fit_tree(matrix, seconds)) == {0, 1}


def test_an_anchor_gets_a_rule_that_states_its_time_and_spoils_no_other():
    matrix = bits(1000, 12)
    matrix[:, 11] = np.arange(1000) < 3
    seconds = 1.1 ** matrix[:, :5].sum(axis=1) * np.where(matrix[:, 11], 0.8, 1)
    plain = hits(predict(fit_tree(matrix, seconds), matrix), seconds)
    anchored = hits(predict(fit_tree(matrix, seconds, anchors=[0]), matrix), seconds)
    assert (plain[0], anchored[0]) == (False, True)
    assert anchored.mean() > plain.mean() - 0.15


@pytest.mark.parametrize(("mistaken", "columns"), [(2, {1}), (60, {0})])
def test_an_awkward_column_is_asked_only_if_no_plain_one_will_do(mistaken, columns):
    exact = bits(400, 1)[:, 0]
    matrix = np.column_stack([exact, exact ^ (np.arange(400) < mistaken)])
    seconds = np.where(exact, 1.0, 1.3) * jitter(400, 0.05)
    tree = fit_tree(matrix, seconds, 0.05, awkward=np.array([True, False]))
    assert columns_of(tree) == columns
