"""Time random schedules of a program that uses every wider choice, on both executors."""

import random
import sys
from unittest.mock import patch

import numpy as np

import dse
from dse.execute.binding import Bound
from dse.space.base import draw
from dse.space.generated import GeneratedSpace
from tests.plans import structure_of

BACKEND = sys.argv[1]
seen = {"priority": set()}


def add(term, total, tile):
    np.add(total, term, out=total)
    seen["tile"] = tile
    if BACKEND == "cuda":
        seen["priority"].add(sys.modules["cupy"].cuda.get_current_stream().priority)


def program(comm):
    chain = comm.Create_cart([comm.size], periods=[False])
    left, right = chain.Shift(0, 1)
    p = dse.Program("wide")
    x, total, ghost = p.inputs(x=np.full(4, comm.rank + 1.0), total=np.ones(4), ghost=np.zeros(4))
    tile = p.categorical("tile", [(4, 1), (2, 2)])
    for count in p.alternatives("unroll", [1, 2]):
        for _ in p.iterations(count):
            p.wait(*p.exchange(x, ghost, to=right, source=left, comm=chain))
            p.kernel("far", add, reads=ghost, accumulates=total, args=(tile,), group="add")
            p.kernel("near", add, reads=x, accumulates=total, args=(tile,), group="add")
        p.expect(total, 1.0 + count * (2 * comm.rank + 1))
    p.priority("add")
    return p


def a_second_each(bound, iterations=1, run=Bound.run):
    run(bound, iterations)
    return float(iterations)


space, rng = GeneratedSpace(structure_of(program, 2, {}), 2), random.Random(0)
schedules = [draw(space, rng) for _ in range(5)]
assert len({pair for each in schedules for pair in each.decisions.items()}) == 6
for executor in ("native", "python"):
    with dse.Runner(program, backend=BACKEND, staging="none", executor=executor) as runner:
        for schedule in schedules:
            made = schedule.decisions
            with patch.object(Bound, "run", a_second_each):
                assert runner.time(schedule).seconds == 1 / made["unroll"]
            seen["priority"] = set()
            runner.run(schedule)
            assert seen["tile"] == made["tile"]
            if BACKEND == "cuda":
                assert seen["priority"] == {-1 if made["priority of add"] == "high" else 0}
