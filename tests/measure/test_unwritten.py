"""No kernel passes by leaving a cell as it found it."""

import numpy as np
import pytest

import dse
from dse.space.encoding import arrange
from tests.measure.benches import open_bench
from tests.measure.rivals import double, first_row, rivals, verdict_on_rival, verdicts

pytestmark = pytest.mark.mpi


def idle(*_):
    pass


@pytest.mark.parametrize("declare", ["input", "borrow"])
@pytest.mark.parametrize("dtype", [float, np.int32])
@pytest.mark.parametrize("rival", [idle, first_row])
def test_no_rival_passes_because_the_answer_was_there(declare, dtype, rival):
    p, x = dse.Program("done"), np.arange(36, dtype=dtype).reshape(9, 4)
    y = getattr(p, declare)("y", 2 * x)
    ways = {"whole": double, "rival": rival, "sum": lambda x, y: np.add(x, x, out=y)}
    p.kernel("op", ways, reads=p.input("x", x), writes=y)
    p.expect(y, 2 * x)
    rival, *right = verdicts(p, "op", "rival", "sum", "whole")
    assert "'y' differs" in rival and right == ["", ""]


@pytest.mark.parametrize("then", ["nothing", "an update", "an overwrite"])
def test_a_rival_that_does_not_clear_zeros_is_wrong_whatever_follows(then):
    p = dse.Program("clear")
    y, z = p.input("y", np.zeros(4)), p.buffer("z", 4)
    p.kernel("clear", {"whole": lambda y: y.fill(0), "rival": idle}, writes=y)
    if then == "an update":
        p.kernel("add", lambda y: np.add(y, 3, out=y), updates=y)
    if then == "an overwrite":
        p.kernel("sign", lambda y, z: np.copyto(z, y >= 0), reads=y, writes=z)
        p.kernel("fill", lambda y: y.fill(5), writes=y)
    rival, whole = verdicts(p, "clear", "rival", "whole")
    assert "'y' differs in 4 of 4" in rival and whole == ""


@pytest.mark.parametrize(("first", "step"), [(0.0, 0.0), (7, 0), (7.0, 0.0)])
def test_an_update_that_happens_to_change_nothing_excuses_no_rival(first, step):
    def update(x, y):
        y[:] = np.maximum(y, first) + x

    p = dse.Program("still")
    x, y = p.inputs(x=np.full(4, step), y=np.full(4, first))
    p.kernel("op", {"whole": update, "rival": idle, "twin": update}, reads=x, updates=y)
    rival, twin = verdicts(p, "op", "rival", "twin")
    assert "'y' differs" in rival and twin == ""


def test_a_rival_of_an_op_that_never_has_work_is_not_passed():
    p = dse.Program("idle")
    ways = {"whole": lambda y: np.abs(y, out=y), "rival": idle}
    p.kernel("op", ways, updates=p.input("y", np.arange(1.0, 5)))
    with open_bench("python", p) as (bench, space):
        assert bench.measure(arrange(space)).status == "ok"
        trial = bench.measure(arrange(space, {"op": "rival"}))
    assert trial.status == "failed" and "'rival' of op changes nothing" in trial.message


def test_a_boundary_that_no_kernel_writes_keeps_the_users_values():
    def inner(x, y):
        y[1:-1] = 2 * x[1:-1]

    def with_boundary(x, y):
        inner(x, y)
        y[0] = y[-1] = 9

    p = dse.Program("boundary")
    x, y = p.inputs(x=np.arange(6.0), y=np.full(6, 9.0))
    p.kernel("op", {"inner": inner, "all": with_boundary}, reads=x, writes=y)
    assert verdicts(p, "op", "all", "inner") == ["", ""]


def test_the_imaginary_part_must_be_written_too():
    def real_only(x, y):
        y.real = 2 * x.real

    assert "4 of 4 places (4 NaN" in verdict_on_rival(np.ones(4, complex), double, real_only)


@pytest.mark.parametrize("value", [True, np.int8(42)])
def test_a_skipped_cell_cannot_pass_by_equalling_the_poison(value):
    def copy(x, y):
        y[:] = x

    found = verdict_on_rival(np.full(4, value), copy, lambda x, y: copy(x[1:], y[1:]))
    assert "1 of 4 places (1 perhaps never written)" in found


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize("stated", [True, False])
def test_cells_that_nothing_writes_are_counted(dtype, stated):
    options = {"rtol": None} if stated else {}
    program = rivals(np.ones((100, 32), dtype), first_row, first_row, **options)
    with open_bench("python", program) as (bench, space):
        trial = bench.measure(arrange(space))
    assert trial.status == "ok"
    assert "3,168 of the 3,200 checked cells of 'y' are NaN or never written" in trial.message


@pytest.mark.parametrize("stated", [True, False])
def test_a_cell_must_be_written_even_if_its_answer_is_nan(stated):
    x = np.array([1, np.nan, 3])
    options = {"reference": 2 * x} if stated else {}
    found = verdict_on_rival(x, double, lambda x, y: double(x[::2], y[::2]), **options)
    assert "1 of 3 places (1 perhaps never written)" in found


def test_cells_that_no_op_claims_are_no_cause_for_a_warning():
    p = dse.Program("ghosts")
    inner = p.buffer("y", 6).part("inner", slice(1, 5))
    p.kernel("op", double, reads=p.input("x", np.ones(4)), writes=inner)
    with open_bench("python", p) as (bench, space):
        trial = bench.measure(arrange(space))
    assert (trial.status, trial.message) == ("ok", "")


@pytest.mark.parametrize("rows", [np.s_[:2], np.s_[2:]])
def test_an_expected_part_with_no_number_in_it_is_refused_wherever_it_lies(rows):
    p = dse.Program("blank")
    part = p.buffer("y", 4).part("some", rows)
    p.kernel("op", idle, writes=part)
    p.expect(part, rtol=1e-3)
    with open_bench("python", p) as (bench, space):
        assert "nothing but NaN" in bench.measure(arrange(space)).message


def test_a_result_with_no_number_is_traced_to_the_op_that_wrote_nothing():
    p = dse.Program("returned")
    x, (y, z) = p.input("x", np.ones(4)), p.buffers(y=4, z=4)
    p.kernel("forgetful", lambda x, y: 2 * x, reads=x, writes=y)
    p.kernel("double", double, reads=y, writes=z)
    with open_bench("python", p) as (bench, space):
        message = bench.measure(arrange(space)).message
    assert "cells in 'z'" in message and "It starts in 'y', after forgetful" in message
