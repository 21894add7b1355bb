"""What the checks make of device memory."""

import cupy
import numpy as np

import dse
from dse.space.encoding import arrange
from tests.execute.cuda.ranks import bench_of, report
from tests.measure.benches import verdict

GRID = np.asfortranarray(np.arange(1.0, 7).reshape(2, 3))


def through(x, y, work, by):
    np.multiply(x, by, out=work)
    np.positive(work, out=y)


def workspaces(shared):
    p, work = dse.Program("workspaces"), cupy.asarray(np.zeros(GRID.shape))
    x = p.input("x", np.array(GRID, order="C"))
    for name, by in (("first", 2.0), ("second", 3.0)):
        work = work if shared else cupy.asarray(np.zeros(GRID.shape))
        p.kernel(name, through, reads=x, writes=p.buffer(name, x.shape), args=(work, by))
    return p


def fortran():
    p = dse.Program("fortran")
    grid, flat = p.input("grid", GRID), p.buffer("flat", GRID.size, host=True)
    p.kernel("negate", lambda grid: np.negative(grid, out=grid), updates=grid)
    p.copy("fetch", grid, flat)
    p.expect(flat, -GRID.ravel("F"))
    return p


def objection(program):
    with bench_of(program) as (bench, space):
        return verdict(bench, arrange(space))


report(
    {
        "shared": objection(lambda: workspaces(shared=True)),
        "apart": objection(lambda: workspaces(shared=False)),
        "fortran": objection(fortran),
    }
)
