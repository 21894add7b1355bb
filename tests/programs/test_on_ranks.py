"""The bundled programs on 1 to 4 real ranks, against references that share no code with them."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, ndimage, optimize, sparse, stats

from dse.program.ranks.standin import on_ranks
from dse.programs.spmv import band_rows
from dse.programs.train import train
from dse.programs.values import value_at
from tests.jobs import run_ranks
from tests.plans import plan_without_mpi
from tests.programs.cases import CASES, CG_STEPS, MATRICES, NETWORK, write_inputs

pytestmark = pytest.mark.mpi


RANKS = [2, *(pytest.param(count, marks=pytest.mark.slow) for count in (1, 3, 4))]


@pytest.fixture(scope="module", params=RANKS, ids="{} ranks".format)
def job(request, tmp_path_factory):
    ranks, folder = request.param, tmp_path_factory.mktemp("job")
    write_inputs(folder)
    run_ranks(ranks, Path(__file__).with_name("job.py"), folder)
    outcomes = pickle.loads((folder / f"{ranks}.pickle").read_bytes())
    return SimpleNamespace(ranks=ranks, folder=folder, outcomes=outcomes)


def of_each_rank(job, case, buffer):
    return [arrays[buffer] for arrays in job.outcomes[case]["arrays"]]


def joined(job, case, buffer):
    return np.concatenate(of_each_rank(job, case, buffer))


@pytest.mark.parametrize("case", CASES)
def test_the_program_as_written_its_baseline_and_random_schedules_are_right(job, case):
    assert set(job.outcomes[case]["problems"]) == {""}


@pytest.mark.parametrize("case", [name for name, case in CASES.items() if case.breakable])
def test_a_kernel_that_slips_on_one_rank_is_caught(job, case):
    trial = job.outcomes[case]["broken"]
    assert trial.status == "wrong"
    assert "differs in" in trial.message


@pytest.mark.parametrize("matrix", [*MATRICES, "wide, staged", "one row, staged"])
def test_spmv_matches_scipy(job, matrix):
    x, y = (joined(job, f"spmv {matrix}", name) for name in "xy")
    assert_allclose(y, sparse.csr_array(MATRICES[matrix.split(",")[0]]) @ x, atol=1e-12)


def test_spmv_of_the_band_matches_scipy_on_the_matrix_as_one_rank_makes_it(job):
    (whole,) = on_ranks(1, lambda comm: band_rows(comm, 50, 10, 50 // job.ranks, 3))
    x, y = (joined(job, "spmv band", name) for name in "xy")
    assert_allclose(y, whole @ x, atol=1e-12)


@pytest.mark.parametrize(("neighbours", "connectivity"), [(6, 1), (26, 3)])
def test_halo_matches_scipy_on_the_whole_grid(job, neighbours, connectivity):
    def whole(cubes):
        layout = (2, 2, 1) if job.ranks == 4 else (job.ranks, 1, 1)
        return np.block(
            [[[cubes[rank]] for (rank,) in row] for row in np.arange(job.ranks).reshape(layout)]
        )

    case = f"halo {neighbours}"
    grid = whole([cube[1:-1, 1:-1, 1:-1] for cube in of_each_rank(job, case, "grid")])
    stencil = ndimage.generate_binary_structure(3, connectivity) / (neighbours + 1)
    assert len(np.unique(grid)) == grid.size
    assert_allclose(
        whole(of_each_rank(job, case, "next")), ndimage.correlate(grid, stencil, mode="wrap")
    )


def test_cg_takes_the_steps_of_the_textbook_method(job):
    matrix = MATRICES["definite"]
    x, residual = np.zeros(len(matrix)), np.ones(len(matrix))
    direction = residual
    for _ in range(CG_STEPS):
        squared = residual @ residual
        step = squared / (direction @ matrix @ direction)
        x, residual = x + step * direction, residual - step * matrix @ direction
        direction = residual + residual @ residual / squared * direction
    assert_allclose(joined(job, "cg solve", "x"), x, atol=1e-9)


@pytest.mark.parametrize(("case", "keep"), [("pipeline pass", 1), ("pipeline pass, filtered", 0.5)])
def test_repeating_the_pipeline_passes_over_the_whole_file(job, case, keep):
    contents = (job.folder / "data.bin").read_bytes()
    x = np.frombuffer(contents + bytes(-len(contents) % 8), np.int64) / 2**63
    x = x[np.abs(x) <= keep]
    a, b, c, d = value_at(np.arange(4))
    total = np.sum(a * x**4 + b * x**3 + c * x**2 + d * x)
    assert_allclose(joined(job, case, "total"), [total] * job.ranks, rtol=1e-11)


def test_repeating_jacobi_matches_scipy_on_the_whole_grid(job):
    grid = value_at(np.arange((3 * job.ranks + 2) * 5)).reshape(-1, 5)
    cross, residuals = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4, []
    for _ in range(6):
        inside = ndimage.correlate(grid, cross)[1:-1, 1:-1]
        residuals.append(np.sum((inside - grid[1:-1, 1:-1]) ** 2))
        grid[1:-1, 1:-1] = inside
    for rank, arrays in enumerate(job.outcomes["jacobi solve"]["arrays"]):
        assert_allclose(arrays["even"], grid[3 * rank : 3 * rank + 5])
        assert_allclose(arrays["residuals"][:2], residuals[-2:])


def test_transpose_matches_scipy_on_the_whole_fields(job):
    x, y = (np.concatenate(of_each_rank(job, "transpose", name), axis=1) for name in "xy")
    assert_allclose(y.swapaxes(1, 2), fft.fft2(x), atol=1e-12)


def test_train_descends_the_slope_that_finite_differences_give(job):
    x, y = (joined(job, "train", name) for name in "xy")
    declared = plan_without_mpi(train, 1, NETWORK)[0].draft.buffers
    start = next(each.buffer.initial for each in declared if each.buffer.name == "weights")

    def loss(weights):
        values = x
        for layer in weights.reshape(start.shape):
            values = (values @ layer).clip(0)
        return np.mean((values - y) ** 2)

    slope = optimize.approx_fprime(start.ravel(), loss).reshape(start.shape)
    assert all(np.abs(layer).max() > 1e-3 for layer in slope)
    assert len(np.unique(x)) == x.size
    for arrays in job.outcomes["train"]["arrays"]:
        assert_allclose(arrays["gradients"], slope, atol=1e-6)
        assert_allclose(arrays["weights"], start - 0.1 * slope, atol=1e-6)


def test_the_noise_on_the_gradients_is_gaussian_with_the_spread_asked_for(job):
    first, *others = of_each_rank(job, "train on noise", "gradients")
    assert stats.kstest(first.ravel() / 1000, "norm").pvalue > 0.01
    assert all(np.array_equal(first, other) for other in others)


def test_lookup_gives_rows_of_every_ranks_table(job):
    tables = of_each_rank(job, "lookup", "table")
    owners = {row.tobytes(): rank for rank, table in enumerate(tables) for row in table}
    assert len(owners) == sum(map(len, tables))
    for out in of_each_rank(job, "lookup", "out"):
        assert {owners[row.tobytes()] for row in out} == set(range(job.ranks))
