import numpy as np

import dse


def jacobi(comm, height: int = 257, width: int = 1024) -> dse.Program:
    sweep = dse.CFunction("build/libjacobi.so", "jacobi.h", name="jacobi_sweep")
    up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    n = (comm.rank + 1) * height // comm.size - comm.rank * height // comm.size

    p = dse.Program("jacobi")
    u = p.input("u", np.random.default_rng(comm.rank).random((n + 2, width)))
    v = p.buffer("v", u.shape)
    to_up, to_down, from_up, from_down = (
        p.buffer(name, width, host=True) for name in ("to_up", "to_down", "from_up", "from_down")
    )

    def rows(grid, first, count=1):
        return grid.part(f"{first}+{count}", slice(first, first + count))

    def update(name, first, count):
        old, new = rows(u, first - 1, count + 2), rows(v, first, count)
        p.kernel(name, sweep, reads=old, writes=new, args=(count, width), bytes=2 * new.nbytes)

    p.copy("pack_up", rows(u, 1), to_up)
    p.copy("pack_down", rows(u, n), to_down)
    upward = p.exchange(to_up, from_down, to=up, source=down, name="up")
    downward = p.exchange(to_down, from_up, to=down, source=up, name="down")
    p.wait(*upward, *downward)
    p.copy("unpack_up", from_up, rows(u, 0))
    p.copy("unpack_down", from_down, rows(u, n + 1))
    update("top", 1, 1)
    update("middle", 2, n - 2)
    update("bottom", n, 1)
    return p
