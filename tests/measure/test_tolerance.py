"""What is close enough to the right answer."""

import numpy as np
import pytest

import dse
from tests.measure.rivals import double, verdict_on_rival, verdicts

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_step_may_be_reordered_but_not_skipped(dtype, rng):
    def step(order, rows=slice(None)):
        def kernel(terms, w):
            for term in terms[order]:
                w[rows] -= term[rows]

        return kernel

    terms = rng.uniform(0.01, 0.02, (10, 100)) * np.finfo(dtype).eps ** 0.5
    p, ahead = dse.Program("step"), slice(None)
    terms, w = p.inputs(terms=terms.astype(dtype), w=1 + rng.random(100, dtype))
    ways = {
        "whole": step(ahead),
        "back": step(slice(None, None, -1)),
        "short": step(ahead, slice(99)),
    }
    p.kernel("op", ways, reads=terms, updates=w)
    back, short = verdicts(p, "op", "back", "short")
    assert back == "" and "'w' differs in 1 of 100" in short


def test_huge_values_that_no_input_moves_do_not_excuse_the_others():
    def spread(x, y):
        y[:] = x * np.where(x < 3, 1, 1e20)

    def rival(x, y):
        spread(x, y)
        y[0] += 1e-3

    assert "1 of 99" in verdict_on_rival(np.arange(1, 100), spread, rival, 99, float)


@pytest.mark.parametrize("huge_columns", [1, 32, 63])
@pytest.mark.parametrize("factor", [0, 1 + 1e-6])
def test_huge_values_do_not_excuse_the_others(huge_columns, factor, rng):
    x = 1 + rng.random((64, 64))
    x[:, :huge_columns] = 1e20

    def masked(x, y):
        y[...] = np.where(x == 1e20, 1e20, 2 * x)

    def rival(x, y):
        masked(x, y)
        y[5, -1] *= factor

    assert "'y' differs in 1 of" in verdict_on_rival(x, masked, rival)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cancelled", [0, 1, 100, 200])
def test_a_sum_may_be_reordered_but_not_lose_a_term(dtype, cancelled, rng):
    x = rng.standard_normal((200, 500))
    x[:cancelled] -= x[:cancelled].mean(axis=1, keepdims=True)
    x = x.astype(dtype)

    def pairwise(x, y):
        x.sum(axis=1, out=y)

    def backwards(x, y):
        y[:] = x[:, ::-1].cumsum(axis=1)[:, -1]

    assert verdict_on_rival(x, pairwise, backwards, 200) == ""
    assert "differs" in verdict_on_rival(x, pairwise, lambda x, y: pairwise(x[:, 1:], y), 200)


@pytest.mark.parametrize("others", [np.zeros(50), np.arange(1.0, 3)])
@pytest.mark.parametrize("dtype", [float, int])
def test_a_fill_value_excuses_neither_zeros_nor_cells_that_no_input_moves(others, dtype):
    def filled(extra):
        def kernel(x, y):
            y[:] = 1e20
            y[: others.size] = x + extra

        return kernel

    found = verdict_on_rival(others.astype(dtype), filled(0), filled(1e-3), 100, float)
    assert f"differs in {others.size} of 100" in found


def test_a_fill_value_that_is_masked_out_excuses_nothing(rng):
    x, fill = 1 + rng.random(10_000, np.float32), np.float32(1e20)
    x[7] = fill

    def mean(factor):
        return lambda x, y: y.fill(np.where(x == fill, 0, x).mean() * factor)

    assert "differs" in verdict_on_rival(x, mean(1), mean(1.01), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 200_000), (100, 2_000)])
def test_long_sums_of_large_products_may_cancel_in_any_order(dtype, shape, rng):
    half = rng.uniform(1e6, 2e6, shape)
    x = np.hstack([half, -half[:, ::-1]]).astype(dtype)

    def pairwise(x, y):
        (x * abs(x)).sum(axis=1, out=y)

    def serial(x, y):
        y[:] = (x * abs(x)).cumsum(axis=1)[:, -1]

    assert verdict_on_rival(x, pairwise, serial, shape[0]) == ""
    assert "differs" in verdict_on_rival(x, pairwise, lambda x, y: serial(x[:, 9:], y), shape[0])


def test_a_nudged_position_stays_inside_the_domain():
    seen = []

    def look(x, y):
        seen.append(x.max())
        y[:] = x

    x = np.linspace(0.5, np.nextafter(1, 0), 20)
    assert "differs" in verdict_on_rival(x, look, double)
    assert len(set(seen)) > 1 and max(seen) < 1


def test_a_jump_at_the_inputs_widens_no_tolerance():
    def steps(x, y):
        y[:] = np.where(x > 3, 2.0, 1.0)

    def rival(x, y):
        steps(x, y)
        y[3] += 1e-6

    assert "at [3]" in verdict_on_rival(np.arange(8.0), steps, rival)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize(
    "expected",
    [
        {},
        {"rtol": 0, "atol": 0},
        {"reference": 2.0**62},
        {"reference": np.uint64(2**62)},
        {"atol": 0.5},
    ],
)
def test_integers_compare_exactly_at_any_size(dtype, expected):
    def one_more(x, y):
        y[:] = x + dtype(1)

    x = np.full(4, 2**62, dtype)
    assert "4 of 4" in verdict_on_rival(x, np.positive, one_more, **expected)


def test_records_compare_field_by_field():
    x = np.ones(5, np.dtype([("id", "i1"), ("place", "f8", 3)], align=True))

    def moved(by):
        def kernel(x, y):
            y["id"], y["place"] = x["id"], x["place"] + by

        return kernel

    assert verdict_on_rival(x, moved(0), moved(1e-14)) == ""
    assert "'y.place' differs in 15 of 15" in verdict_on_rival(x, moved(0), moved(1e-3))
