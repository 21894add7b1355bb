"""Programs that forget something on the last rank alone. Prints the verdicts."""

import json

import numpy as np

import dse
from dse import mpi
from dse.space.encoding import arrange
from tests.measure.benches import open_bench

WORLD = mpi.api().COMM_WORLD
RANK, SIZE = WORLD.Get_rank(), WORLD.Get_size()


def program(fault):
    fault = fault if RANK == SIZE - 1 else "whole"
    memory, work = np.arange(1.0, 7) + RANK, np.zeros(4)

    def first(inner, y):
        own = work if fault == "workspace" else np.empty(4)
        own[:] = memory[2:] if fault == "reads the ghost" else inner
        y[:] = own
        if fault == "writes the ghost":
            memory[-1] = 0

    def second(inner, z):
        work[:] = -inner
        z[:] = work

    p = dse.Program("forgotten")
    u = p.borrow("u", memory)
    edge, inner, ghost = (u.part(str(a), slice(a, b)) for a, b in ((1, 2), (1, 5), (5, 6)))
    p.wait(*p.exchange(edge, ghost, to=(RANK + 1) % SIZE, source=(RANK - 1) % SIZE))
    p.kernel("first", first, reads=inner, writes=p.buffer("y", 4))
    p.kernel("second", second, reads=inner, writes=p.buffer("z", 4))
    return p


found = {}
for fault in ("whole", "workspace", "reads the ghost", "writes the ghost"):
    with open_bench("python", program(fault), world=WORLD) as (bench, space):
        found[fault] = bench.check(bench.bind(arrange(space)))
if RANK == 0:
    print(json.dumps(found))
