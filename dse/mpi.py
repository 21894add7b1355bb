"""The one module that imports `mpi4py.MPI`. That starts MPI, so it happens on first use."""

import ctypes
import math
import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from dse.errors import InputError

Comm = Any
# These libraries take device buffers if a variable is 1, and may not answer the query.
_SWITCHES = {"CRAY MPICH": "MPICH_GPU_SUPPORT_ENABLED", "MVAPICH2": "MV2_USE_CUDA"}


def ask_for_threads(level: str) -> None:
    """The thread level to start MPI with, unless it has started. mpi4py's variables still win."""
    import mpi4py

    mpi4py.rc.thread_level = level


@cache
def api() -> Any:
    """`mpi4py.MPI`."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "No MPI library could be loaded. On a cluster, load the site's MPI module. Elsewhere, "
            f"`pip install mpich` gives one without CUDA support.\n({str(error).splitlines()[0]})"
        ) from error
    return MPI


@cache
def symbol(name: str) -> Any:
    """A C function of MPI, found as the linker finds it: a preloaded profiler's comes first."""
    library = ctypes.CDLL(api().__file__)
    return getattr(ctypes.CDLL(None), name, None) or getattr(library, name)


def library() -> str:
    """The MPI library's name and version."""
    first_line = api().Get_library_version().strip("\0 \n").splitlines()[0]
    return " ".join(first_line.split(",")[0].split())


def claims_cuda_support() -> bool | None:
    """What the library says about device buffers; None if it cannot be asked."""
    # Only the library's name counts: the rest of its version tells how and where it was built.
    name = library().upper()
    for vendor, switch in _SWITCHES.items():
        if vendor in name:
            return os.environ.get(switch) == "1"
    try:
        return bool(symbol("MPIX_Query_cuda_support")())
    except (AttributeError, OSError):
        return None


def node_rank(comm: Comm) -> int:
    """Collective. This rank's number among the ranks of its node. A lone one needs no MPI."""
    if comm.Get_size() == 1:
        return 0
    node = comm.Split_type(api().COMM_TYPE_SHARED, key=comm.Get_rank())
    rank: int = node.Get_rank()
    node.Free()
    return rank


def threads_may_call() -> bool:
    """Whether threads may take turns to call MPI."""
    return bool(api().Query_thread() >= api().THREAD_SERIALIZED)


def idle_until(done: Callable[[], object], patience: float = math.inf) -> bool:
    """Poll without burning a core, which a blocking call would. False if patience ran out."""
    start = time.monotonic()
    while not done():
        waited = time.monotonic() - start
        if waited > patience:
            return False
        time.sleep(min(0.02, 0.0002 + waited / 50))
    return True


def idle_bcast(comm: Comm, value: Any) -> Any:
    """A broadcast from rank 0 that the others may have to wait a long time for."""
    idle_until(comm.Ibarrier().Test)
    return comm.bcast(value, root=0)
