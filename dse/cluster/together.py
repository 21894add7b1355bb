"""End a job as one: an error on any rank must not leave the others waiting."""

import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from dse import mpi
from dse.errors import DseError
from dse.fatal import leaving

_PATIENCE = 3.0


def abort(status: int, message: str = "") -> NoReturn:
    """End every rank at once."""
    if message:
        print(message, file=sys.stderr, flush=True)
    time.sleep(0.2)  # The launcher drops output that it has not yet passed on.
    leaving.set()
    mpi.api().COMM_WORLD.Abort(status)
    raise SystemExit(status)


@contextmanager
def together(comm: mpi.Comm) -> Iterator[None]:
    """Collective. If the block raises a DseError on any rank, it does on all.

    Nothing else may use `comm`, since a rank that fails skips the block's own collectives.
    """
    rank, error = comm.Get_rank(), None
    try:
        yield
    except DseError as caught:
        error = caught
    except Exception:
        if comm.Get_size() == 1:
            raise
        abort(1, f"dse: rank {rank} failed:\n{traceback.format_exc()}")
    arrived = comm.Ibarrier()
    if error is None:
        mpi.idle_until(arrived.Test)
    # The others may be waiting for this rank in a collective. Low ranks speak first, and alone.
    elif not mpi.idle_until(arrived.Test, _PATIENCE + min(rank, 8)):
        abort(error.status, f"dse: on rank {rank}: {error}")
    errors = comm.allgather(error)
    for failed, first in enumerate(errors):
        if first is not None:
            raise first if failed == 0 else type(first)(f"On rank {failed}: {first}")
