"""How much the checks of a trial take off the device, once they know the answer."""

from itertools import count

import cupy
import numpy as np

import dse
from dse.space.encoding import arrange
from tests.execute.cuda.ranks import bench_of, report
from tests.measure.benches import verdict

CELLS = 4096
downloads, noise = [], count()
get = cupy.ndarray.get


def counted_get(array, *arguments, **options):
    downloads.append(array.nbytes)
    return get(array, *arguments, **options)


def scale(x, y, _):
    np.multiply(x, 2, out=y)


def program():
    def unsteady(y, z):  # As a sum by atomics is.
        np.multiply(y, 1 + next(noise) * 1e-15, out=z)

    def off(y, z):
        np.multiply(y, 1 + 1e-7, out=z)

    p = dse.Program("downloads")
    x, (y, z) = p.input("x", np.arange(1.0, CELLS + 1)), p.buffers(y=CELLS, z=CELLS)
    p.kernel("scale", scale, reads=x, writes=y, args=(p.integer("unused", 0, 8),))
    p.kernel("last", {"steady": np.positive, "unsteady": unsteady, "off": off}, reads=y, writes=z)
    return p


def trials(bench, space, last, values):
    downloads.clear()
    found = [verdict(bench, arrange(space, {"last": last, "unused": each})) for each in values]
    return "".join(found), max(downloads)


cupy.ndarray.get = counted_get
with bench_of(program) as opened:
    trials(*opened, "steady", [0])
    outcomes = {"steady": trials(*opened, "steady", [1, 2, 3])}
    trials(*opened, "unsteady", [0, 7])
    outcomes |= {each: trials(*opened, each, [4, 5, 6]) for each in ("unsteady", "off")}
report(outcomes)
