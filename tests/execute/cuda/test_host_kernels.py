"""The bundled CUDA C, built for the host, against SciPy and NumPy on grids of any size."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage, sparse

from tests.execute.cuda.devices import need_compiler
from tests.execute.cuda.double.arrays import asarray
from tests.execute.cuda.double.kernels import RawKernel
from tests.jobs import ROOT


@pytest.fixture(params=[(1, 32), (3, 96), (2, 1024)], ids=str)
def launch(request):
    """Runs a kernel, and returns its array arguments as it left them."""
    need_compiler()
    blocks, threads = request.param

    def run(folder, function, *arguments, shared=0):
        code = next((ROOT / folder).glob("*.cu")).read_text()
        given = [asarray(each) if isinstance(each, np.ndarray) else each for each in arguments]
        given = [np.int32(each) if type(each) is int else each for each in given]
        RawKernel(code, function)((blocks,), (threads,), tuple(given), shared_mem=shared)
        return [each.get() for each in given if hasattr(each, "get")]

    return run


def unwritten(*shape):
    return np.full(shape, np.nan)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("function", ["csr_thread", "csr_warp"])
def test_products(launch, function, rng):
    # Rows of every length from none to over four warps.
    dense = rng.normal(size=(131, 140)) * (rng.permuted(np.tri(131, 140, -1), axis=1))
    matrix, x = sparse.csr_array(dense), rng.normal(size=140)
    arrays = matrix.indptr, matrix.indices, matrix.data
    close(launch("programs/spmv", function, *arrays, x, unwritten(131), 131)[-1], matrix @ x)


def test_gather_and_add(launch, rng):
    a, b = rng.normal(size=(2, 333))
    index = rng.integers(0, 333, 500, np.int32)
    close(launch("programs/spmv", "gather", a, index, unwritten(500), 500)[-1], a[index])
    close(launch("programs/spmv", "add", a, b, unwritten(333), 333)[-1], a + b)


@pytest.mark.parametrize(("size", "neighbours"), [(1, 6), (2, 26), (7, 6), (7, 26)])
def test_stencil(launch, size, neighbours, rng):
    grid, result = rng.normal(size=(size + 2,) * 3), unwritten(size, size, size)
    for function in ("interior", "boundary"):
        result = launch("programs/halo", function, grid, result, size, neighbours)[-1]
    weights = ndimage.generate_binary_structure(3, 1 if neighbours == 6 else 3) / (neighbours + 1)
    close(result, ndimage.correlate(grid, weights)[1:-1, 1:-1, 1:-1])


def test_pack_and_unpack(launch, rng):
    grid = rng.normal(size=(8, 8, 8))
    for way in product((-1, 0, 1), repeat=3):
        side = grid[tuple({-1: 1, 0: slice(1, 7), 1: 6}[step] for step in way)]
        packed = launch("programs/halo", "pack", grid, unwritten(side.size), 6, *way)[-1]
        close(packed, side.ravel())
        expected = grid.copy()
        expected[tuple({-1: 0, 0: slice(1, 7), 1: 7}[step] for step in way)] = -side
        close(launch("programs/halo", "unpack", -packed, grid, 6, *way)[-1], expected)


def test_cg_dots_and_updates(launch, rng):
    r, w = rng.normal(size=(2, 1000))
    (dots,) = launch("programs/cg", "clear_dots", unwritten(2))
    close(launch("programs/cg", "add_dots", r, w, dots, 1000)[-1], [r @ r, w @ r])
    scalars = launch("programs/cg", "next_scalars", np.array([6.0, 5]), np.array([4.0, 0, 3]))[-1]
    close(scalars, [3, 2, 6])
    close(launch("programs/cg", "turn", scalars, r, w, 1000)[-1], r + 2 * w)
    close(launch("programs/cg", "advance", scalars, r, w, 1000, -1.0)[-1], w - 3 * r)


def test_pipeline_transform_and_reduce(launch, rng):
    words, terms, count = rng.integers(-9, 9, 1001), rng.normal(size=4), np.int64(1001)
    values = launch("programs/pipeline", "transform", terms, words, unwritten(1001), count, 4)[-1]
    close(values, np.polyval([*terms, 0], words))
    sums = launch("programs/pipeline", "reduce", values, unwritten(100), count, 100)[-1]
    close(sums, np.bincount(np.arange(1001) % 100, values))


@pytest.mark.parametrize("room", [0, 430, 1001])
def test_pipeline_sift_keeps_or_sums_every_word_that_passes(launch, room, rng):
    words, terms = rng.integers(-(2**63), 2**63, 1001), np.array([2.0**-126, 2.0**-63])
    sizes = np.int64(1001), np.int64(room), 10, 2, 0.5
    *_, rest, kept = launch(
        "programs/pipeline", "sift", terms, words, unwritten(10), np.full(1001, -1), *sizes
    )
    passed = words[np.abs(words) <= 2**62]
    spilled = np.setdiff1d(passed, kept)
    assert np.count_nonzero(kept[:room]) + len(spilled) == len(passed)
    assert (len(spilled) == 0) == (room == 1001)
    close(rest.sum(), np.polyval([*terms, 0], spilled).sum())


def test_jacobi_relax_and_add_rows(launch, rng):
    old = rng.normal(size=(7, 302))
    _, new, changes = launch(
        "programs/jacobi", "relax", old, old[1:-1].copy(), unwritten(5), 5, 300
    )
    mean = ndimage.correlate(old, np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4)[1:-1, 1:-1]
    close(new, np.c_[old[1:-1, 0], mean, old[1:-1, -1]])
    close(changes, ((mean - old[1:-1, 1:-1]) ** 2).sum(axis=1))
    close(launch("programs/jacobi", "add_rows", old, unwritten(7), 7, 302)[-1], old.sum(axis=1))


def test_fft_of_lines_longer_than_a_block(launch, rng):
    x = rng.normal(size=(2, 3, 512)).view(complex)
    point, roots = np.arange(256), np.exp(-2j * np.pi * np.arange(128) / 256)
    take, put = (np.stack(np.broadcast_arrays(*a)) for a in [(point, 768, 256), (6 * point, 3, 1)])
    y = launch("programs/transpose", "fft", x, take, put, roots, 0 * x, 2, 3, 256, shared=4096)[-1]
    close(y.reshape(256, 2, 3), np.fft.fft(x).transpose(2, 0, 1))


def test_the_rooflines_loads_do_the_work_that_is_counted(launch):
    a, b, count = np.ones(500), np.full(500, 2.0), np.int64(500)
    close(launch("dse/measure/roofline", "update", a, b, count, 3)[-1], b + 3)
    # These two write only a negative sum, which their real inputs never give.
    assert launch("dse/measure/roofline", "scan", -a, b, np.int64(1), 3)[-1][0] == -6
    sink = launch("dse/measure/roofline", "multiply_add", a, -1.0, np.int64(1), 1)[0]
    assert sink[0] == -(np.arange(8) + 1).sum()
