"""Pick the live backend, and how messages reach device memory."""

import ctypes
import os
import socket
from typing import NamedTuple

from dse import mpi
from dse.errors import InputError
from dse.execute.backends.base import Backend
from dse.execute.backends.cpu import CpuBackend, usable_cores
from dse.execute.executors import Executor
from dse.program.planning.staging import Staging

_NO_DEVICE, _STUB_LIBRARY = 100, 34


class Chosen(NamedTuple):
    backend: Backend
    why: str


def choose_executor(name: str) -> Executor:
    if name == "python":
        return Executor()
    from dse.execute.native.loop import NativeExecutor

    return NativeExecutor()


def cuda_backend(executor: Executor, node_rank: int) -> Backend:
    if executor.name == "python":
        from dse.execute.backends.cuda import CudaBackend

        return CudaBackend(executor, node_rank)
    from dse.execute.backends.driver import DriverBackend

    return DriverBackend(executor, node_rank)


def choose_backend(name: str, comm: mpi.Comm, executor: Executor) -> Chosen:
    """Collective. `name` is auto, cuda or cpu. Raises the same error on every rank."""
    if name == "cpu":
        return Chosen(CpuBackend(executor, _own_cores(comm)), "as asked")
    have = comm.allgather(has_gpu())
    if name == "auto" and not any(have):
        return Chosen(CpuBackend(executor, _own_cores(comm)), "no rank has a GPU")
    if not all(have):
        found = (
            f"Rank {have.index(True)} has a GPU, but rank {have.index(False)} has none."
            if any(have)
            else "The cuda backend was asked for, but no rank has a GPU."
        )
        raise InputError(
            f"{found} Give every rank one (in Slurm, --gpus-per-node), or pass --backend cpu."
        )
    node_rank = mpi.node_rank(comm)
    problem = ""
    try:
        backend = cuda_backend(executor, node_rank)
    except Exception as error:
        problem = f"{type(error).__name__}: {error}".strip()
    for rank, text in enumerate(comm.allgather(problem)):
        if text:
            raise InputError(
                f"CuPy cannot use a GPU on rank {rank}: {text}\nInstall the CuPy that matches the "
                f"CUDA driver (cupy-cuda12x or cupy-cuda13x; add [ctk] where there is no CUDA "
                f"toolkit), or pass --backend cpu."
            )
    return Chosen(backend, "every rank has a GPU" if name == "auto" else "as asked")


def choose_staging(backend: str, comm: mpi.Comm) -> Staging:
    """Collective. Device buffers go straight to MPI only where it says that it takes them."""
    if backend != "cuda":
        return "none"
    if not all(comm.allgather(mpi.claims_cuda_support())):
        return "all"
    # Open MPI's guide excludes non-blocking reductions and one-sided calls on device buffers.
    return "reductions" if "Open MPI" in mpi.library() else "none"


def _own_cores(comm: mpi.Comm) -> list[int]:
    """Collective. An equal share of the cores, if the launcher left ranks to roam the same ones.

    Roaming ranks now and then land on one core, which doubles a trial's time.
    """
    mine = (socket.gethostname(), usable_cores())
    rivals = [rank for rank, theirs in enumerate(comm.allgather(mine)) if theirs == mine]
    cores, each = mine[1], len(mine[1]) // len(rivals)
    if len(rivals) == 1 or not hasattr(os, "sched_setaffinity"):
        return []
    first = rivals.index(comm.Get_rank()) * each
    return cores[first : first + each]


def has_gpu() -> bool:
    """Asks the driver and not CuPy, so that a missing CuPy is not mistaken for a missing GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) not in (_NO_DEVICE, _STUB_LIBRARY)
