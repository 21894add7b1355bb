import numpy as np

import dse

MEMSET = "cudaError_t cudaMemsetAsync(void* p, int value, size_t bytes, cudaStream_t stream)"


def jacobi(comm, height: int = 257, width: int = 2048) -> dse.Program:
    memset = dse.CFunction("build/libjacobi.so", MEMSET)
    sweep = dse.CFunction("build/libjacobi.so", "jacobi.h", name="sweep")
    up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    n = (comm.rank + 1) * height // comm.size - comm.rank * height // comm.size

    p = dse.Program("jacobi")
    u = p.input("u", np.random.default_rng(comm.rank).random((n + 2, width)))
    v, norm = p.buffers(v=u.shape, norm=1)
    mine, total = p.buffer("mine", 1, host=True), p.buffer("total", 1, host=True)

    def exchange(name, out, to, into, source, at):
        rows = [v.part(f"row {row}", np.s_[row : row + 1]) for row in (out, into)]
        p.exchange(*rows, to=to, source=source, name=name, blocking=True, at=at)

    rows = dse.Range(1, n + 1)
    grids = dse.writes(v, rows), dse.reads(u, rows.widened(1))
    p.kernel("clear", memset, args=(dse.writes(norm), 0, 8), at="plain.h:6")
    call = (*grids, dse.atomic(norm), rows.start, rows.stop, width)
    p.kernel("sweep", sweep, args=call, bytes=16 * n * width, at="plain.h:7")
    p.copy("fetch", norm, mine, at="plain.h:8")
    p.synchronize(at="plain.h:9")
    exchange("up", 1, up, n + 1, down, at="plain.h:10")
    exchange("down", n, down, 0, up, at="plain.h:11")
    p.allreduce(mine, total, blocking=True, at="plain.h:12")
    return p
