"""Build a program for several ranks without MPI: each rank is a thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dse.errors import InputError
from dse.program.ranks.communicators import Job, StandInComm, StrandedError

MAX_RANKS = 1024
_T = TypeVar("_T")


def on_ranks(ranks: int, work: Callable[[StandInComm], _T]) -> list[_T]:
    """Run `work` once for each rank, and raise the error that caused any others."""
    if not 1 <= ranks <= MAX_RANKS:
        raise InputError(f"Without MPI, the rank count must be from 1 to {MAX_RANKS}, not {ranks}.")
    job = Job(ranks)

    def run(rank: int) -> _T:
        try:
            return work(StandInComm(job, range(ranks), rank))
        finally:
            job.pause()

    with ThreadPoolExecutor(ranks) as pool:
        futures = [pool.submit(run, rank) for rank in range(ranks)]
    errors = [error for future in futures if (error := future.exception()) is not None]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, StrandedError))
    return [future.result() for future in futures]
