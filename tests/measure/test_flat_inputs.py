"""Solvers start from flat fields, where a stale or misplaced cell has the right value anyway."""

import numpy as np
import pytest

import dse
from dse.measure.checking.other_inputs import roughened
from dse.space.encoding import arrange
from tests.measure.benches import open_bench, verdict

pytestmark = pytest.mark.mpi
N = 16
CUT = {"launch of sweep": "in pieces"}


def objection(program, decisions):
    with open_bench("python", program) as (bench, space):
        return verdict(bench, arrange(space, decisions))


def exchange(p, field):
    last, ghost = field.part("last", np.s_[N : N + 1]), field.part("ghost", np.s_[:1])
    p.exchange(last, ghost, to=0, source=0, blocking=True)


def hot_spot():
    return np.eye(N + 2)[N // 2]


@pytest.mark.parametrize("start", [np.ones(N + 2), np.arange(N + 2.0) % N])
def test_a_forgotten_read_of_a_halo_that_was_already_right_is_found(start):
    p = dse.Program("halo")
    u, y = p.input("u", start), p.buffer("y", N)
    exchange(p, u)
    p.kernel(
        "sweep",
        lambda y, u: np.add(u[:-2], u[1:-1], out=y),
        args=(dse.writes(y), dse.reads(u, np.s_[1 : N + 1])),
    )
    assert "depend on each other" in objection(p, {})


def swept(kernel, start, in_place=False):
    p, rows = dse.Program("swept"), dse.Range(1, N + 1)
    old = p.input("old", start)
    new = old if in_place else p.input("new", start.copy())
    marked = dse.writes(new, rows), dse.reads(old, rows.widened(1))
    p.kernel("sweep", kernel, args=(*marked, rows.start, rows.stop))
    exchange(p, new)
    return p


def average(new, old, start, stop):
    new[start:stop] = (old[start - 1 : stop - 1] + old[start + 1 : stop + 1]) / 2


def from_the_top(new, old, start, stop):
    new[start:stop] = old[: stop - start]


@pytest.mark.parametrize("start", [hot_spot(), np.full(N + 2, 300.0), np.arange(N + 2.0)])
def test_an_in_place_stencil_stays_whole_and_an_honest_one_is_cut(start):
    assert objection(swept(average, start, in_place=True), {}) == ""
    assert "cut is not advised" in objection(swept(average, start, in_place=True), CUT)
    assert objection(swept(average, start), CUT) == ""


def test_a_kernel_that_reads_the_wrong_rows_of_a_uniform_field_stays_whole():
    assert "cut is not advised" in objection(swept(from_the_top, np.ones(N + 2)), CUT)


def test_small_indices_truncate_as_before_and_infinities_stay():
    values = np.array([0, 0, 3, 3, 7, np.inf], np.float32)
    rough = roughened(values, rank=0)
    assert rough.dtype == values.dtype
    assert len(set(rough)) == len(values)
    np.testing.assert_array_equal(np.trunc(rough), values)
