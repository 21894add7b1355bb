"""Programs in which a rival of `op` is broken on the last rank alone. Prints the verdicts."""

import json
import sys

import numpy as np

import dse
from dse import mpi
from dse.space.encoding import arrange
from tests.measure.benches import open_bench

WORLD = mpi.api().COMM_WORLD
RANK, SIZE = WORLD.Get_rank(), WORLD.Get_size()
RIGHT, LEFT, SHAPE = (RANK + 1) % SIZE, (RANK - 1) % SIZE, (6, 4)


def whole(x, v):
    v[...] = x


def broken(x, v):
    rows = slice(1 if RANK == SIZE - 1 else None)
    v[rows] = x[rows]


def produce(p, dtype=float):
    x = p.input("x", np.arange(1 + RANK, 25 + RANK).reshape(SHAPE).astype(dtype))
    v = p.buffer("v", SHAPE, dtype)
    p.kernel("op", {"whole": whole, "broken": broken}, reads=x, writes=v)
    return v


def row_sent(p, dtype=float, left=LEFT, right=RIGHT):
    row, ghost = produce(p, dtype).part("row", slice(1)), p.input("ghost", np.zeros(4, dtype))
    p.wait(*p.exchange(row, ghost, to=right, source=left))


def row_of_records_sent(p):
    row_sent(p, np.dtype([("id", "i1"), ("mass", "f8")], align=True))


def row_sent_down_a_chain(p):
    row_sent(p, int, LEFT if RANK else None, RIGHT or None)


def row_fetched(p):
    p.wait(p.get(produce(p), p.buffer("ghost", 4), LEFT))


def row_put(p):
    window = p.input("window", np.zeros(9))
    p.wait(p.put(produce(p).part("row", slice(1)), window, RIGHT))


def summed_in_place(p):
    v = produce(p, np.int32)
    p.wait(p.allreduce(v, v))


def row_summed_in_place(p):
    row = produce(p).part("row", slice(1))
    p.wait(p.allreduce(row, row))


def largest_of_ranks(p):
    p.wait(p.allreduce(produce(p), p.buffer("total", SHAPE), "max"))


def summed_and_scattered_in_place(p):
    v = produce(p)
    p.wait(p.reduce_scatter(v, v))


def gathered(p):
    p.wait(p.gather(produce(p), p.buffer("all", 24 * SIZE)))


def used_by_the_root_alone(p):
    total, y = p.buffers(total=SHAPE, y=SHAPE)
    p.wait(p.reduce(produce(p), total))
    p.kernel("use", whole if RANK == 0 else lambda total, y: None, reads=total, writes=y)


def unrolled(p):
    for _ in p.iterations(2):
        row_sent(p)


PROGRAMS = [
    *(row_sent, row_of_records_sent, row_sent_down_a_chain, row_fetched, row_put),
    *(summed_in_place, row_summed_in_place, largest_of_ranks, summed_and_scattered_in_place),
    *(gathered, used_by_the_root_alone, unrolled),
]

if __name__ == "__main__":
    found = {}
    for write in PROGRAMS:
        write(program := dse.Program("rivals"))
        with open_bench(sys.argv[1], program, world=WORLD) as (bench, space):
            bounds = [bench.bind(arrange(space, {"op": each})) for each in ("broken", "whole")]
            found[write.__name__] = [bench.check(bound) for bound in bounds]
    if RANK == 0:
        print(json.dumps(found))
