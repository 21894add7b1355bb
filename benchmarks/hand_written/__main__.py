"""The native executor over hand-written C++, with real MPI and a stand-in for the CUDA driver.

python -m benchmarks.hand_written
"""

import ctypes
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from tests import jobs

HERE = Path(__file__).parent
ROWS, BATCH, ROUNDS = 2000, 50, 1000


def build_and_launch():
    with tempfile.TemporaryDirectory() as folder:
        shared = ["-O2", "-shared", "-fPIC", "-o"]
        jobs.run(["g++", *shared, "libcuda.so.1", HERE / "driver.cpp"], folder)
        jobs.run(["mpicxx", *shared, "spmv.so", HERE / "spmv.cpp", "libcuda.so.1"], folder)
        result = jobs.run(
            [*jobs.mpirun(2), sys.executable, "-m", "mpi4py", __file__, folder],
            timeout=600,
            # The tests' double of CuPy makes the handles and the memory. It is not in the loop.
            PYTHONPATH=f"{jobs.ROOT / 'tests/execute/cuda/double/site'}{os.pathsep}{jobs.ROOT}",
            LD_LIBRARY_PATH=folder,
            DOUBLE_AWARE_MPI=1,
            DSE_CACHE=folder,
        )
    print(result.stdout, end="")


def compare(folder):
    from dse import mpi
    from dse.execute.binding import Binder
    from dse.exploration.building import build_on
    from dse.exploration.options import Options
    from dse.space.encoding import arrange
    from dse.space.generated import GeneratedSpace

    mpi.ask_for_threads("funneled")
    comm = mpi.api().COMM_WORLD
    built, chosen = build_on(
        Options("spmv", {"rows": ROWS}, backend="cuda", staging="none"), comm, comm
    )
    sizes = {each.buffer.name: each.buffer.size for each in built.plan.draft.buffers}
    iterate, digest = (
        ctypes.CDLL(f"{folder}/spmv.so").iterate,
        ctypes.CDLL("libcuda.so.1").take_digest,
    )
    iterate.restype, digest.restype = ctypes.c_double, ctypes.c_uint64
    with closing(Binder(built.plan, chosen.backend, comm.Dup())) as binder:
        bound = binder.bind(arrange(GeneratedSpace(built.plan.structure, 2)))
        rounds = []
        for _ in range(ROUNDS):
            comm.Barrier()
            native, calls = bound.run(BATCH), digest()
            written = iterate(BATCH, sizes["y"], sizes["out"], sizes["halo"])
            assert calls == digest(), "the two made different calls"
            rounds.append(np.max(comm.allgather((native, written)), axis=0))
    native, written = np.quantile(rounds, 0.1, axis=0) / BATCH * 1e6
    if comm.Get_rank() == 0:
        print(
            f"SpMV as written, {ROWS:,} rows, 2 ranks, measured with {mpi.library()} and a "
            f"stand-in driver whose calls take 1.5 µs: native executor {native:.2f} µs, C++ "
            f"{written:.2f} µs, ratio {native / written:.3f}."
        )


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else build_and_launch()
