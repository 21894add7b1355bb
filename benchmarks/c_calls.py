"""What the native executor adds to a call of a C function, over the same call made from C.

A kernel on the cuda backend is called as a host op is, from the issuing thread. Each figure is
the 10th percentile of interleaved rounds.

python -m benchmarks.c_calls
"""

import ctypes
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np

import dse
from dse import mpi
from dse.execute.backends.choose import choose_executor
from dse.execute.backends.cpu import CpuBackend
from dse.execute.binding import Binder
from dse.program.planning.plan import finish
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace
from tests.program.foreign.building import build

OPS, CALLS, ROUNDS = 500, 5_000, 200
HEADER = """
typedef struct { int nx, ny; double h; } Grid;
int small(const double* x, double* y, int n);
int large(void* state, const double* x, double* y, Grid grid, double a, float b, long c, int d,
          int e, cudaStream_t stream);
"""
CASES = {
    "small": ((1,), "x, y, 1"),
    "large": ((ctypes.c_void_p(8), (1, 1, 0.5), 2, 3, 4, 5, 6), "y, x, y, grid, 2, 3, 4, 5, 6, 0"),
}
PRELUDE = f"typedef void* cudaStream_t;{HEADER}"
FUNCTIONS = """
int small(const double* x, double* y, int n) { *y = *x + n; return 0; }
int large(void* state, const double* x, double* y, Grid grid, double a, float b, long c, int d,
          int e, cudaStream_t stream) { *y = *x + grid.h + a + b + c + d + e; return 0; }
"""
LOOP = """
#include <time.h>
double time_NAME(const double* x, double* y, int calls) {
  struct timespec start, end;
  const Grid grid = {1, 1, 0.5};
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < calls; ++i) if (NAME(ARGUMENTS)) break;
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) / 1e9;
}
"""


def binder_of(function, args, executor, host):
    p = dse.Program("calls")
    x, y = p.input("x", np.ones(1), host=host), p.buffer("y", 1, host=host)
    for place in range(OPS):
        (p.host if host else p.kernel)(f"call_{place}", function, reads=x, writes=y, args=args)
    comm = mpi.api().COMM_SELF
    return Binder(finish(p, comm=comm), CpuBackend(choose_executor(executor)), comm)


def compare(folder, library, name, host):
    args, in_c = CASES[name]
    code = PRELUDE + LOOP.replace("NAME", name).replace("ARGUMENTS", in_c)
    loop = build(folder / f"libtime_{name}.so", code, "-O2", library)
    direct = dse.CFunction(loop, f"double time_{name}(const double*, double*, int)")
    function, cells = dse.CFunction(library, HEADER, name=name), np.ones(2)
    with (
        closing(binder_of(function, args, "native", host)) as native,
        closing(binder_of(function, args, "python", host)) as python,
    ):
        schedule = arrange(GeneratedSpace(native.plan.structure, 1))
        fast, slow = native.bind(schedule), python.bind(schedule)
        rounds = [
            (
                (
                    direct(cells[:1], cells[1:], CALLS),
                    fast.run(CALLS // OPS),
                    slow.run() * CALLS / OPS,
                )
            )
            for _ in range(ROUNDS)
        ]
    from_c, from_native, from_python = np.percentile(rounds, 10, axis=0) / CALLS * 1e9
    role = "a host op" if host else "a kernel, handed to its stream's thread"
    print(
        f"{len(function.declared.parameters)} parameters, as {role}, measured on the cpu "
        f"backend: from C {from_c:.1f} ns, native {from_native:.1f} ns "
        f"({from_native - from_c:+.1f} ns), Python {from_python:.0f} ns."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        built = build(Path(scratch, "libfunctions.so"), PRELUDE + FUNCTIONS, "-O2")
        for host, case in product((True, False), CASES):
            compare(Path(scratch), built, case, host)
