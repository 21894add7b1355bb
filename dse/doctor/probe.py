"""Send the backend's own buffers through MPI, and still have the last word if that is fatal.

The probe runs in the job itself. A child process could not join it (MPI_Comm_spawn hangs under
Slurm), and on its own it would miss the paths between ranks, which are the ones that fail.
"""

import ctypes
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from dse import mpi
from dse.execute.backends.base import Backend
from dse.program.buffers import to_numpy

PATIENCE_SECONDS = 30.0
# Libraries move short and long messages by different protocols.
_COUNTS = (8, 2**19)
_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL)
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


def try_messages(comm: mpi.Comm, backend: Backend, collectives: bool) -> str:
    """Collective. Make the calls that a run makes. Returns what went wrong on any rank."""
    problem = ""
    try:
        # No rank leaves at its first wrong answer, or its neighbours would wait for ever.
        results = [_ring(comm, backend, count) for count in _COUNTS]
        if collectives:
            results.append(_sum(comm, backend))
        problem = next(filter(None, results), "")
    except Exception as error:
        problem = f"MPI raised {type(error).__name__} ({str(error).strip()})"
    for rank, text in enumerate(comm.allgather(problem)):
        if text:
            return f"{text} on rank {rank}"
    return ""


@contextmanager
def last_words(rank: int, words: Callable[[str], str]) -> Iterator[None]:
    """If the body crashes or hangs, print `words(what happened)` and exit with status 1."""

    def leave(what: str) -> None:
        if rank:
            time.sleep(2)  # If rank 0 has failed too, it speaks for all and ends the job.
        os.write(1, words(f"{what} on rank {rank}").encode())
        os._exit(1)

    # Python's own handlers wait for the faulting call to return, which it never does.
    handler = _Handler(lambda number: leave(f"MPI crashed with {signal.Signals(number).name}"))
    timer = threading.Timer(PATIENCE_SECONDS, leave, [f"MPI hung for {PATIENCE_SECONDS:g} s"])
    libc = ctypes.CDLL(None)
    saved = {number: ctypes.create_string_buffer(512) for number in _FATAL}
    for number, action in saved.items():
        libc.sigaction(number, None, action)
        libc.signal(number, handler)
    timer.start()
    # This one needs no GIL, so it ends even a process that is too broken to run the others.
    faulthandler.dump_traceback_later(PATIENCE_SECONDS + 10, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        timer.cancel()
        for number, action in saved.items():
            libc.sigaction(number, action, None)


def _ring(comm: mpi.Comm, backend: Backend, count: int) -> str:
    rank, size = comm.Get_rank(), comm.Get_size()
    before, after = (rank - 1) % size, (rank + 1) % size
    values = np.arange(1.0, count + 1)
    out = backend.adopt(values + rank, host=False)
    into = backend.adopt(np.zeros(count), host=False)
    backend.drain()
    requests = [comm.Recv_init(into, before), comm.Send_init(out, after)]
    mpi.api().Prequest.Startall(requests)
    mpi.api().Prequest.Waitall(requests)
    for request in requests:
        request.Free()
    if np.array_equal(to_numpy(into), values + before):
        return ""
    return f"A message of {values.nbytes:,} bytes arrived with wrong contents"


def _sum(comm: mpi.Comm, backend: Backend) -> str:
    ones = backend.adopt(np.ones(8), host=False)
    total = backend.adopt(np.zeros(8), host=False)
    backend.drain()
    comm.Iallreduce(ones, total, mpi.api().SUM).Wait()
    return "" if (to_numpy(total) == comm.Get_size()).all() else "Iallreduce gave a wrong sum"
