"""Send the backend's own buffers through MPI, and still have the last word if that is fatal.

The probe runs in the job itself. A child process could not join it (MPI_Comm_spawn hangs under
Slurm), and on its own it would miss the paths between ranks, which are the ones that fail.
"""

import faulthandler
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import product

import numpy as np

from dse import mpi
from dse.core.transfers import KINDS
from dse.execute.backends.base import Backend
from dse.execute.binding import Binder
from dse.fatal import on_death
from dse.program.buffers import to_numpy
from dse.program.builder.program import Program
from dse.program.planning.plan import finish
from dse.program.planning.staging import Staging
from dse.program.statements import Request
from dse.space.encoding import arrange
from dse.space.generated import GeneratedSpace

PATIENCE_SECONDS = 30.0
# Libraries move short and long messages by different protocols.
_COUNTS = (8, 2**19)
# A send is tried with its receive, a put tries the fences, and a barrier has no buffer.
TRIED = tuple(name for name in KINDS if name not in ("recv", "get", "barrier"))


def try_transfer(comm: mpi.Comm, backend: Backend, transfer: str, staging: Staging) -> str:
    """Collective. Run one kind as a trial would. Returns what went wrong on any rank."""
    problem = ""
    try:
        plan = finish(_program(comm, transfer), staging, comm)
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


def _program(comm: mpi.Comm, transfer: str) -> Program:
    """A short and a long transfer, each posted and, where MPI has that form, blocking."""
    p, kind = Program("probe"), KINDS[transfer]
    forms = [False] if kind.family == "one-sided" else [False, True]
    write = _collective if kind.family == "collective" else _around_the_ring
    for count, blocking in product(_COUNTS, forms):
        name = f"{'blocking' if blocking else 'posted'} {kind.noun} of {8 * count:,} bytes"
        requests = write(p, comm, transfer, count, name, blocking)
        if not blocking:
            p.wait(*requests)
    return p


def _around_the_ring(
    p: Program, comm: mpi.Comm, transfer: str, count: int, name: str, blocking: bool
) -> Sequence[Request]:
    rank, size = comm.Get_rank(), comm.Get_size()
    before, after = (rank - 1) % size, (rank + 1) % size
    values = np.arange(1.0, count + 1)
    out, into = p.input(f"out {name}", values + rank), p.input(f"A {name}", np.zeros(count))
    p.expect(into, values + before)
    if transfer == "send":
        return p.exchange(out, into, to=after, source=before, name=name, blocking=blocking)
    return [p.put(out, into, after, name=name)]


def _collective(
    p: Program, comm: mpi.Comm, transfer: str, count: int, name: str, blocking: bool
) -> Sequence[Request]:
    """Every run holds the same values, so the result is known for any kind."""
    kind, size, is_root = KINDS[transfer], comm.Get_size(), comm.Get_rank() == 0
    run = np.arange(1.0, max(count // size, 1) + 1)
    sent, result = (np.tile(run, size if side in kind.split else 1) for side in ("send", "receive"))
    first = result if transfer == "bcast" and is_root else np.zeros_like(result)
    into = p.input(f"A {name}", first)
    if is_root or kind.at_root != "receive":
        p.expect(into, result * size if "op" in kind.arguments else result)
    buffers = [p.input(f"out {name}", sent), into] if kind.has_send_buffer else [into]
    counts = [[len(run)] * size for _ in kind.split if kind.varying]
    return [getattr(p, transfer)(*buffers, *counts, name=name, blocking=blocking)]
