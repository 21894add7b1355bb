"""Send the backend's own buffers through MPI, and still have the last word if that is fatal.

The probe runs in the job itself. A child process could not join it (MPI_Comm_spawn hangs under
Slurm), and on its own it would miss the paths between ranks, which are the ones that fail.
"""

import faulthandler
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from dse import mpi
from dse.execute.backends.base import Backend
from dse.execute.binding import Binder
from dse.fatal import on_death
from dse.program.buffers import to_numpy
from dse.program.builder.program import Program
from dse.program.planning.plan import finish
from dse.program.planning.staging import Staging
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

PATIENCE_SECONDS = 30.0
# Libraries move short and long messages by different protocols.
_COUNTS = (8, 2**19)


def try_messages(comm: mpi.Comm, backend: Backend, staging: Staging) -> str:
    """Collective. Run a small program as a trial is run. Returns what went wrong on any rank."""
    problem = ""
    try:
        plan = finish(_program(comm), staging, comm)
        with closing(Binder(plan, backend, comm)) as binder:
            binder.bind(arrange(GeneratedSpace(plan.structure, 1))).run()
            for each in plan.draft.expectations:
                if not np.array_equal(to_numpy(binder.memory.array(each.buffer)), each.reference):
                    problem = f"{each.buffer.name} arrived with wrong contents"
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

    timer = threading.Timer(PATIENCE_SECONDS, leave, [f"MPI hung for {PATIENCE_SECONDS:g} s"])
    timer.start()
    # This one needs no GIL, so it ends even a process that is too broken to run the others.
    faulthandler.dump_traceback_later(PATIENCE_SECONDS + 10, exit=True, file=2)
    try:
        with on_death(lambda cause: leave(f"MPI crashed with {cause.partition(' (')[0]}")):
            yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        timer.cancel()


def _program(comm: mpi.Comm) -> Program:
    rank, size = comm.Get_rank(), comm.Get_size()
    before, after = (rank - 1) % size, (rank + 1) % size
    p = Program("probe")
    for count in _COUNTS:
        values = np.arange(1.0, count + 1)
        out = p.input(f"out {count}", values + rank)
        into = p.input(f"A message of {values.nbytes:,} bytes", np.zeros(count))
        p.wait(*p.exchange(out, into, to=after, source=before, name=str(count)))
        p.expect(into, values + before)
    total = p.input("The sum of an Iallreduce", np.zeros(8))
    p.wait(p.allreduce(p.input("ones", np.ones(8)), total))
    p.expect(total, np.full(8, size))
    return p
